//! Export and import: the backup, and the way between hosts.

use std::collections::BTreeMap;

use serde_json::json;
use switchboard::client::Client;
use switchboard_shared::{
    Cursor, Serial,
    api::*,
    archive::{Imported, Record},
    model::*,
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_move_to_another_host_loses_nothing,
    a_second_import_closes_the_gap,
    a_format_from_a_later_version_is_refused,
    the_largest_event_moves_with_its_templated_deliveries,
    an_event_moves_with_more_deliveries_than_one_call_takes,
    a_repeat_of_an_erased_event_is_known_under_another_key,
    a_slow_link_carries_an_import_and_an_export,
);

/// Together, the three runs of a test move in each direction.
fn next_after(host: Host) -> Host {
    match host {
        Host::Local => Host::FOUR_HUBS,
        Host::Edge { hubs: 1 } => Host::Local,
        Host::Edge { .. } => Host::EDGE,
    }
}

/// The frames of each answer, without the record that holds the cursor.
async fn export(server: &Server) -> Vec<Vec<u8>> {
    let (mut parts, mut cursor) = (Vec::new(), None);
    loop {
        let answer = server.client.bytes(&Export { cursor: cursor.take() }).await.unwrap();
        let (mut rest, mut length) = (answer.clone(), 0);
        while let Some((record, _)) = Record::take(&mut rest).unwrap() {
            match record {
                Record::More { cursor: next } => cursor = Some(next),
                _ => length = answer.len() - rest.len(),
            }
        }
        parts.push(answer[..length].to_vec());
        if cursor.is_none() {
            return parts;
        }
    }
}

async fn import(server: &Server, parts: &[Vec<u8>]) -> Imported {
    let mut total = Imported::default();
    for part in parts {
        let imported = server.client.import(part.clone()).await.unwrap();
        total.added += imported.added;
        total.merged += imported.merged;
    }
    total
}

/// All that has to survive a move. Our own ids need not, since they name a hub.
async fn contents(server: &Server) -> BTreeMap<(String, String), impl PartialEq + std::fmt::Debug + use<>> {
    let mut contents = BTreeMap::new();
    for Event { id, source, sender_id, event_type, key, received_at, erased, .. } in
        server.events(EventFilter::default()).await
    {
        let (detail, mut deliveries) = (server.event(id).await, Vec::new());
        for delivery in detail.deliveries {
            let DeliveryDetail { tries, body, .. } = server.delivery(delivery.id).await;
            deliveries.push((
                delivery.destination,
                delivery.key,
                delivery.status,
                delivery.tries_left,
                tries,
                body,
            ));
        }
        let body = if erased {
            None
        } else {
            Some(ring::digest::digest(&ring::digest::SHA256, &server.body(id).await))
        };
        let all = (event_type, key, received_at, body.map(hex::encode), detail.headers, deliveries);
        contents.insert((source.to_string(), sender_id), all);
    }
    contents
}

