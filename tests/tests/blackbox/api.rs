//! Paging, searching and following changes.

use std::collections::BTreeSet;

use http::Method;
use serde_json::json;
use switchboard_shared::{EventId, api::*, model::*};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    lists_page_in_both_directions,
    events_and_deliveries_are_found_by_filter,
    a_poll_is_held_until_something_changes,
    the_feed_misses_nothing_across_a_restart,
    mistakes_get_errors_of_one_shape,
);

async fn lists_page_in_both_directions(host: Host) {
    let server = Server::start(host).await;
    let mut sent = accept_all(&server.sender("shop").await.events("order", "orders/paid", 61)).await;
    sent.sort();
    assert_eq!(server.call(ListEvents::default()).await.items.len(), 50);

    for order in [Order::Oldest, Order::Newest] {
        let (order, limit) = (Some(order), Some(7));
        let events = server.all(|cursor| ListEvents { order, cursor, limit, ..Default::default() }).await;
        assert_eq!(events.iter().map(|event| event.id).collect::<Vec<_>>(), sent);
        // An odd limit ends pages between the two deliveries of an event.
        let listed = server.all(|cursor| ListDeliveries { order, cursor, limit, ..Default::default() }).await;
        assert!(listed.iter().map(|one| one.event).eq(sent.iter().flat_map(|&id| [id, id])));
        assert_eq!(listed.iter().map(|one| one.id).collect::<BTreeSet<_>>().len(), 122);
        sent.reverse();
    }
    assert_eq!(server.client.count_events(&EventFilter::default()).await.unwrap(), 61);
    assert_eq!(server.client.count_deliveries(&DeliveryFilter::default()).await.unwrap(), 122);
}

async fn events_and_deliveries_are_found_by_filter(host: Host) {
    let server = Server::start(host).await;
    server.pause("warehouse").await;
    let (shop, code) = (server.sender("shop").await, server.sender("code").await);
    let long_text = "a sentence that is a good deal longer than fifty bytes in all";
    let mut sent = Vec::new();
    for webhook in [
        shop.event("a", "orders/paid").with(json!({ "note": "Blue Teapot, 100% o'clock" })),
        shop.event("b", "customers/create").with(json!({ "note": long_text })),
        code.event("a", "push").body([&noise(3 * MIB, 1)[..], b"needle at the end"].concat()),
    ] {
        let event = server.event(webhook.accept().await).await.event;
        until("the clock moves on", async || server.overview().await.now > event.received_at).await;
        sent.push(event);
    }

    let (second, third) = (sent[1].received_at, sent[2].received_at);
    for (filter, expected) in [
        (json!({ "source": "shop" }), &[0, 1][..]),
        (json!({ "sender_id": "a" }), &[0, 2]),
        (json!({ "sender_id": "a", "source": "code" }), &[2]),
        (json!({ "type": "orders/*" }), &[0]),
        (json!({ "type": "orders" }), &[]),
        (json!({ "since": second }), &[1, 2]),
        (json!({ "since": second, "until": third }), &[1]),
        (json!({ "text": "blue teapot" }), &[0]),
        (json!({ "text": "100% o'clock" }), &[0]),
        (json!({ "text": "Blue%Teapot" }), &[]),
        (json!({ "text": "' OR 1=1 --" }), &[]),
        (json!({ "text": long_text }), &[1]),
        (json!({ "text": "needle at the end" }), &[2]),
    ] {
        let filter: EventFilter = serde_json::from_value(filter).unwrap();
        let found: Vec<_> = server.events(filter.clone()).await.iter().map(|event| event.id).collect();
        assert_eq!(found, expected.iter().map(|&at: &usize| sent[at].id).collect::<Vec<_>>(), "{filter:?}");
        assert_eq!(server.client.count_events(&filter).await.unwrap(), found.len() as u64);
    }

    until("only the paused one waits", async || server.overview().await.deliveries.waiting == 1).await;
    for (filter, expected) in [
        (json!({ "status": "waiting" }), &["warehouse"][..]),
        (json!({ "status": "delivered", "source": "shop" }), &["accounting", "crm"]),
        (json!({ "destination": "crm" }), &["crm"]),
        (json!({ "type": "*/create" }), &["crm"]),
        (json!({ "since": third }), &["team-chat"]),
        (json!({ "until": second, "text": "WAREH" }), &["warehouse"]),
    ] {
        let filter: DeliveryFilter = serde_json::from_value(filter).unwrap();
        let found = server.deliveries(filter.clone()).await;
        assert_eq!(found.iter().map(|one| &*one.destination).collect::<Vec<_>>(), expected, "{filter:?}");
        let count = server.client.count_deliveries(&filter).await.unwrap();
        assert_eq!(count, found.len() as u64);
    }
}

