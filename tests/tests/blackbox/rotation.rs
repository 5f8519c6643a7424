//! Changing a secret without losing an event.

use serde_json::json;
use switchboard_shared::{Period, api::*};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_source_holds_two_secrets,
    correcting_a_wrong_paste_keeps_the_secret_in_use,
    a_destination_signs_with_both_during_the_overlap
);

async fn a_source_holds_two_secrets(host: Host) {
    let file = Setup::default().source("code", json!({ "scheme": "github", "secret": SECRET_A }));
    let server = Server::with(host, &file).await;
    let old = server.sender("code").await;
    let rotated = server.call(RotateSourceSecret { name: name("code"), secret: Some(SECRET_B.into()) }).await;
    assert_eq!((rotated.secret, rotated.previous_secret), (SECRET_B.into(), Some(SECRET_A.into())));
    let new = server.sender("code").await;

    accept_all(&old.events("old", "push", 8)).await;
    let status = server.source("code").await;
    assert!(status.has_previous_secret && status.previous_secret_matched_at.is_some(), "{status:?}");
    assert_eq!(status.secret_matched_at, None);
    accept_all(&new.events("new", "push", 8)).await;
    assert!(server.source("code").await.secret_matched_at >= status.previous_secret_matched_at);

    // The config file still has the old secret.
    let warnings = server.call(PlanConfig { config: file.config() }).await.warnings;
    let warning = warnings.iter().find(|warning| warning.path == ["sources", "code", "secret"]).unwrap();
    assert_mentions(&warning.message, &["rotation"]);

    assert!(server.call(RetireSourceSecret { name: name("code") }).await.changed);
    for webhook in old.events("retired", "push", 8) {
        webhook.send().await.refused(401);
    }
    accept_all(&new.events("retired", "push", 8)).await;
    assert!(!server.source("code").await.has_previous_secret);
}

async fn correcting_a_wrong_paste_keeps_the_secret_in_use(host: Host) {
    let file = Setup::default().source("code", json!({ "scheme": "github", "secret": SECRET_A }));
    let server = Server::with(host, &file).await;
    let rotate = async |secret: &str| {
        let rotate = RotateSourceSecret { name: name("code"), secret: Some(secret.into()) };
        server.call(rotate).await.previous_secret
    };
    accept_all(&server.sender("code").await.events("old", "push", 24)).await;
    assert_eq!(rotate("a wrong paste").await, Some(SECRET_A.into()));
    assert_eq!(rotate(SECRET_B).await, Some(SECRET_A.into()));
    accept_all(&server.sender("code").await.events("new", "push", 24)).await;
    assert_eq!(rotate("the next one").await, Some(SECRET_B.into()));
}

async fn a_destination_signs_with_both_during_the_overlap(host: Host) {
    let (server, erp) = with_erp(host, json!({ "secret": SECRET_A })).await;
    let code = server.sender("code").await;
    let deliver = async |id| {
        server.ended(code.event(id, "push").accept().await, "erp").await;
        erp.received().pop().unwrap()
    };
    let rotate = |secret, overlap| RotateDestinationSecret { name: name("erp"), secret, overlap };

    let rotated = server.call(rotate(Some(SECRET_B.into()), None)).await;
    let overlap = rotated.previous_until.unwrap().since(server.overview().await.now);
    assert_eq!(overlap.as_secs().div_ceil(3600), 24);
    let request = deliver("both").await;
    assert!(request.is_signed_with(SECRET_A) && request.is_signed_with(SECRET_B));

    let rotated = server.call(rotate(None, Some(Period(ms(1000))))).await;
    until("the overlap ends", async || Some(server.overview().await.now) > rotated.previous_until).await;
    let request = deliver("newest").await;
    assert!(request.is_signed_with(rotated.secret.expose()));
    assert_eq!(request.header("webhook-signature").split(' ').count(), 1);
    assert_eq!(server.destination("erp").await.previous_secret_until, None);
}