async fn a_move_to_another_host_loses_nothing(host: Host) {
    let erp = Receiver::start().await;
    let setup = Setup::default()
        .receiver("erp", &erp, json!({ "ordered": true, "headers": { "X-Key": "erp-key" } }))
        .simulated("books", json!({}))
        .simulated("crm", brisk(2))
        .route(json!({ "source": "shop", "to": ["erp", "books"] }))
        .route(json!({ "source": "forms", "template": "{{ body.id }}", "to": ["crm"] }));
    let old = Server::with(host, &setup).await;
    old.pause("erp").await;
    old.set_mode("crm", Mode::Off).await;
    send_orders(&old.sender("shop").await, 6, 0..5).await;
    let failed = old.sender("forms").await.event("form-1", "form.submitted").accept().await;
    let code = old.sender("code").await;
    old.call(EraseEvent { id: code.event("erased", "push").accept().await }).await;
    accept_all(
        &[1, 2, 3].map(|seed| code.event(&format!("large-{seed}"), "push").body(noise(3 * MIB, seed))),
    )
    .await;
    old.ended(failed, "crm").await;
    old.drained("books").await;
    until("the alert is stored", async || !old.events_from("switchboard").await.is_empty()).await;

    let (parts, expected) = (export(&old).await, contents(&old).await);
    let new = Server::start(next_after(host)).await;
    let cut_off = parts[0][..parts[0].len() - 10].to_vec();
    assert_mentions(&new.client.import(cut_off).await.unwrap_err().to_string(), &["cut off"]);
    // An import that was interrupted is simply run again.
    import(&new, &parts[..1]).await;
    let imported = import(&new, &parts).await;
    assert_eq!(imported.added + imported.merged, expected.len() as u64);
    assert_eq!(import(&new, &parts).await, Imported { added: 0, merged: expected.len() as u64 });

    assert_eq!(contents(&new).await, expected);
    assert_eq!(new.call(GetConfig {}).await.config, old.call(GetConfig {}).await.config);
    for destination in ["books", "crm"] {
        let (before, after) = (old.destination(destination).await, new.destination(destination).await);
        assert_eq!((after.target, after.deliveries), (before.target, before.deliveries));
        assert_eq!(after.paused, Some(Pause::Import));
    }
    let shop = new.sender("shop").await;
    assert_eq!(shop.secret, old.sender("shop").await.secret);
    assert!(order_update(&shop, 0, 0).send().await.is_repeat());
    assert!(new.sender("code").await.event("erased", "push").send().await.is_repeat());

    send_orders(&shop, 6, 5..7).await;
    assert_eq!(erp.count(), 0);
    new.resume("erp").await;
    new.drained("erp").await;
    let (requests, secret) = (erp.received(), old.signing_secret("erp").await);
    assert_complete_and_in_order(&requests, 6, 7);
    assert!(
        requests
            .iter()
            .all(|request| request.is_signed_with(&secret) && request.header("x-key") == "erp-key")
    );
    for waiting in old.deliveries_to("erp").await {
        assert!(requests.iter().any(|request| request.key() == waiting.key.to_string()));
    }
}

/// Pause, export, import, repoint the senders, export and import again, resume.
async fn a_second_import_closes_the_gap(host: Host) {
    let ((old, erp), new) = (with_erp(host, json!({})).await, Server::start(next_after(host)).await);
    old.pause("erp").await;
    let to_old = old.sender("code").await;
    accept_all(&to_old.events("before", "push", 10)).await;
    import(&new, &export(&old).await).await;

    accept_all(&to_old.events("meanwhile", "push", 10)).await;
    let to_new = new.sender("code").await;
    // The first is a repeat that the new server cannot know as one yet.
    accept_all(&[to_new.event("meanwhile-0", "push"), to_new.event("after", "push")]).await;
    assert_eq!(import(&new, &export(&old).await).await, Imported { added: 9, merged: 11 });

    new.resume("erp").await;
    assert_eq!(new.drained("erp").await.deliveries.delivered, 21);
    assert_eq!(erp.received().iter().map(Received::id).collect::<std::collections::HashSet<_>>().len(), 21);
}

