//! Checking a sender, and storing its event once.

use futures_util::future::join_all;
use http::Method;
use serde_json::json;
use switchboard_shared::{
    api::GetRefusal,
    model::{RefusalReason, Wait},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    each_scheme_is_checked_and_refusals_are_listed,
    signed_times_pass_within_five_minutes,
    an_event_is_stored_once,
    a_verified_request_without_an_id_is_refused,
    the_answer_does_not_wait_for_a_destination,
);

async fn each_scheme_is_checked_and_refusals_are_listed(host: Host) {
    let server = Server::start(host).await;
    for source in FOUR_SOURCES {
        let webhook = server.sender(source).await.event("first", "thing.happened");
        let (header, right_signature) = webhook.signature(unix_seconds());
        let signed = webhook.headers();
        let mut altered = webhook.clone().with(json!({ "amount": 1_000_000 }));
        for (name, value) in &signed {
            altered = altered.header(name.as_str(), value);
        }

        let mut answers = Vec::new();
        for refused in [webhook.clone().without(header), webhook.clone().forged(), altered] {
            answers.push(refused.send().await.refused(401));
        }
        assert!(answers.iter().all(|answer| *answer == answers[0]), "the answers tell why: {answers:?}");
        assert_eq!(server.events_from(source).await, []);

        let refusals = server.refusals(source).await;
        let count = |reason| refusals.iter().filter(|refusal| refusal.reason == reason).count();
        assert_eq!((count(RefusalReason::MissingSignature), count(RefusalReason::WrongSignature)), (1, 2));
        let mut shown = format!("{answers:?}{}", server.log());
        for refusal in &refusals {
            let detail = server.call(GetRefusal { id: refusal.id }).await;
            assert_mentions(&detail.body, &["thing.happened"]);
            assert!(detail.headers.contains(&("content-type".into(), "application/json".into())));
            shown += &format!("{detail:?}");
        }
        let digest = &right_signature[right_signature.len() - 40..];
        assert!(!shown.contains(digest), "the right signature is revealed: {shown}");

        // None of the refused requests claimed the id.
        let event = server.event(webhook.accept().await).await.event;
        assert_eq!(
            (&*event.source, &*event.sender_id, &*event.event_type),
            (source, "first", "thing.happened")
        );
        let status = server.source(source).await;
        assert_eq!((status.received, status.refused), (1, 3));
    }

    Answer::to(server.request(Method::POST, "/hooks/nobody").body("{}")).await.unwrap().refused(404);
    Answer::to(server.request(Method::POST, "/hooks/switchboard").body("{}")).await.unwrap().refused(404);
    Answer::to(server.request(Method::GET, "/hooks/shop")).await.unwrap().refused(405);
}

/// The exact edges, 300 and 301 seconds, are tested in shared/tests/properties.rs.
async fn signed_times_pass_within_five_minutes(host: Host) {
    let server = Server::start(host).await;
    for source in ["payments", "forms"] {
        let sender = server.sender(source).await;
        for age in [270, -299] {
            sender.event(&format!("fresh{age}"), "paid").aged(age).accept().await;
        }
        let wrong = sender.event("stale", "paid").forged().send().await.refused(401);
        for age in [302, -330, 86_400] {
            assert_eq!(sender.event("stale", "paid").aged(age).send().await.refused(401), wrong);
        }
        let refusals = server.refusals(source).await;
        assert_eq!(
            refusals.iter().filter(|refusal| refusal.reason == RefusalReason::OldSignature).count(),
            3
        );
        assert_eq!(server.events_from(source).await.len(), 2);
    }
}

async fn an_event_is_stored_once(host: Host) {
    let (mut server, erp) = with_erp(host, json!({})).await;
    let mut stored = Vec::new();
    for source in FOUR_SOURCES {
        // Every source uses the same id, since ids belong to their source.
        let webhook = server.sender(source).await.event("twin", "orders/paid");
        let answers = join_all((0..12).map(|_| webhook.send())).await;
        assert_eq!(answers.iter().filter(|answer| !answer.is_repeat()).count(), 1);
        let id = answers[0].event();
        assert!(answers.iter().all(|answer| answer.event() == id));
        stored.push((webhook, id));
    }
    server.idle().await;

    server.restart().await;
    for (webhook, id) in &stored {
        let before = server.event(*id).await;
        let answer = webhook.clone().with(json!({ "changed": true })).send().await;
        assert_eq!((answer.event(), answer.is_repeat()), (*id, true));
        assert_eq!(server.event(*id).await, before);
        assert_eq!(server.body(*id).await, webhook.body);
        // Knowing a stored id is no way around the signature.
        webhook.clone().forged().send().await.refused(401);
    }
    assert_eq!(server.overview().await.deliveries.total(), 4);
    assert_eq!(erp.count(), 4);

    // Two events may have equal bodies.
    let code = server.sender("code").await;
    for id in ["one", "One", "one "].map(|id| format!("{id}.")) {
        code.event(&id, "push").body("{}").accept().await;
    }
}

async fn a_verified_request_without_an_id_is_refused(host: Host) {
    let server = Server::start(host).await;
    let event = async |source| server.sender(source).await.event("unused", "ping");
    let cases = [
        ("shop", event("shop").await.without("x-shopify-webhook-id")),
        ("code", event("code").await.without("x-github-delivery")),
        ("code", event("code").await.header("x-github-delivery", "")),
        ("payments", event("payments").await.body(r#"{"type":"ping"}"#)),
        ("payments", event("payments").await.body("not JSON")),
        ("payments", event("payments").await.body("")),
    ];
    for (source, webhook) in &cases {
        assert_mentions(&webhook.send().await.refused(400).message, &["id"]);
        assert_eq!(server.events_from(source).await, []);
    }
    for (source, count) in [("shop", 1), ("code", 2), ("payments", 3)] {
        let reasons: Vec<_> = server.refusals(source).await.iter().map(|refusal| refusal.reason).collect();
        assert_eq!(reasons, vec![RefusalReason::NoId; count]);
    }
}

async fn the_answer_does_not_wait_for_a_destination(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    erp.answer(Reply::held());
    let code = server.sender("code").await;
    let first = code.event("first", "push").accept().await;
    erp.wait_for(1).await;
    accept_all(&code.events("more", "push", 50)).await;

    let delivery = server.delivery(server.delivery_id(first, "erp").await).await.delivery;
    assert!(matches!(delivery.wait, Some(Wait::InFlight { .. })), "{delivery:?}");
    erp.release();
    assert_eq!(server.drained("erp").await.deliveries.delivered, 51);
}
