//! What a fault in storage stops, and what `/healthz` says of it.

use http::Method;
use rusqlite::Connection;
use serde_json::json;
use switchboard_shared::{EventId, HubNumber, model::DeliveryStatus};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_damaged_delivery_fails_alone,
    health_fails_while_nothing_can_be_delivered,
    health_fails_while_the_disk_is_full,
);

/// A stopped server whose deliveries wait for `erp`, which is paused.
async fn stopped_with_backlog(host: Host) -> (Server, Receiver, Vec<EventId>) {
    let (mut server, erp) = with_erp(host, json!({})).await;
    server.pause("erp").await;
    let events = accept_all(&server.sender("code").await.events("push", "push", 16)).await;
    server.stop().await;
    (server, erp, events)
}

/// Runs a statement on each hub of a stopped server.
fn edit(server: &Server, statement: &str) {
    for file in hub_databases(server) {
        Connection::open(file).unwrap().execute_batch(statement).unwrap();
    }
}

async fn health(server: &Server) -> Answer {
    Answer::to(server.request(Method::GET, "/healthz")).await.unwrap()
}

/// The Worker keeps a good answer for ten seconds.
async fn outdate_the_last_answer(server: &Server) {
    if server.settings.host != Host::Local {
        server.platform().set_clock_ahead(ms(11_000)).await;
    }
}

async fn a_damaged_delivery_fails_alone(host: Host) {
    let (mut server, erp, events) = stopped_with_backlog(host).await;
    let damaged = events[5];
    edit(&server, &format!("UPDATE deliveries SET tries = -1 WHERE event = {}", damaged.0.number()));
    server.restart().await;
    server.resume("erp").await;

    let counts = server.drained("erp").await.deliveries;
    assert_eq!((counts.delivered, counts.failed, erp.count()), (15, 1, 15));
    let failed = server.ended(damaged, "erp").await.delivery;
    assert_eq!(failed.status, DeliveryStatus::Failed);
    assert_mentions(&failed.note.unwrap(), &["damaged"]);
    outdate_the_last_answer(&server).await;
    assert_eq!(health(&server).await.status, 200);

    server.resend(failed.id).await;
    assert_eq!(erp.wait_for(16).await[15].id(), "push-5");
}

async fn health_fails_while_nothing_can_be_delivered(host: Host) {
    let (mut server, erp, events) = stopped_with_backlog(host).await;
    assert!(events.iter().any(|id| id.0.hub() == HubNumber::LEADER));
    edit(&server, "CREATE TRIGGER fault BEFORE UPDATE ON deliveries BEGIN SELECT RAISE(ABORT, 'I/O'); END");
    server.restart().await;
    outdate_the_last_answer(&server).await;
    server.resume("erp").await;

    let failing = async || Some(health(&server).await).filter(|answer| answer.status != 200);
    let cause = eventually("the health check fails", failing).await.refused(503).message;
    assert_mentions(&cause, &["Nothing can be delivered", "storage"]);
    assert_eq!(erp.count(), 0);

    server.stop().await;
    edit(&server, "DROP TRIGGER fault");
    server.restart().await;
    outdate_the_last_answer(&server).await;
    server.resume("erp").await;
    assert_eq!(server.drained("erp").await.deliveries.delivered, 16);
}

async fn health_fails_while_the_disk_is_full(host: Host) {
    let mut server = Server::start(Settings { file_size_limit: Some(2 * MIB as u64), ..host.into() }).await;
    server.apply(&Setup::default()).await;
    let code = server.sender("code").await;
    outdate_the_last_answer(&server).await;

    let mut turned_away = Vec::new();
    for seed in 0..400 {
        let webhook = code.event(&format!("push-{seed}"), "push").body(noise(100_000, seed));
        if webhook.send().await.status == 200 {
            turned_away.clear();
        } else {
            turned_away.push(webhook);
        }
        if turned_away.len() == 12 {
            break;
        }
    }
    assert_eq!(turned_away.len(), 12);
    assert_mentions(&health(&server).await.refused(503).message, &["cannot be stored"]);

    crate::storage::make_room(&mut server).await;
    accept_all(&turned_away).await;
    until("the server is healthy", async || health(&server).await.status == 200).await;
}