async fn a_poll_is_held_until_something_changes(host: Host) {
    let mut server = Server::start(host).await;
    let code = server.sender("code").await;
    let poll = |cursor: &str, wait| PollChanges {
        cursor: Some(cursor.to_owned()),
        wait_seconds: Some(wait),
        only_changed: false,
    };
    let first = server.call(PollChanges::default()).await;
    assert!(first.gap);

    let start = std::time::Instant::now();
    let quiet = server.call(poll(&first.cursor, 1)).await;
    assert!(start.elapsed() >= ms(950) && !quiet.gap && quiet.events.is_empty(), "{quiet:?}");

    let webhook = code.event("push-1", "push");
    let send_soon = async {
        tokio::time::sleep(ms(200)).await;
        webhook.accept().await
    };
    let (mut changes, event) = tokio::join!(server.call(poll(&quiet.cursor, 25)), send_soon);
    assert!(start.elapsed() < ms(25_000), "the event did not end the poll");
    assert_eq!(changes.events[0].id, event);
    while !changes.deliveries.iter().any(|delivery| delivery.status == DeliveryStatus::Delivered) {
        assert!(!changes.gap && start.elapsed() < PATIENCE);
        changes = server.call(poll(&changes.cursor, 25)).await;
    }

    server.call(ResendDelivery { id: changes.deliveries[0].id, again: true }).await;
    changes = server.call(poll(&changes.cursor, 25)).await;
    assert_eq!(changes.sent_again, [event]);

    server.restart().await;
    assert!(server.call(poll(&changes.cursor, 25)).await.gap);
}

async fn the_feed_misses_nothing_across_a_restart(host: Host) {
    let mut server = Server::start(host).await;
    let code = server.sender("code").await;
    code.event("before", "push").accept().await;
    let mut feed = server.call(FollowEvents::default()).await;
    assert_eq!(feed.events, []);

    let mut seen: Vec<EventId> = Vec::new();
    let mut follow = async |server: &Server, count| {
        until("the feed catches up", async || {
            feed =
                server.call(FollowEvents { cursor: Some(feed.cursor.clone()), ..Default::default() }).await;
            seen.extend(feed.events.iter().map(|event| event.id));
            seen.len() >= count
        })
        .await
    };
    let live = code.events("live", "push", 80);
    let (mut sent, ()) = tokio::join!(accept_all(&live), follow(&server, 80));
    sent.extend(accept_all(&code.events("away", "push", 20)).await);
    server.restart().await;
    follow(&server, 100).await;
    seen.sort();
    sent.sort();
    assert_eq!(seen, sent);
}

async fn mistakes_get_errors_of_one_shape(host: Host) {
    let server = Server::start(host).await;
    let mistyped_filter = r#"{"task":{"action":"cancel","filter":{"destinaton":"crm"}}}"#;
    for (method, path, body, status, word) in [
        (Method::GET, "/nothing", "", 404, "openapi"),
        (Method::DELETE, "/overview", "", 405, "GET"),
        (Method::GET, "/events/17", "", 400, "ev_"),
        (Method::GET, "/events/ev_1000", "", 404, "ev_1000"),
        // This id names a hub that the server does not have.
        (Method::GET, "/events/ev_103f", "", 404, "ev_103f"),
        (Method::GET, "/deliveries?status=lost", "", 400, "failed"),
        (Method::GET, "/deliveries?cursor=x", "", 400, "cursor"),
        (Method::POST, "/destinations/crm/mode", r#"{"mode":"fast"}"#, 400, "fail-twice"),
        (Method::POST, "/destinations/crn/pause", "", 404, "crn"),
        (Method::POST, "/config/apply", "{", 400, "EOF"),
        (Method::POST, "/jobs", mistyped_filter, 400, "destinaton"),
    ] {
        let request = server.request(method, &format!("{PREFIX}{path}")).bearer_auth(TOKEN).body(body);
        assert_mentions(&Answer::to(request).await.unwrap().refused(status).message, &[word]);
    }
}
