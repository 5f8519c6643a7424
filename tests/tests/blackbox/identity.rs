//! Ids, types and keys of the user's choosing, and the headers that describe an event.

use serde_json::{Value, json};
use switchboard_shared::{
    api::*,
    model::{DeliveryStatus, RefusalReason, Task},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    another_event_under_a_used_id_is_held_for_a_person,
    ids_and_types_are_expressions,
    a_key_that_fails_fails_at_ordered_destinations,
    a_type_also_fits_without_its_action,
    descriptive_headers_are_passed_on_and_credentials_are_not,
    what_would_never_work_is_refused,
);

fn hmac(mut fields: Value) -> Value {
    (fields["scheme"], fields["header"]) = ("hmac".into(), "x-signature".into());
    fields
}

async fn another_event_under_a_used_id_is_held_for_a_person(host: Host) {
    let (erp, pager) = (Receiver::start().await, Receiver::start().await);
    let setup =
        Setup::erp(&erp, json!({})).source("tool", hmac(json!({ "id": "body.id" }))).alerts_to(&pager);
    let server = Server::with(host, &setup).await;
    let tool = server.sender("tool").await;
    let saying = |event: &str| tool.event("", "").body(json!({ "id": 55, "event": event }).to_string());

    let first = saying("created").accept().await;
    let second = saying("updated").accept().await;
    let held = server.ended(second, "erp").await.delivery;
    assert_eq!((held.status, held.tries), (DeliveryStatus::Failed, 0));
    assert_mentions(&held.note.unwrap(), &[&first.to_string(), "same id"]);
    assert_mentions(&alert_text(&pager, "source.reused_id").await, &["tool", &second.to_string()]);

    server.resend(held.id).await;
    assert_eq!(erp.wait_for(2).await[1].body, saying("updated").body);
    server.idle().await;

    // An erased event still tells its repeats from another event of the same size.
    server.call(EraseEvent { id: first }).await;
    for (event, stored) in [("created", first), ("updated", second)] {
        let answer = saying(event).send().await;
        assert_eq!((answer.is_repeat(), answer.event()), (true, stored));
    }
    saying("deleted").accept().await;

    // A sender with an id of its own may change a body when it sends it again.
    let payment = server.sender("payments").await.event("evt_1", "invoice.paid");
    payment.accept().await;
    assert!(payment.with(json!({ "pending_webhooks": 2 })).send().await.is_repeat());
    assert_eq!((server.source("tool").await.repeats, server.source("payments").await.repeats), (2, 1));
}

async fn ids_and_types_are_expressions(host: Host) {
    let computed = hmac(
        json!({ "id": "type ~ '/' ~ body.id ~ body.updated_at", "type": "body.kind | lower ~ body.n * 1" }),
    );
    let paths = hmac(json!({ "id": "body.data.0.order-id", "type": "headers.X-Event-Type" }));
    let setup = Setup::default().source("computed", computed).source("paths", paths);
    let server = Server::with(host, &setup).await;
    let (computed, paths) =
        (server.sender("computed").await.event("", ""), server.sender("paths").await.event("", ""));
    let fields = json!({ "id": 820982911946154508_u64, "updated_at": "-9", "kind": "Order", "n": 1 });
    for (webhook, id, event_type) in [
        (computed.clone().with(fields.clone()), "order1/820982911946154508-9", "order1"),
        (paths.with(json!({ "data": [{ "order-id": 7 }] })).header("x-event-type", "paid"), "7", "paid"),
    ] {
        let event = server.event(webhook.accept().await).await.event;
        assert_eq!((&*event.sender_id, &*event.event_type), (id, event_type));
    }

    computed.clone().with(json!({ "kind": "Order", "n": 1 })).send().await.refused(400);
    computed.with(fields).with(json!({ "n": "one" })).send().await.refused(400);
    let refusals = server.refusals("computed").await;
    let no_type = refusals.iter().find(|refusal| refusal.reason == RefusalReason::NoType).unwrap();
    assert!(refusals.len() == 2 && refusals.iter().all(|refusal| refusal.kept));
    assert_mentions(&no_type.diagnosis, &["no number", "body.n"]);
    server.apply(&setup.source("computed", hmac(json!({ "id": "body.n" })))).await;
    assert_eq!(server.run_job(Task::Recheck { source: None }).await.changed, 2);
}

async fn a_key_that_fails_fails_at_ordered_destinations(host: Host) {
    let keyed = |key| {
        let setup = Setup::default().source("shop", json!({ "scheme": "shopify", "key": key }));
        setup
            .simulated("ordered", json!({ "ordered": true }))
            .simulated("any", json!({}))
            .everything_to(&["ordered", "any"])
    };
    let server = Server::with(host, &keyed("body.id | int")).await;
    let event = server.sender("shop").await.event("A-7", "orders/paid").accept().await;
    assert_eq!(statuses(&server.ended(event, "any").await), [200]);
    let failed = server.ended(event, "ordered").await.delivery;
    assert_eq!((failed.status, failed.tries), (DeliveryStatus::Failed, 0));
    assert_mentions(&failed.note.unwrap(), &["key of source shop", "body.id | int"]);

    // With several hubs a key cannot be changed, and a resend goes without one.
    if host.hubs() == 1 {
        assert!(!server.resend(failed.id).await.changed);
        server.apply(&keyed("body.id")).await;
    }
    server.resend(failed.id).await;
    assert_eq!(statuses(&server.ended(event, "ordered").await), [200]);
    assert_eq!(server.event(event).await.event.key.as_deref(), (host.hubs() == 1).then_some("A-7"));
}

