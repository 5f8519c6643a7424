//! What Cloudflare bills, from the platform's own counters: rows written, rows read and requests.

use http::Method;
use serde_json::json;
use switchboard_shared::{api::*, model::*};
use switchboard_tests::*;

use crate::support::*;

on_edge_hosts!(
    an_event_writes_few_rows,
    no_poll_or_list_reads_the_table,
    a_flood_without_a_signature_writes_few_rows,
    strangers_do_not_reach_an_object,
);

/// Events come one at a time, which is the dearest way: no two share a commit or an alarm.
async fn an_event_writes_few_rows(host: Host) {
    const EVENTS: u64 = 12;
    let (server, erp) = (Server::start(host).await, Receiver::start().await);

    for (names, ordered) in [(&["a"][..], false), (&["a"], true), (&["a", "b", "c", "d"], true)] {
        let settings = json!({ "ordered": ordered });
        let setup =
            names.iter().fold(Setup::default(), |all, name| all.receiver(name, &erp, settings.clone()));
        server.apply(&setup.everything_to(names)).await;
        let (shop, case) = (server.sender("shop").await, format!("to-{}-ordered-{ordered}", names.len()));
        let before = usage(&server).await.rows_written;
        for webhook in shop.events(&case, "orders/paid", EVENTS as usize) {
            webhook.with(json!({ "note": hex::encode(noise(1000, 1)) })).accept().await;
            server.idle().await;
            // The alarm handler stays a moment for more work.
            tokio::time::sleep(ms(300)).await;
        }
        let written = usage(&server).await.rows_written - before;
        println!("rows written for each event, {case}: {}", written as f64 / EVENTS as f64);
        // Each hub may also save its counters, which it does once in 64 events.
        let budget = (9 + 5 * (names.len() as u64 - 1)) * EVENTS + u64::from(host.hubs());
        assert!((2 * EVENTS..=budget).contains(&written));
    }
}

async fn rows_read_by(server: &Server, request: impl Endpoint) -> u64 {
    let before = usage(server).await.rows_read;
    server.call(request).await;
    usage(server).await.rows_read - before
}

async fn no_poll_or_list_reads_the_table(host: Host) {
    let held = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    let setup = held.iter().fold(Setup::default(), |setup, name| setup.simulated(name, json!({})));
    let setup = setup.simulated("books", json!({})).everything_to(&["books"]).everything_to(&held);
    let server = Server::with(host, &setup).await;
    for destination in held {
        server.pause(destination).await;
    }
    let code = server.sender("code").await;
    let (hubs, limit) = (usize::from(host.hubs()), Some(10));

    let mut rounds = Vec::new();
    // Each hub has more deliveries than a bounded scan reads, already in the first round.
    for (prefix, count) in [("few", 150 * hubs), ("many", 150 * hubs)] {
        let event = accept_all(&code.events(prefix, "push", count)).await[0];
        server.drained("books").await;
        let cursor = Some(server.call(PollChanges::default()).await.cursor);
        let deliveries = |filter| ListDeliveries {
            filter: serde_json::from_value(filter).unwrap(),
            limit,
            ..Default::default()
        };
        let by_id = EventFilter { sender_id: Some("few-0".into()), ..Default::default() };
        rounds.push([
            ("overview", rows_read_by(&server, GetOverview::default()).await),
            (
                "poll",
                rows_read_by(&server, PollChanges { cursor, wait_seconds: Some(0), only_changed: false })
                    .await,
            ),
            ("event", rows_read_by(&server, GetEvent { id: event }).await),
            ("events", rows_read_by(&server, ListEvents { limit, ..Default::default() }).await),
            ("by id", rows_read_by(&server, ListEvents { filter: by_id, limit, ..Default::default() }).await),
            ("deliveries", rows_read_by(&server, deliveries(json!({}))).await),
            ("waiting", rows_read_by(&server, deliveries(json!({ "status": "waiting" }))).await),
            ("failed", rows_read_by(&server, deliveries(json!({ "status": "failed" }))).await),
            ("no match", rows_read_by(&server, deliveries(json!({ "type": "rare" }))).await),
            ("count", rows_read_by(&server, CountDeliveries::default()).await),
            ("ledger", rows_read_by(&server, ListLedger { name: name("books"), cursor: None, limit }).await),
        ]);
    }
    println!("rows read: {:?}", rounds[1]);
    assert!(rounds[1].iter().any(|(_, rows)| *rows >= 10), "rows read are not counted");
    for ((call, few), (_, many)) in rounds[0].into_iter().zip(rounds[1]) {
        assert!(many <= few + 20 * hubs as u64, "{call} read {few} rows, and {many} with twice the events");
    }
}

async fn a_flood_without_a_signature_writes_few_rows(host: Host) {
    let (server, _erp) = with_erp(host, json!({})).await;
    let code = server.sender("code").await;
    // Each hub lists a burst of 300.
    let hubs = usize::from(host.hubs());
    refuse_all(code.events("burst", "push", 360 * hubs)).await;

    let (before, real) = (usage(&server).await, code.events("real", "push", 10));
    tokio::join!(refuse_all(code.events("flood", "push", 1000)), accept_all(&real));
    assert_eq!(server.drained("erp").await.deliveries.delivered, 10);
    let after = usage(&server).await;
    let (written, requests) = (after.rows_written - before.rows_written, after.requests - before.requests);
    println!("1,000 forged and 10 real requests: {written} rows written, {requests} requests to hubs");
    assert!(written <= 10 * 10 + 100 && requests < 1000);
    assert!(server.refusals("code").await.len() <= 305 * hubs);
}

async fn strangers_do_not_reach_an_object(host: Host) {
    let server = Server::start(host).await;
    // Reading the counter is itself a request to each hub.
    let (reading, mut before) = (u64::from(host.hubs()), 0);
    until("the new hubs have finished greeting each other", async || {
        let requests = usage(&server).await.requests;
        requests - std::mem::replace(&mut before, requests) == reading
    })
    .await;
    for (method, target, token, status) in [
        (Method::GET, "/wp-login.php", TOKEN, 404),
        (Method::POST, "/hooks/", TOKEN, 404),
        (Method::POST, "/hooks/not%20a%20name", TOKEN, 404),
        (Method::GET, "/hooks/shop", TOKEN, 405),
        (Method::GET, "/api/v1/nothing", TOKEN, 404),
        (Method::GET, "/api/v1/overview", "wrong", 401),
        (Method::GET, "/metrics", "wrong", 401),
        (Method::POST, "/api/v1/destinations/crm/pause", READ_TOKEN, 403),
    ] {
        Answer::to(server.request(method, target).bearer_auth(token)).await.unwrap().refused(status);
    }
    assert_eq!(usage(&server).await.requests - before, reading);
}
