//! Bodies are bytes: stored and forwarded exactly.

use bytes::Bytes;
use serde_json::json;
use switchboard_shared::{limits::BODY_BYTES, model::RefusalReason};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(any_body_arrives_byte_for_byte, bodies_up_to_the_limit_pass, routes_read_bodies_exactly);

async fn any_body_arrives_byte_for_byte(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    let (json, form) = ("application/json; charset=utf-8", "application/x-www-form-urlencoded");
    let cases: [(&str, &str, &[u8], &str); 9] = [
        ("code", json, "{\"title\":\"Crème brûlée 🍮 日本\"}".as_bytes(), "sent"),
        ("forms", json, b"\xEF\xBB\xBF{\"type\":\"after.the.mark\"}", "after.the.mark"),
        ("payments", json, b"\xEF\xBB\xBF{\"id\":\"evt_1\",\r\n\"type\":\"marked\"}\r\n", "marked"),
        ("forms", "application/octet-stream", b"\xFF\xFE\x00caf\xE9\x00\x80", "event"),
        ("forms", "text/plain", b"", "event"),
        (
            "shop",
            json,
            br#"{"id":820982911946154508,"url":"https:\/\/a.example\/?a\u0026b","n":1.10}"#,
            "sent",
        ),
        ("shop", "application/xml", b"<?xml version=\"1.0\"?>\n<order><id>7</id></order>\n", "sent"),
        ("code", form, b"payload=%7B%22action%22%3A%22closed%22%2C%22t%22%3A%22a+b%22%7D", "sent.closed"),
        ("code", json, b"{\"cut\": [1, 2", "sent"),
    ];
    for (number, (source, content_type, body, event_type)) in cases.into_iter().enumerate() {
        let webhook = server.sender(source).await.event(&format!("case-{number}"), "sent");
        let id = webhook.body(body).header("content-type", content_type).accept().await;
        let event = server.event(id).await.event;
        assert_eq!((&*event.event_type, event.size), (event_type, body.len() as u64), "case {number}");
        assert_eq!(server.body(id).await, body);
        let request = erp.wait_for(number + 1).await.remove(number);
        assert_eq!((request.header("content-type"), &*request.body), (content_type, body));
    }
}

async fn bodies_up_to_the_limit_pass(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    let (code, secret) = (server.sender("code").await, server.signing_secret("erp").await);
    let commits = vec![json!({ "message": "Fix the build. ".repeat(30) }); 1100];
    let push = Bytes::from(json!({ "commits": commits }).to_string());
    assert!(push.len() > 500_000);

    // The middle one is just too large for one of Cloudflare's rows.
    for (number, body) in [push, noise(2 * MIB + 1, 1), noise(BODY_BYTES, 2)].into_iter().enumerate() {
        let id = code.event(&format!("push-{number}"), "push").body(body.clone()).accept().await;
        let request = erp.wait_for(number + 1).await.remove(number);
        assert!(request.body == body && request.is_signed_with(&secret), "{} bytes changed", body.len());
        assert!(server.body(id).await == body);
    }

    let oversize = code.event("oversize", "push");
    let error = oversize.clone().body(noise(BODY_BYTES + 1, 3)).send().await.refused(413);
    assert_mentions(&error.message, &["25 MiB"]);
    assert_eq!(server.refusals("code").await[0].reason, RefusalReason::TooLarge);
    oversize.accept().await;
}

async fn routes_read_bodies_exactly(host: Host) {
    let erp = Receiver::start().await;
    let setup = Setup::default()
        .receiver("erp", &erp, json!({}))
        .route(json!({
            "source": "shop", "to": ["erp"],
            "when": "body.id == 820982911946154508",
            "template": r#"{"id":{{ body.id }},"text":{{ "Order " ~ body.id }}}"#,
        }))
        .route(json!({
            "source": "code", "to": ["erp"],
            "when": "body.zen == 'a b+c'", "template": r#"{"zen":{{ body.zen }}}"#,
        }));
    let server = Server::with(host, &setup).await;

    // As floats, the two numbers are equal.
    let shop = server.sender("shop").await;
    let near = shop.event("near", "orders/paid").body(r#"{"id":820982911946154509}"#).accept().await;
    let exact = shop.event("exact", "orders/paid").body(r#"{"id":820982911946154508}"#).accept().await;
    assert!(server.event(near).await.event.unrouted);
    assert_eq!(server.event(exact).await.event.key.unwrap(), "820982911946154508");
    assert_eq!(
        erp.wait_for(1).await[0].body,
        r#"{"id":820982911946154508,"text":"Order 820982911946154508"}"#
    );

    let form =
        server.sender("code").await.event("form", "ping").body("payload=%7B%22zen%22%3A%22a+b%2Bc%22%7D");
    form.header("content-type", "application/x-www-form-urlencoded").accept().await;
    let request = erp.wait_for(2).await.remove(1);
    assert_eq!(
        (request.header("content-type"), request.json()),
        ("application/json", json!({ "zen": "a b+c" }))
    );
}
