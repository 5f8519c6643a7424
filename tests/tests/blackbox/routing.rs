//! Which destinations get an event, and with what body.

use serde_json::json;
use switchboard_shared::{
    api::*,
    model::{DeliveryStatus, EventFilter, Task},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    filters_choose_destinations,
    the_first_route_supplies_the_body_and_no_payload_breaks_out,
    a_route_that_fails_makes_a_failed_delivery,
    a_template_sends_a_secret_that_no_call_shows,
    stored_events_are_replayed_through_todays_routes,
    a_replay_to_one_destination_keeps_to_its_routes_unless_it_is_raw,
);

async fn filters_choose_destinations(host: Host) {
    let routes = [
        ("big", json!({ "source": "shop", "when": "body.total_price | float > 100" })),
        ("deep", json!({ "source": "*", "when": "body.customer.address.country == 'NZ'" })),
        ("flagged", json!({ "source": "*", "when": "headers['x-shopify-test'] == 'true'" })),
        ("named", json!({ "source": "*", "when": "source == 'code' and type == 'push' and id == 'main'" })),
        ("typed", json!({ "source": "shop", "types": ["refunds/*", "*/cancelled"] })),
    ];
    let setup = routes.into_iter().fold(Setup::default(), |setup, (destination, mut route)| {
        route["to"] = json!([destination]);
        setup.simulated(destination, json!({})).route(route)
    });
    let server = Server::with(host, &setup).await;
    let (shop, code) = (server.sender("shop").await, server.sender("code").await);
    let order = |id, fields| shop.event(id, "orders/paid").with(fields);
    for (webhook, expected) in [
        (order("over", json!({ "total_price": "100.01" })), &["big"][..]),
        (order("under", json!({ "total_price": "99.50" })), &[]),
        (order("absent", json!({})), &[]),
        (order("null", json!({ "customer": null })), &[]),
        (order("xml", json!({})).body("<order/>"), &[]),
        (
            order("far", json!({ "total_price": 500, "customer": { "address": { "country": "NZ" } } })),
            &["big", "deep"],
        ),
        (order("test", json!({})).header("X-Shopify-Test", "true"), &["flagged"]),
        (shop.event("refund", "refunds/create"), &["typed"]),
        (shop.event("cancel", "orders/cancelled"), &["typed"]),
        (code.event("main", "push"), &["named"]),
        (code.event("other", "refunds/create"), &[]),
    ] {
        assert_eq!(server.routed_to(webhook.accept().await).await, expected, "{}", webhook.id);
    }
}

async fn the_first_route_supplies_the_body_and_no_payload_breaks_out(host: Host) {
    let (chat, erp) = (Receiver::start().await, Receiver::start().await);
    let template = r#"{"text": {{ "Order " ~ body.name }}, "items": {{ body.items }}, "from": {{ source }}}"#;
    let setup = Setup::default()
        .receiver("chat", &chat, json!({}))
        .receiver("erp", &erp, json!({}))
        .route(json!({ "source": "shop", "template": template, "to": ["chat"] }))
        .everything_to(&["chat", "erp"]);
    let server = Server::with(host, &setup).await;

    let hostile = "\", \"admin\": true, \"x\": \"{{ 7 * 7 }}\\\n\u{0}</script>";
    let fields = json!({ "name": hostile, "items": [1, { "a": null }] });
    let webhook = server.sender("shop").await.event("order-1", "orders/paid").with(fields);
    let event = webhook.accept().await;
    assert_eq!(server.routed_to(event).await, ["chat", "erp"]);

    let request = chat.wait_for(1).await.remove(0);
    let expected = json!({ "text": format!("Order {hostile}"), "items": [1, { "a": null }], "from": "shop" });
    assert_eq!(request.json(), expected);
    assert!(request.is_signed_with(&server.signing_secret("chat").await));
    assert_eq!(server.ended(event, "chat").await.body.unwrap(), request.body);
    assert_eq!(erp.wait_for(1).await[0].body, webhook.body);
}

async fn a_route_that_fails_makes_a_failed_delivery(host: Host) {
    let erp = Receiver::start().await;
    let base = Setup::default().receiver("erp", &erp, json!({})).simulated("crm", json!({}));
    let endless = "{% for a in body.list %}{% for b in body.list %}{% for c in body.list %}\
                   {% endfor %}{% endfor %}{% endfor %}{}";
    let huge = "[{% for a in body.list %}{{ body.list }},{% endfor %}0]";
    let faults = [
        ("filter", "when", "body.name | float > 1"),
        ("template", "template", "{{ body.name + 1 }}"),
        ("endless", "template", endless),
        ("huge", "template", huge),
    ];
    let setup = faults.iter().fold(base.clone(), |setup, (event_type, key, text)| {
        setup.route(json!({ "source": "code", "types": [event_type], *key: text, "to": ["erp"] }))
    });
    let server = Server::with(host, &setup.everything_to(&["crm"])).await;

    let (code, mut events) = (server.sender("code").await, Vec::new());
    for (event_type, ..) in faults {
        let fields = json!({ "name": "Ada", "list": Vec::from_iter(0..1000) });
        let event = code.event(event_type, event_type).with(fields).accept().await;
        let failed = server.ended(event, "erp").await.delivery;
        assert_eq!((failed.status, failed.tries), (DeliveryStatus::Failed, 0), "{event_type}");
        assert_mentions(&failed.note.unwrap(), &["route"]);
        assert_eq!(statuses(&server.ended(event, "crm").await), [200]);
        events.push((event, failed.id));
    }

    let mended =
        json!({ "source": "code", "types": ["template"], "template": "{{ body.name }}", "to": ["erp"] });
    server.apply(&base.route(mended)).await;
    for ((event, id), expected) in
        events.into_iter().zip([DeliveryStatus::Cancelled, DeliveryStatus::Delivered])
    {
        server.resend(id).await;
        assert_eq!(server.ended(event, "erp").await.delivery.status, expected);
    }
    assert_eq!(erp.received().iter().map(Received::json).collect::<Vec<_>>(), [json!("Ada")]);
}

