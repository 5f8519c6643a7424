//! The ways in which Cloudflare fails: one object at a time, while the others run on.

use std::{cell::Cell, collections::BTreeSet};

use futures_util::{StreamExt, stream};
use serde_json::json;
use switchboard_shared::model::Outcome;
use switchboard_tests::{CallFault::*, *};

use crate::support::*;

on_edge_hosts!(
    a_courier_that_dies_in_mid_batch_loses_nothing,
    hubs_that_are_reset_under_load_lose_nothing,
    a_retryable_error_is_tried_again_and_stored_once,
    a_full_object_refuses_and_carries_on_by_itself,
    a_hub_that_cannot_open_leaves_an_alarm_set,
);

#[track_caller]
fn assert_asks_for_a_retry(answer: &Answer) {
    answer.refused(503);
    assert!(answer.headers.contains_key("retry-after"), "{answer:?}");
}

async fn a_courier_that_dies_in_mid_batch_loses_nothing(host: Host) {
    let (server, erp) = with_erp(host, json!({ "concurrency": 96, "timeout": "15s" })).await;
    let is_held = |id: &str| id.ends_with(['1', '3', '5', '7', '9']);
    erp.script(move |request| match is_held(&request.id()) && request.header("switchboard-try") == "1" {
        true => Reply::held(),
        false => Reply::ok(),
    });
    // Released together, they share batches, of which half is answered and half hangs.
    server.pause("erp").await;
    let pushes = server.sender("code").await.events("push", "push", 24);
    let events = accept_all(&pushes).await;
    server.resume("erp").await;
    erp.wait_for(24).await;
    until("half is delivered", async || server.destination("erp").await.deliveries.delivered >= 12).await;
    server.platform().reset_couriers().await;

    assert_eq!(server.drained("erp").await.deliveries.delivered, 24);
    for (push, event) in pushes.iter().zip(events) {
        let tries = outcomes(&server.ended(event, "erp").await);
        let interrupted = is_held(&push.id).then_some(Outcome::Interrupted);
        assert_eq!(tries, Vec::from_iter(interrupted.into_iter().chain([Outcome::Delivered])), "{}", push.id);
    }
    let keys: BTreeSet<_> = erp.received().iter().map(|request| request.key().to_owned()).collect();
    assert_eq!((keys.len(), erp.count()), (24, 36));
}

#[test]
fn a_courier_that_dies_while_tries_take_turns_loses_nothing() {
    run(async {
        let (server, erp) = with_erp(Host::EDGE, json!({ "concurrency": 256, "timeout": "3s" })).await;
        let before = make_tries_take_turns(&server).await;
        erp.answer(Reply::ok().after(ms(30)));
        queue_up(&server, "last", 1000).await;
        erp.wait_for(before + 1).await;
        server.platform().reset_couriers().await;

        let (status, sent) = (server.drained("erp").await, before + 1000);
        let arrived: BTreeSet<_> =
            erp.received().iter().map(|one| (one.id(), one.key().to_owned())).collect();
        assert_eq!([status.deliveries.delivered as usize, arrived.len()], [sent; 2]);
    });
}

async fn hubs_that_are_reset_under_load_lose_nothing(host: Host) {
    let (server, erp) = with_erp(host, json!({ "concurrency": 96, "timeout": "2s" })).await;
    let (pushes, answered) = (server.sender("code").await.events("push", "push", 400), Cell::new(0));
    let send = async |push: &Webhook| {
        until("it is stored", async || {
            let answer = push.send().await;
            if answer.status != 200 {
                assert_asks_for_a_retry(&answer);
            }
            answer.status == 200
        })
        .await;
        if answered.replace(answered.get() + 1) % 100 == 50 {
            server.platform().reset_hubs().await;
        }
    };
    stream::iter(&pushes).for_each_concurrent(16, send).await;

    assert_eq!(server.drained("erp").await.deliveries.delivered, 400);
    let arrived: BTreeSet<_> = erp.received().iter().map(|one| (one.id(), one.key().to_owned())).collect();
    assert_eq!((server.events_from("code").await.len(), arrived.len()), (400, 400));
}

