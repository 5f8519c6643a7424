//! What is removed, and what never is.

use serde_json::json;
use switchboard_shared::{api::*, model::*};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    finished_events_go_and_their_ids_stay,
    near_the_storage_limit_the_oldest_finished_bodies_go,
    a_person_can_erase_a_body,
);

/// Events of type `held` wait, those of type `lost` fail, and those of type `done` arrive.
async fn with_three_fates(host: Host, limits: serde_json::Value, pager: &Receiver) -> Server {
    let setup = ["done", "held", "lost"].iter().fold(Setup::default(), |setup, fate| {
        setup
            .simulated(fate, json!({ "retry": [] }))
            .route(json!({ "source": "*", "types": [fate], "to": [fate] }))
    });
    let server = Server::with(host, &setup.alerts_to(pager).with(limits)).await;
    server.pause("held").await;
    server.set_mode("lost", Mode::Off).await;
    server
}

async fn finished_events_go_and_their_ids_stay(host: Host) {
    let pager = Receiver::start().await;
    let server = with_three_fates(host, json!({ "retention": "2s" }), &pager).await;
    let code = server.sender("code").await;
    let unfinished = [code.event("held", "held"), code.event("lost", "lost")];
    let kept = accept_all(&unfinished).await;
    let finished = [code.events("done", "done", 30), code.events("unrouted", "other", 4)].concat();
    let removed = accept_all(&finished).await;

    until("finished events are gone", async || server.source("code").await.stored == 2).await;
    assert_eq!(server.events_from("code").await.len(), 2);
    assert_eq!(server.deliveries_to("done").await, []);
    assert_eq!(server.destination("done").await.deliveries.total(), 0);
    server.refuses(GetEventBody { id: removed[0] }, ErrorCode::NotFound).await;
    for webhook in &finished {
        assert!(webhook.send().await.is_repeat());
    }
    for (&id, webhook) in kept.iter().zip(&unfinished) {
        assert_eq!(server.body(id).await, webhook.body);
    }

    // Once they are finished too, their turn comes.
    server.resume("held").await;
    server.call(CancelDelivery { id: server.delivery_id(kept[1], "lost").await }).await;
    until("the rest is gone", async || server.source("code").await.stored == 0).await;
}

async fn near_the_storage_limit_the_oldest_finished_bodies_go(host: Host) {
    const LIMIT: u64 = 10_000_000;
    let pager = Receiver::start().await;
    let server = with_three_fates(host, json!({ "storage_limit": "10 MB" }), &pager).await;
    let (code, hubs) = (server.sender("code").await, u64::from(host.hubs()));
    let large = |id: &str, fate| code.event(id, fate).body(noise(250_000, 1));
    let unfinished = accept_all(&[large("held", "held"), large("lost", "lost")]).await;

    // Twice what fits.
    let mut finished = Vec::new();
    for number in 0..80 * hubs {
        finished.push(large(&format!("done-{number}"), "done").accept().await);
    }
    alert_text(&pager, "storage.nearly_full").await;
    until("storage is within its limit", async || {
        server.overview().await.server.storage_bytes <= LIMIT * hubs
    })
    .await;

    let oldest = server.event(finished[0]).await;
    assert!(oldest.event.erased && oldest.deliveries[0].status == DeliveryStatus::Delivered, "{oldest:?}");
    for id in unfinished.into_iter().chain(finished.pop()) {
        assert_eq!(server.body(id).await.len(), 250_000);
    }
}

async fn a_person_can_erase_a_body(host: Host) {
    let erp = Receiver::answering(Reply::ok().body("Thanks, Ada Lovelace")).await;
    let setup = Setup::default()
        .receiver("erp", &erp, json!({}))
        .route(json!({ "source": "forms", "template": "{{ body.name }}", "to": ["erp"] }));
    let server = Server::with(host, &setup).await;
    server.pause("erp").await;
    let webhook = server.sender("forms").await.event("form-1", "form.submitted");
    let webhook = webhook.with(json!({ "name": "Ada Lovelace" })).header("x-visitor", "Ada Lovelace");
    let id = webhook.accept().await;

    // A delivery that is still owed needs the body.
    server.refuses(EraseEvent { id }, ErrorCode::Conflict).await;
    server.resume("erp").await;
    let delivery = server.ended(id, "erp").await.delivery.id;
    assert!(server.call(EraseEvent { id }).await.changed);

    let left = (server.event(id).await, server.delivery(delivery).await);
    assert!(left.0.event.erased && !format!("{left:?}").contains("Lovelace"), "{left:?}");
    assert!(
        !String::from_utf8_lossy(&server.client.bytes(&Export::default()).await.unwrap())
            .contains("Lovelace")
    );
    assert_eq!(server.events(EventFilter { text: Some("Lovelace".into()), ..Default::default() }).await, []);
    for refused in [
        server.client.bytes(&GetEventBody { id }).await,
        server.client.bytes(&ReplayEvent { id, to: Some(name("erp")), raw: false }).await,
        server.client.bytes(&ResendDelivery { id: delivery, again: true }).await,
    ] {
        assert_mentions(&refused.unwrap_err().to_string(), &["erased"]);
    }
    assert!(webhook.send().await.is_repeat());
    assert_eq!(erp.count(), 1);
}