async fn stored_events_are_replayed_through_todays_routes(host: Host) {
    let (books, backfill) = (Receiver::start().await, Receiver::start().await);
    let setup = Setup::default()
        .receiver("books", &books, json!({}))
        .route(json!({ "source": "payments", "to": ["books"] }));
    let server = Server::with(host, &setup).await;
    let payments = accept_all(&server.sender("payments").await.events("evt", "invoice.paid", 20)).await;
    let unrouted = server.sender("code").await.event("push-1", "push").accept().await;
    assert!(server.event(unrouted).await.event.unrouted);
    assert!(!server.call(ReplayEvent { id: unrouted, to: None, raw: false }).await.changed);

    server.apply(&setup.receiver("backfill", &backfill, json!({})).everything_to(&["backfill"])).await;
    assert!(server.call(ReplayEvent { id: unrouted, to: None, raw: false }).await.changed);
    assert!(server.ended(unrouted, "backfill").await.delivery.replay);
    assert!(!server.event(unrouted).await.event.unrouted);

    // No payment is booked twice, however often it is replayed.
    let filter = EventFilter { source: Some(name("payments")), ..Default::default() };
    for changed in [20, 0] {
        let job = server.run_job(Task::Replay { filter: filter.clone(), to: None, raw: false }).await;
        assert_eq!((job.seen, job.changed), (20, changed));
    }
    server.idle().await;
    assert_eq!((books.count(), backfill.count()), (20, 21));

    server.call(ReplayEvent { id: payments[0], to: Some(name("books")), raw: false }).await;
    let requests = books.wait_for(21).await;
    assert_eq!(requests[20].id(), "evt-0");
    assert!(requests[..20].iter().all(|earlier| earlier.key() != requests[20].key()));
    assert_eq!(
        server.run_job(Task::Replay { filter, to: Some(name("books")), raw: false }).await.changed,
        20
    );
    books.wait_for(41).await;
}

async fn a_replay_to_one_destination_keeps_to_its_routes_unless_it_is_raw(host: Host) {
    let partner = Receiver::start().await;
    let route =
        json!({ "source": "shop", "when": "body.id == 1", "template": "[{{ body.id }}]", "to": ["partner"] });
    let server =
        Server::with(host, &Setup::default().receiver("partner", &partner, json!({})).route(route)).await;
    let (shop, payments) = (server.sender("shop").await, server.sender("payments").await);
    let webhooks =
        [order_update(&shop, 1, 0), order_update(&shop, 2, 0), payments.event("evt", "invoice.paid")];
    let events = accept_all(&webhooks).await;
    server.call(EraseEvent { id: payments.event("erased", "invoice.paid").accept().await }).await;
    let to = || Some(name("partner"));
    let replay_all = |to, raw| Task::Replay { filter: EventFilter::default(), to, raw };

    for (&id, is_routed) in events.iter().zip([true, false, false]) {
        assert_eq!(server.call(ReplayEvent { id, to: to(), raw: false }).await.changed, is_routed);
    }
    assert_eq!(server.run_job(replay_all(to(), false)).await.changed, 1);
    server.idle().await;
    assert_eq!(Vec::from_iter(partner.received().into_iter().map(|request| request.body)), ["[1]"; 3]);

    server.refuses(ReplayEvent { id: events[0], to: None, raw: true }, ErrorCode::BadRequest).await;
    server
        .refuses(StartJob { task: replay_all(None, true), expected: None, id: None }, ErrorCode::BadRequest)
        .await;
    assert_eq!(
        server
            .client
            .count_task(&Task::Replay {
                filter: EventFilter::default(),
                to: Some(name("partner")),
                raw: true
            })
            .await
            .unwrap(),
        3
    );
    assert_eq!(server.run_job(replay_all(to(), true)).await.changed, 3);
    let requests = partner.wait_for(6).await;
    assert!(webhooks.iter().all(|webhook| requests.iter().any(|request| request.body == webhook.body)));
}

async fn a_template_sends_a_secret_that_no_call_shows(host: Host) {
    let erp = Receiver::start().await;
    erp.script(|request| Reply::ok().body(request.body.clone()));
    let route = json!({ "source": "code", "template": "[{{ secrets.pager }}]", "to": ["erp"] });
    let setup = Setup::default().receiver("erp", &erp, json!({})).route(route);
    let holding = |secret| setup.clone().with(json!({ "secrets": { "pager": secret } }));
    let server = Server::with(host, &holding("the-first-key")).await;
    server.pause("erp").await;
    let event = server.sender("code").await.event("push", "push").accept().await;

    let plan = server.call(PlanConfig { config: holding("the-second-key").config() }).await;
    assert_eq!(plan.changes[0].details, ["pager: changed"]);
    server.apply(&holding("the-second-key")).await;
    server.apply(&holding("<stored>")).await;
    server.resume("erp").await;
    let detail = server.ended(event, "erp").await;
    assert_eq!(erp.received()[0].body, r#"["the-second-key"]"#);
    assert_eq!(detail.body.as_deref(), Some(r#"["<stored>"]"#));
    let shown = json!([detail, plan, server.call(GetConfig {}).await, server.overview().await]);
    assert!(!shown.to_string().contains("-key"), "{shown}");
}
