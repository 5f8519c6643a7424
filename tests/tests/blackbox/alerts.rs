//! The built-in source.

use std::collections::BTreeSet;

use serde_json::json;
use switchboard_shared::model::Mode;
use switchboard_tests::*;

use crate::support::*;

on_every_host!(trouble_is_summarised_and_routed, a_silent_source_is_noticed, alerts_cannot_loop);

async fn trouble_is_summarised_and_routed(host: Host) {
    let (erp, pager) = (Receiver::answering(Reply::status(500)).await, Receiver::start().await);
    let server = Server::with(host, &Setup::erp(&erp, brisk(2)).alerts_to(&pager)).await;
    let code = server.sender("code").await;
    accept_all(&code.events("push", "push", 60)).await;
    refuse_all(code.events("forged", "push", 30)).await;
    assert_mentions(&alert_text(&pager, "deliveries.failed").await, &["erp"]);
    assert_mentions(&alert_text(&pager, "destination.down").await, &["erp"]);
    assert_mentions(&alert_text(&pager, "source.refused").await, &["code"]);

    server.idle().await;
    erp.answer(Reply::ok());
    accept_all(&code.events("later", "push", 30)).await;
    assert_mentions(&alert_text(&pager, "destination.recovered").await, &["erp"]);
    server.idle().await;
    // On a slow machine, a second summary of a kind can follow a minute after the first.
    let alerts: Vec<_> = pager.received().iter().map(Received::json).collect();
    let types: BTreeSet<_> = alerts.iter().map(|alert| alert["type"].as_str().unwrap()).collect();
    assert_eq!(
        types,
        ["deliveries.failed", "destination.down", "destination.recovered", "source.refused"].into()
    );
    assert!(alerts.len() < 10, "{alerts:?}");
    assert!(erp.received().iter().all(|request| request.header("switchboard-source") == "code"));
}

async fn a_silent_source_is_noticed(host: Host) {
    let pager = Receiver::start().await;
    let setup = Setup::default()
        .source("code", json!({ "scheme": "github", "expect_every": "2s" }))
        .source("forms", json!({ "scheme": "standard", "expect_every": "1h" }));
    let server = Server::with(host, &setup.clone().alerts_to(&pager)).await;
    assert_mentions(&alert_text(&pager, "source.silent").await, &["code"]);
    assert!(server.source("code").await.silent && !server.source("forms").await.silent);

    let code = server.sender("code").await;
    let mut pushes = (0..).map(|number| code.event(&format!("push-{number}"), "push"));
    until("an event ends the silence", async || {
        pushes.next().unwrap().accept().await;
        !server.source("code").await.silent
    })
    .await;
}

async fn alerts_cannot_loop(host: Host) {
    let setup = Setup::default()
        .simulated("chat", brisk(2))
        .route(json!({ "source": "switchboard", "to": ["chat"] }));
    let server = Server::with(host, &setup).await;
    server.set_mode("chat", Mode::Off).await;
    let refuse = async |source| server.sender(source).await.event("forged", "push").forged().send().await;
    // A later alert shows that the server has had its turn to report the first one's failure.
    for (source, failed) in [("code", 1), ("shop", 2)] {
        refuse(source).await.refused(401);
        until("the alert fails", async || server.overview().await.deliveries.failed >= failed).await;
    }
    let types: Vec<_> =
        server.events_from("switchboard").await.into_iter().map(|one| one.event_type).collect();
    assert_eq!(types, ["source.refused"; 2]);
}
