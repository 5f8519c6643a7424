//! What each kind of sender really sends: where its id and type are, and the forms of its signature.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use switchboard_shared::api::{ErrorCode, PlanConfig};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(ids_and_types_are_read_as_each_tool_writes_them, the_hmac_scheme_is_configurable);

async fn assert_stored_as(server: &Server, webhook: Webhook, sender_id: &str, event_type: &str) {
    let event = server.event(webhook.accept().await).await.event;
    assert_eq!((&*event.sender_id, &*event.event_type), (sender_id, event_type));
}

/// Sends the headers whose names start with `old` under names that start with `new`.
fn renamed(webhook: Webhook, old: &str, new: &str) -> Webhook {
    webhook.headers().iter().fold(webhook, |webhook, (name, value)| match name.as_str().strip_prefix(old) {
        Some(rest) => webhook.without(name.as_str()).header(&format!("{new}{rest}"), value),
        None => webhook,
    })
}

async fn ids_and_types_are_read_as_each_tool_writes_them(host: Host) {
    let server = Server::start(host).await;

    let shop = server.sender("shop").await;
    let newer = renamed(shop.event("w1", "orders/paid"), "x-shopify-", "shopify-");
    assert_stored_as(&server, newer, "w1", "orders/paid").await;
    // One action of a merchant has one event id under several topics.
    for topic in ["orders/create", "orders/paid"] {
        let webhook =
            shop.event("", topic).without("x-shopify-webhook-id").header("x-shopify-event-id", "e1");
        webhook.accept().await;
        assert!(webhook.send().await.is_repeat());
    }
    for id in ["w2", "w3"] {
        let subscription = shop.event(id, "orders/paid").header("x-shopify-event-id", "e2");
        assert_stored_as(&server, subscription, id, "orders/paid").await;
    }

    let code = server.sender("code").await;
    let opened = code.event("g1", "issues").with(json!({ "action": "opened" }));
    assert_stored_as(&server, opened, "g1", "issues.opened").await;
    assert_stored_as(&server, code.event("g2", "ping").body(r#"{"zen":"Hi"}"#), "g2", "ping").await;

    let payments = server.sender("payments").await;
    let nested = r#"{"data":{"object":{"id":"ch_1","type":"card"}},"id":"evt_1","type":"charge.failed"}"#;
    assert_stored_as(&server, payments.event("", "").body(nested), "evt_1", "charge.failed").await;
    let rotating = payments.event("evt_2", "invoice.paid");
    let (header, signature) = rotating.signature(unix_seconds());
    let several = format!("v1={zeros},{signature},v0={zeros}", zeros = "0".repeat(64));
    assert_stored_as(&server, rotating.header(header, several), "evt_2", "invoice.paid").await;

    let forms = server.sender("forms").await;
    assert_stored_as(&server, renamed(forms.event("m1", "a.b"), "webhook-", "svix-"), "m1", "a.b").await;
    for (id, body, event_type) in [
        ("m2", r#"{"event":"responseCreated","webhookId":"w"}"#, "responseCreated"),
        ("m3", r#"{"event_type":"form_response"}"#, "form_response"),
        ("m4", r#"{"event":"second","type":"first"}"#, "first"),
        ("m5", "[1,2]", "event"),
    ] {
        assert_stored_as(&server, forms.event(id, "").body(body), id, event_type).await;
    }
}

async fn the_hmac_scheme_is_configurable(host: Host) {
    let tickets = json!({
        "scheme": "hmac", "header": "X-Desk-Signature", "prefix": "sha256 ", "encoding": "base64",
        "id": "headers.x-desk-id", "type": "body.event.kind",
    });
    let setup = Setup::default()
        .source("tickets", tickets)
        .source("billing", json!({ "scheme": "hmac", "header": "X-Signature", "id": "body.id" }))
        .source("sensor", json!({ "scheme": "hmac", "header": "X-Signature" }));
    let server = Server::start(host).await;
    let warnings = server.call(PlanConfig { config: setup.config() }).await.warnings;
    let about = |source: &str| warnings.iter().find(|warning| warning.path.contains(&source.to_owned()));
    assert_mentions(&about("sensor").unwrap().message, &["new event"]);
    assert_eq!(about("tickets"), None);
    server.apply(&setup).await;

    let ticket = server.sender("tickets").await.event("", "").body(r#"{"event":{"kind":"closed"}}"#);
    let (digest, ticket) = (STANDARD.encode(ticket.digest()), ticket.header("x-desk-id", "t-1"));
    ticket.clone().header("x-desk-signature", &digest).send().await.refused(401);
    let ticket = ticket.header("x-desk-signature", format!("sha256 {digest}"));
    assert_stored_as(&server, ticket.clone(), "t-1", "closed").await;
    let repeat = ticket.send().await;
    assert!(repeat.is_repeat());
    let stored = format!("{:?}", server.event(repeat.event()).await.headers);
    assert!(!stored.contains(&digest), "the signature is kept: {stored}");

    let invoice = server.sender("billing").await.event("", "").body(r#"{"id":820982911946154508}"#);
    assert_eq!(server.event(invoice.accept().await).await.event.sender_id, "820982911946154508");

    let reading = server.sender("sensor").await.event("same", "reading");
    assert_ne!(reading.accept().await, reading.accept().await);
    reading.forged().send().await.refused(401);

    let no_header = setup.source("sensor", json!({ "scheme": "hmac" })).config();
    let error = server.refuses(PlanConfig { config: no_header }, ErrorCode::InvalidConfig).await;
    assert_mentions(&error.message, &["sensor", "header"]);
}