async fn a_type_also_fits_without_its_action(host: Host) {
    let routes =
        [("code", "pull_request"), ("shop", "Product"), ("shop", "Product.delete"), ("forms", "user")];
    let setup = routes.into_iter().fold(Setup::default(), |setup, (source, pattern)| {
        let name = pattern.replace('.', "-");
        setup.simulated(&name, json!({})).route(json!({ "source": source, "types": [pattern], "to": [name] }))
    });
    let server = Server::with(host, &setup).await;
    let (code, shop) = (server.sender("code").await, server.sender("shop").await);
    let product = |action: &str| {
        let webhook = shop.event(action, "");
        let (_, signature) = webhook.signature(0);
        let webhook = webhook.header("shopify-hmac-sha256", signature).header("shopify-webhook-id", action);
        webhook.header("shopify-topic", "Product").header("shopify-action", action)
    };
    for (webhook, expected) in [
        (code.event("1", "pull_request").with(json!({ "action": "opened" })), &["pull_request"][..]),
        (code.event("2", "pull_request_review").with(json!({ "action": "submitted" })), &[]),
        (product("create"), &["Product"]),
        (product("delete"), &["Product", "Product-delete"]),
        (server.sender("forms").await.event("3", "user.created"), &[]),
    ] {
        assert_eq!(server.routed_to(webhook.accept().await).await, expected, "{}", webhook.id);
    }
}

async fn descriptive_headers_are_passed_on_and_credentials_are_not(host: Host) {
    let erp = Receiver::start().await;
    let server = Server::with(host, &Setup::erp(&erp, json!({})).source("tool", hmac(json!({})))).await;
    let passed = ["linear-event", "x-wc-webhook-topic", "traceparent", "x-author"];
    let kept_back =
        ["x-auth-token", "x-functions-key", "x-forwarded-for", "svix-id", "webhook-id", "switchboard-try"];
    let webhook = server.sender("tool").await.event("1", "");
    passed
        .iter()
        .chain(&kept_back)
        .fold(webhook, |webhook, name| webhook.header(name, "theirs"))
        .accept()
        .await;

    let request = erp.wait_for(1).await.remove(0);
    let has_theirs = |name: &&str| {
        request.headers.get_all(*name).iter().any(|value| value.to_str().unwrap().contains("theirs"))
    };
    assert!(passed.iter().all(has_theirs) && !kept_back.iter().any(has_theirs), "{:?}", request.headers);
    assert!(!request.headers.contains_key("x-signature"));
}

async fn what_would_never_work_is_refused(host: Host) {
    let base = Setup::default().simulated("crm", json!({}));
    let server = Server::with(host, &base).await;
    let stripe = |secret| base.clone().source("payments", json!({ "scheme": "stripe", "secret": secret }));
    let url = |url| base.clone().destination("erp", json!({ "url": url }));
    let route = |key: &str, value| base.clone().route(json!({ "source": "shop", key: value, "to": ["crm"] }));
    let header = json!({ "url": "https://erp.example.com", "headers": { "X-Id": "{{ body.id }}" } });
    for (setup, fix) in [
        (stripe("sk_test_hush"), "signing secret"),
        (stripe("\"whsec_hush\""), "quotes"),
        (stripe("whsec_\u{200b}hush"), "invisible"),
        (url("https://erp.example.com/\u{feff}hush"), "invisible"),
        (url("'https://erp.example.com/hush'"), "quotes"),
        (url("https://erp.example.com/hush/{{ body.id }}"), "template"),
        (base.clone().destination("erp", header), "template"),
        (route("types", json!(["ORDERS_PAID"])), "orders/paid"),
        (route("types", json!(["orders/paid, orders/create"])), r#"["orders/paid", "orders/create"]"#),
        (route("types", json!(["!orders/updated"])), "when ="),
        (route("types", json!(["orders/paid\u{200b}"])), "invisible"),
        (route("when", json!("body.order-id == '7'")), r#"body["order-id"]"#),
        (route("when", json!("headers.authorization == 'a'")), "withheld"),
        (route("when", json!("query.token == 'a'")), "withheld"),
        (
            base.clone().source("shop", json!({ "scheme": "shopify", "key": "body.order-id" })),
            r#"body["order-id"]"#,
        ),
    ] {
        let refusal = server.refuses(PlanConfig { config: setup.config() }, ErrorCode::InvalidConfig).await;
        assert!(refusal.message.contains(fix) && !refusal.message.contains("hush"), "{fix}: {refusal}");
    }

    server.apply(&stripe("\u{feff}whsec_hush\u{200b}\n")).await;
    server.sender("payments").await.event("evt_1", "invoice.paid").signed_with("whsec_hush").accept().await;
}
