//! Protecting a destination: concurrency, rate, timeout and pause.

use std::time::Instant;

use serde_json::json;
use switchboard_shared::{
    api::{ErrorCode, PlanConfig},
    model::{Outcome, Pause, Wait},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    concurrency_is_reached_and_never_passed,
    the_smallest_limits_hold,
    a_rate_holds,
    a_slow_answer_is_awaited_and_never_doubled,
    a_pause_holds_deliveries_without_using_tries,
    hanging_destinations_do_not_delay_another,
);

async fn concurrency_is_reached_and_never_passed(host: Host) {
    let (server, erp) = with_erp(host, json!({ "concurrency": 20 })).await;
    erp.answer(Reply::held());
    accept_all(&server.sender("code").await.events("push", "push", 100)).await;
    erp.wait_for(20).await;

    let waits: Vec<_> = server.deliveries_to("erp").await.into_iter().map(|one| one.wait.unwrap()).collect();
    assert_eq!(waits.iter().filter(|wait| matches!(wait, Wait::InFlight { .. })).count(), 20);
    assert_eq!(waits.iter().filter(|wait| matches!(wait, Wait::Queued { .. })).count(), 80);
    let status = server.destination("erp").await;
    assert!(status.in_flight == 20 && status.oldest_waiting_at.is_some(), "{status:?}");

    erp.release();
    server.idle().await;
    assert_eq!((erp.count(), erp.most_at_once()), (100, 20));
}

/// Hubs share a destination's limits, so they refuse one that they could only keep by passing it.
async fn the_smallest_limits_hold(host: Host) {
    let (server, erp) = (Server::start(host).await, Receiver::answering(Reply::ok().after(ms(30))).await);
    if host.hubs() > 1 {
        let config = Setup::erp(&erp, json!({ "concurrency": 1, "rate": "1/s" })).config();
        let error = server.refuses(PlanConfig { config }, ErrorCode::InvalidConfig).await;
        assert_mentions(&error.message, &["concurrency", "4 hubs", "4/4s"]);
    }
    server.apply(&Setup::erp(&erp, json!({ "concurrency": host.hubs() }))).await;
    accept_all(&server.sender("code").await.events("push", "push", 20)).await;
    server.idle().await;
    assert!(erp.count() == 20 && erp.most_at_once() <= host.hubs().into());
}

async fn a_rate_holds(host: Host) {
    let (server, erp) = with_erp(host, json!({ "rate": "20/s" })).await;
    server.pause("erp").await;
    accept_all(&server.sender("code").await.events("push", "push", 70)).await;
    let resumed = Instant::now();
    server.resume("erp").await;
    for (number, request) in erp.wait_for(70).await.iter().enumerate() {
        assert!(request.at - resumed >= ms(number as u64 / 20 * 1000), "request {number} came too soon");
    }
    server.idle().await;
    assert_within_rate(&server, "erp", 20).await;

    server.apply(&Setup::erp(&erp, json!({ "rate": "4/h" }))).await;
    accept_all(&server.sender("code").await.events("later", "push", 20)).await;
    until("deliveries say that the rate holds them", async || {
        server.deliveries_to("erp").await.iter().filter(|one| one.wait == Some(Wait::Rate)).count() >= 16
    })
    .await;
    assert!(erp.count() <= 74);
}

async fn a_slow_answer_is_awaited_and_never_doubled(host: Host) {
    let slow = Reply::ok().after(ms(6000));
    let (lenient, strict) = (Receiver::answering(slow).await, Receiver::answering(Reply::held()).await);
    let setup = Setup::default()
        .receiver("lenient", &lenient, brisk(3))
        .destination("strict", json!({ "url": strict.url, "retry": [] }))
        .everything_to(&["lenient", "strict"]);
    let server = Server::with(host, &setup).await;
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    lenient.wait_for(1).await;
    server.resend(server.delivery_id(event, "lenient").await).await;

    let awaited = server.ended(event, "lenient").await;
    assert_eq!((statuses(&awaited), lenient.count()), (vec![200], 1));
    assert!(awaited.tries[0].took_ms >= 5990, "{awaited:?}");
    let timed_out = server.ended(event, "strict").await;
    assert_eq!(outcomes(&timed_out), [Outcome::Timeout]);
    assert!(timed_out.tries[0].took_ms >= 2990, "{timed_out:?}");
}

async fn a_pause_holds_deliveries_without_using_tries(host: Host) {
    let (mut server, erp) = with_erp(host, brisk(2)).await;
    assert!(server.pause("erp").await.changed);
    assert!(!server.pause("erp").await.changed);
    accept_all(&server.sender("code").await.events("push", "push", 12)).await;

    server.restart().await;
    assert_eq!(server.destination("erp").await.paused, Some(Pause::Operator));
    let held = server.deliveries_to("erp").await;
    assert_eq!((held.len(), erp.count()), (12, 0));
    assert!(held.iter().all(|one| (&one.wait, one.tries, one.tries_left) == (&Some(Wait::Paused), 0, 2)));

    assert!(server.resume("erp").await.changed);
    assert_eq!(server.drained("erp").await.deliveries.delivered, 12);
    assert_eq!(erp.count(), 12);
}

async fn hanging_destinations_do_not_delay_another(host: Host) {
    let (hanging, prompt) = (Receiver::answering(Reply::held()).await, Receiver::start().await);
    let names = ["a", "b", "c"];
    let setup = names
        .iter()
        .fold(Setup::erp(&prompt, json!({})), |setup, name| setup.receiver(name, &hanging, json!({})));
    let server = Server::with(host, &setup.everything_to(&names)).await;
    let code = server.sender("code").await;
    accept_all(&code.events("first", "push", 80)).await;
    hanging.wait_for(3 * 32).await;
    accept_all(&code.events("second", "push", 40)).await;

    // The fourth has everything before even one of the others' tries has ended.
    assert_eq!(server.drained("erp").await.deliveries.delivered, 120);
    for name in names {
        let status = server.destination(name).await;
        assert_eq!((status.in_flight, status.tries), (32, 0));
    }
}

#[test]
fn a_quick_destination_that_starts_to_hang_does_not_delay_another() {
    run(async {
        let (erp, prompt) = (Receiver::start().await, Receiver::start().await);
        let setup = Setup::erp(&erp, json!({ "concurrency": 128, "timeout": "120s" }))
            .receiver("other", &prompt, json!({}))
            .everything_to(&["other"]);
        let server = Server::with(Host::EDGE, &setup).await;
        let before = make_tries_take_turns(&server).await;

        erp.answer(Reply::held());
        accept_all(&server.sender("code").await.events("held", "push", 200)).await;
        erp.wait_for(before + 128).await;
        assert_eq!(server.drained("other").await.deliveries.delivered as usize, before + 200);
        let status = server.destination("erp").await;
        assert_eq!((status.in_flight, status.tries as usize), (128, before));
    });
}