async fn a_format_from_a_later_version_is_refused(host: Host) {
    let server = Server::start(host).await;
    let frames = export(&server).await.remove(0);
    let starting = |first: &str| [first.as_bytes(), b"\n\n", &frames].concat();
    for first in [
        r#"{"switchboard":{"format":99,"exported_at":"2027-01-02T14:00:00Z","events":0}}"#,
        r#"{"switchboard":{"format":99,"other":"fields"}}"#,
    ] {
        let error = server.client.import(starting(first)).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::BadRequest));
        assert_mentions(&error.to_string(), &["format 99"]);
    }
    assert_eq!(server.destination("crm").await.paused, None);
    server.client.import(starting(r#"{"switchboard":{"format":1}}"#)).await.unwrap();
    assert_eq!(server.destination("crm").await.paused, Some(Pause::Import));
}

/// Moves one event, whose `deliveries` each hold `templated` bytes, through the commands.
async fn move_a_large_event(host: Host, padding: usize, deliveries: usize, templated: usize) {
    let names: Vec<_> = (0..deliveries).map(|number| format!("tool-{number}")).collect();
    let setup = names.iter().fold(Setup::default(), |setup, name| setup.simulated(name, json!({})));
    let setup = setup.route(json!({ "source": "code", "template": "{{ body.text }}", "to": names }));
    let (old, new) = tokio::join!(Server::with(host, &setup), Server::start(host));
    old.pause(&names[deliveries - 1]).await;
    let body = format!(r#"{{"text":"{}","padding":"{}"}}"#, "t".repeat(templated), "p".repeat(padding));
    old.sender("code").await.event("large", "push").body(body).accept().await;
    until("the others are delivered", async || old.overview().await.deliveries.waiting == 1).await;

    old.cli(&["export", "backup"]).await.success();
    new.cli(&["import", old.home.path().join("backup").to_str().unwrap()]).await.success();
    assert!(contents(&new).await == contents(&old).await);
    assert_eq!(new.overview().await.deliveries.total(), deliveries as u64);
}

async fn the_largest_event_moves_with_its_templated_deliveries(host: Host) {
    move_a_large_event(host, 26_000_000, 24, 200_000).await;
}

async fn an_event_moves_with_more_deliveries_than_one_call_takes(host: Host) {
    move_a_large_event(host, 0, 120, 240_000).await;
}

async fn a_repeat_of_an_erased_event_is_known_under_another_key(host: Host) {
    let keyed_by = |key| {
        let shop = json!({ "scheme": "shopify", "secret": SECRET_A, "key": key });
        Setup::default().source("shop", shop).simulated("books", json!({})).everything_to(&["books"])
    };
    let orders = async |server: &Server| {
        let shop = server.sender("shop").await;
        Vec::from_iter((0..12).map(|order| order_update(&shop, order, order as u64 + 100)))
    };
    let old = Server::with(Host::Local, &keyed_by(json!("body.id"))).await;
    let events = accept_all(&orders(&old).await).await;
    old.idle().await;
    for id in events {
        old.call(EraseEvent { id }).await;
    }
    for key in [json!("body.step"), json!(null)] {
        old.apply(&keyed_by(key)).await;
        let new = Server::start(host).await;
        assert_eq!(import(&new, &export(&old).await).await, Imported { added: 12, merged: 0 });
        for repeat in orders(&new).await {
            assert!(repeat.send().await.is_repeat());
        }
        assert_eq!(contents(&new).await, contents(&old).await);
        assert_eq!(import(&old, &export(&new).await).await, Imported { added: 0, merged: 12 });
    }
}

/// Each transfer takes longer than the client waits for a silent server, and is slower than a sender may be.
async fn a_slow_link_carries_an_import_and_an_export(host: Host) {
    let server = Server::start(host).await;
    let body = noise(140_000, 1);
    let id = server.sender("code").await.event("large", "push").body(body.clone()).accept().await;
    let link = Link::narrow(server.address(), 20_000).await;
    let client =
        Client::new(&link.url().parse().unwrap(), TOKEN.into()).unwrap().with_silence_timeout(ms(4000));
    let frames = export(&server).await.concat();
    let (imported, downloaded) = tokio::join!(client.import(frames), async {
        let cursor = Some(Cursor { serial: Serial::MIN.on(id.0.hub()), number: 0 });
        let (export, get_body) = (Export { cursor }, GetEventBody { id });
        tokio::try_join!(client.bytes(&export), client.bytes(&get_body))
    });
    assert_eq!(imported.unwrap(), Imported { added: 0, merged: 1 });
    let (exported, downloaded) = downloaded.unwrap();
    assert!(exported.len() > body.len() && downloaded == body);
}
