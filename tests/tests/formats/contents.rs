//! What every fixture holds: delivered, failed, held, waiting and cancelled work, a template's output with a
//! secret, a body in parts and an erased one.

use serde_json::json;
use switchboard::client::ClientError;
use switchboard_shared::{
    api::{EraseEvent, ErrorCode, GetEventBody, SetAddress},
    model::{DeliveryCounts, DeliveryStatus, Mode, Task},
    signature::Scheme,
};
use switchboard_tests::*;

use crate::history;

const SOURCE_SECRET: &str = "fixture-source-secret";
const SIGNING_SECRET: &str = "whsec_Zml4dHVyZS1zaWduaW5nLXNlY3JldA==";
const TEMPLATE: &str = "[{{ body.big }},{{ secrets.key }}]";
const IDS: [&str; 4] = ["delivered", "failed", "held", "large"];

/// Their deliveries were cancelled.
const STARS: [&str; 2] = ["cancelled", "erased"];

pub fn sender(server: &Server) -> Sender {
    server.sender_with("code", Scheme::Github, SOURCE_SECRET)
}

fn webhook(server: &Server, id: &str) -> Webhook {
    let padding = if id == "large" { "x".repeat(270_000) } else { String::new() };
    let key = if id == "failed" || id == "held" { "order-1" } else { id };
    let body = format!(r#"{{"id":"{id}","key":"{key}","big":820982911946154508,"padding":"{padding}"}}"#);
    sender(server).event(id, if STARS.contains(&id) { "star" } else { "push" }).body(body)
}

pub async fn fill(server: &Server) {
    let setup = Setup::default()
        .with(json!({ "retention": "36500d", "secrets": { "key": "fixture-key" } }))
        .source("code", json!({ "scheme": "github", "secret": SOURCE_SECRET, "key": "body.key" }))
        .simulated("books", json!({ "ordered": true, "retry": ["10ms"] }))
        .destination(
            "erp",
            json!({ "url": "http://127.0.0.1:9/", "secret": SIGNING_SECRET, "timeout": "60s" }),
        )
        .route(json!({ "source": "code", "when": "id == 'held'", "template": TEMPLATE, "to": ["erp"] }))
        .route(json!({ "source": "*", "types": ["push"], "to": ["books", "erp"] }))
        .simulated("crm", json!({}))
        .route(json!({ "source": "code", "types": ["star"], "to": ["crm"] }))
        .simulated("warehouse", json!({ "rate": "4/1h" }));
    server.apply(&setup).await;
    server.pause("erp").await;
    for (id, mode) in IDS.into_iter().zip([Mode::Healthy, Mode::Off, Mode::Healthy, Mode::Healthy]) {
        server.set_mode("books", mode).await;
        let event = webhook(server, id).accept().await;
        if id != "held" {
            server.ended(event, "books").await;
        }
    }
    webhook(server, "forged").forged().send().await.refused(401);

    server.pause("crm").await;
    webhook(server, "cancelled").accept().await;
    let erased = webhook(server, "erased").accept().await;
    assert_eq!(server.run_job(history::cancel_the_stars()).await.changed, 2);
    server.call(EraseEvent { id: erased }).await;
}

async fn check_the_cancelled(server: &Server) {
    let [cancelled, erased] = &server.deliveries_to("crm").await[..] else {
        panic!("crm had two deliveries")
    };
    for (delivery, id) in [cancelled, erased].into_iter().zip(STARS) {
        assert_eq!((&*delivery.sender_id, delivery.status), (id, DeliveryStatus::Cancelled));
        assert_eq!(delivery.note.as_deref(), Some("Cancelled by an operator, in bulk."));
        assert_eq!(server.event(delivery.event).await.event.erased, id == "erased");
        assert!(webhook(server, id).send().await.is_repeat(), "{id} is remembered");
    }
    assert_eq!(server.body(cancelled.event).await, webhook(server, "cancelled").body);
    let body = server.client.bytes(&GetEventBody { id: erased.event }).await;
    assert!(matches!(body, Err(ClientError::Refused(error)) if error.code == ErrorCode::Conflict));
    server.resume("crm").await;
    server.resend(cancelled.id).await;
    assert_eq!(server.ended(cancelled.event, "crm").await.delivery.status, DeliveryStatus::Delivered);
}

pub async fn check_and_finish(server: &Server) {
    check_the_cancelled(server).await;
    let books = server.destination("books").await.deliveries;
    assert_eq!(books, DeliveryCounts { waiting: 1, delivered: 2, failed: 1, cancelled: 0 });
    let waiting = server.deliveries_to("erp").await;
    for id in IDS {
        let repeat = webhook(server, id);
        let answer = repeat.send().await;
        assert!(answer.is_repeat(), "{id} is remembered");
        assert_eq!(server.body(answer.event()).await, repeat.body);
    }

    let erp = Receiver::start().await;
    server.call(SetAddress::new(name("erp"), erp.url.as_str().into())).await;
    server.resume("erp").await;
    server.resume("books").await;
    server.run_job(Task::Resend { filter: Default::default() }).await;
    server.idle().await;

    let received = erp.received();
    assert_eq!((waiting.len(), received.len()), (4, 4));
    for delivery in waiting {
        let arrived = received.iter().find(|arrived| arrived.key() == delivery.key.to_string()).unwrap();
        let templated =
            (delivery.sender_id == "held").then(|| r#"[820982911946154508,"fixture-key"]"#.into());
        assert_eq!(arrived.body, templated.unwrap_or_else(|| webhook(server, &delivery.sender_id).body));
        assert!(arrived.is_signed_with(SIGNING_SECRET));
    }
    let once_failed =
        server.deliveries_to("books").await.into_iter().find(|it| it.sender_id == "failed").unwrap();
    let statuses: Vec<_> = server.delivery(once_failed.id).await.tries.iter().map(|it| it.status).collect();
    assert_eq!(statuses, [Some(503), Some(503), Some(200)]);
    let ledger = server.ledger("books").await;
    assert!(ledger.len() == 4 && ledger.iter().all(|entry| entry.applied_at.is_some() && entry.repeats == 0));
}