async fn a_retryable_error_is_tried_again_and_stored_once(host: Host) {
    let erp = Receiver::start().await;
    // Its sender gives no id, so only the Worker can tell its own second call from a second event.
    let plain = json!({ "scheme": "hmac", "header": "x-signature", "secret": SECRET_A });
    let server = Server::with(host, &Setup::erp(&erp, json!({})).source("plain", plain)).await;

    for (source, faults) in
        [("code", [Retryable, AnswerLost]), ("plain", [AnswerLost, AnswerLost]), ("payments", [Reset, Reset])]
    {
        let sender = server.sender(source).await;
        // With several hubs, the first webhook teaches the Worker where each belongs.
        accept_all(&sender.events("first", "push", 8)).await;
        let before = server.platform().fail_webhook_calls(&faults).await.webhook_calls;
        let event = sender.event("bumpy", "push").send().await.event();
        assert_eq!(server.platform().seen().await.webhook_calls - before, 3);
        assert_eq!(outcomes(&server.ended(event, "erp").await), [Outcome::Delivered]);
        assert_eq!(server.events_from(source).await.len(), 9);
    }
}

async fn assert_503_after(cases: &[&[CallFault]]) {
    let server = Server::start(Host::EDGE).await;
    let push = server.sender("code").await.event("push", "push");
    for faults in cases {
        let before = server.platform().fail_webhook_calls(faults).await.webhook_calls;
        assert_asks_for_a_retry(&push.send().await);
        assert_eq!(server.platform().seen().await.webhook_calls - before, faults.len() as u64);
    }
    push.accept().await;
}

#[test]
fn any_other_error_gives_503_and_no_second_call() {
    run(assert_503_after(&[&[Overloaded], &[Fatal], &[Retryable, Overloaded], &[Retryable; 4]]));
}

#[test]
fn the_worker_does_not_retry_once_the_runtime_has() {
    run(assert_503_after(&[&[RetryableAfterTenSeconds]]));
}

#[test]
fn a_hub_of_another_version_gives_503() {
    run(assert_503_after(&[&[OlderHub], &[NewerHub]]));
}

/// Cloudflare replaces an isolate that ends itself. workerd exits, and the test starts it again.
#[test]
fn an_isolate_that_was_stopped_at_the_cpu_limit_ends_itself() {
    run(async {
        let (mut server, erp) = with_erp(Host::EDGE, json!({ "timeout": "1s" })).await;
        let code = server.sender("code").await;
        for kind in ["worker", "hub", "courier"] {
            server.idle().await;
            server.platform().kill_at_cpu_limit(kind).await;
            let (push, mut failures, logged) = (code.event(kind, "push"), 0, server.log().len());
            until("the isolate has ended", async || {
                failures += push.try_send().await.map_or(0, |answer| u32::from(answer.status == 500));
                assert!(failures <= 1, "the isolate goes on failing after a kill of the {kind}");
                server.process.exit_status().is_some()
            })
            .await;
            assert_mentions(&server.log()[logged..], &["probably at the CPU limit"]);
            server.restart().await;
            push.send().await.event();
            until("it has arrived", async || erp.received().iter().any(|one| one.id() == kind)).await;
        }
    });
}

async fn a_full_object_refuses_and_carries_on_by_itself(host: Host) {
    let (server, erp) = with_erp(host, json!({ "retry": vec!["200ms"; 100], "timeout": "2s" })).await;
    erp.answer(Reply::status(503));
    let code = server.sender("code").await;
    code.event("stored", "push").accept().await;
    erp.wait_for(1).await;

    server.platform().fail_sql(Some("^(INSERT|UPDATE)")).await;
    assert_asks_for_a_retry(&code.event("refused", "push").send().await);
    until("the alarm has met the fault", async || server.log().matches("storage failed").count() >= 3).await;
    erp.answer(Reply::ok());
    server.platform().fail_sql(None).await;
    // No request reaches a hub from here on.
    until("it has arrived", async || !erp.accepted().is_empty()).await;
    assert_eq!(erp.accepted()[0].id(), "stored");
}

async fn a_hub_that_cannot_open_leaves_an_alarm_set(host: Host) {
    let (server, erp) = with_erp(host, json!({ "retry": vec!["2s"; 100] })).await;
    erp.answer(Reply::status(503));
    server.sender("code").await.event("push", "push").accept().await;
    until("it has been tried", async || server.destination("erp").await.tries >= 1).await;

    server.platform().fail_sql(Some(".")).await;
    server.platform().reset_hubs().await;
    let before = server.platform().seen().await.alarms.len();
    let left_set = eventually("an alarm has failed", async || {
        server.platform().seen().await.alarms.get(before).copied()
    });
    assert!(left_set.await.is_some());
    assert_mentions(&server.log(), &["the hub cannot open"]);
}
