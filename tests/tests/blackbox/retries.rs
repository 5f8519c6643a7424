//! Trying again, giving up, and sending again.

use std::collections::HashSet;

use serde_json::json;
use switchboard_shared::{
    api::{CancelDelivery, ResendDelivery},
    model::{Delivery, DeliveryFilter, DeliveryStatus, Mark, Outcome, Wait},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    the_first_pause_passes_in_real_time,
    the_default_schedule_doubles_and_ends_after_six_tries,
    a_failed_delivery_waits_for_a_person,
    only_the_200s_succeed,
    retry_after_is_read_in_every_form_and_with_any_schedule,
    a_schedule_goes_on_after_a_restart,
    a_try_cut_short_does_not_count,
);

async fn the_first_pause_passes_in_real_time(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    let mut replies = [Reply::status(500).body("ledger locked").after(ms(300))].into_iter();
    erp.script(move |_| replies.next().unwrap_or_else(Reply::ok));
    let event = server.sender("payments").await.event("evt_1", "invoice.paid").accept().await;

    // Nothing calls the server meanwhile, so only its own timer can wake it.
    let requests = erp.wait_for(2).await;
    assert!(requests[1].at - requests[0].at >= ms(300 + 1600));
    assert_eq!(requests[0].key(), requests[1].key());
    assert_ne!(requests[0].header("webhook-timestamp"), requests[1].header("webhook-timestamp"));
    assert_eq!([requests[0].header("switchboard-try"), requests[1].header("switchboard-try")], ["1", "2"]);

    let detail = server.ended(event, "erp").await;
    let [first, second] = &detail.tries[..] else { panic!("{detail:?}") };
    assert_eq!(
        (first.outcome, first.status, &*first.answer),
        (Outcome::Rejected, Some(500), "ledger locked")
    );
    assert!(first.took_ms >= 300 && pause_after(first) >= ms(1600), "{first:?}");
    assert!(second.started_at >= first.next_at.unwrap());
    assert_eq!((second.outcome, second.next_at), (Outcome::Delivered, None));
    assert_eq!(detail.delivery.marks, [Mark::Failed, Mark::Delivered]);
}

/// Resending a waiting delivery brings its next try forward, so the test need not sit through the pauses.
/// The spread of the jitter is tested on a simulated clock.
async fn the_default_schedule_doubles_and_ends_after_six_tries(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    erp.answer(Reply::status(503));
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    let id = server.delivery_id(event, "erp").await;
    let mut checked = 0;
    while checked < 5 {
        let pausing = |delivery: &Delivery| {
            delivery.tries as usize > checked && matches!(delivery.wait, Some(Wait::Retry { .. }))
        };
        let detail = server.delivery_when(id, pausing).await;
        for one in &detail.tries[checked..] {
            let seconds = 1 << one.number;
            assert_pause(one, seconds * 800..=seconds * 1200);
        }
        checked = detail.tries.len();
        let shown = detail.delivery.wait;
        assert!(
            matches!(shown, Some(Wait::Retry { at, .. }) if Some(at) == detail.tries[checked - 1].next_at)
        );
        server.resend(id).await;
    }

    let detail = server.ended(event, "erp").await;
    assert_eq!((detail.delivery.status, statuses(&detail)), (DeliveryStatus::Failed, vec![503; 6]));
    assert_eq!(detail.tries[5].next_at, None);
}

async fn a_failed_delivery_waits_for_a_person(host: Host) {
    let (server, erp) = with_erp(host, brisk(6)).await;
    erp.answer(Reply::status(500));
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    let failed = server.ended(event, "erp").await.delivery;
    assert_eq!((failed.status, failed.tries, failed.tries_left), (DeliveryStatus::Failed, 6, 0));
    let filter = DeliveryFilter { status: Some(DeliveryStatus::Failed), ..Default::default() };
    assert_eq!(server.deliveries(filter).await, std::slice::from_ref(&failed));
    assert_eq!(erp.count(), 6);

    // The pause makes sure that the second resend meets a delivery that has not been tried yet.
    server.pause("erp").await;
    assert!(server.resend(failed.id).await.changed);
    server.resend(failed.id).await;
    server.resume("erp").await;
    let again = server.ended(event, "erp").await;
    assert_eq!(again.delivery.status, DeliveryStatus::Failed);
    assert!(again.tries.iter().map(|one| one.number).eq(1..=12), "{again:?}");

    assert!(server.call(CancelDelivery { id: failed.id }).await.changed);
    assert_eq!(server.delivery(failed.id).await.delivery.status, DeliveryStatus::Cancelled);
    erp.answer(Reply::ok());
    server.resend(failed.id).await;
    assert_eq!(server.ended(event, "erp").await.delivery.status, DeliveryStatus::Delivered);

    // What has arrived is sent once more only on explicit request.
    let plain = server.client.call(&ResendDelivery { id: failed.id, again: false }).await;
    assert!(!plain.is_ok_and(|done| done.changed));
    server.call(ResendDelivery { id: failed.id, again: true }).await;
    assert_eq!(server.ended(event, "erp").await.delivery.tries, 14);
    let requests = erp.received();
    assert_eq!((requests.len(), requests[13].header("switchboard-try")), (14, "14"));
    assert_eq!(requests.iter().map(Received::key).collect::<HashSet<_>>(), [&*failed.key.to_string()].into());
}

async fn only_the_200s_succeed(host: Host) {
    let (server, erp) = with_erp(host, brisk(2)).await;
    erp.script(|request| Reply::status(request.id().parse().unwrap()).header("retry-after", "3600"));
    let code = server.sender("code").await;
    for status in [200, 201, 202, 204, 299, 304, 400, 401, 404, 410, 429, 500, 503] {
        let event = code.event(&status.to_string(), "push").accept().await;
        let tries = if status < 300 { 1 } else { 2 };
        assert_eq!(statuses(&server.ended(event, "erp").await), vec![status; tries]);
    }
    // Only the patient policy heeds 410 and Retry-After, or holds a queue.
    let erp = server.destination("erp").await;
    assert_eq!((erp.deliveries.delivered, erp.deliveries.failed, erp.paused), (5, 8, None));
}

async fn a_schedule_goes_on_after_a_restart(host: Host) {
    let (mut server, erp) = with_erp(host, json!({ "retry": ["100ms", "4s", "100ms"] })).await;
    erp.answer(Reply::status(503));
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    let id = server.delivery_id(event, "erp").await;
    let before = server.delivery_when(id, |delivery| delivery.marks.starts_with(&[Mark::Failed; 2])).await;

    server.restart().await;
    let requests = erp.wait_for(4).await;
    assert!(requests[2].at - requests[1].at >= ms(3200), "the restart cut the pause short");
    assert!(requests.iter().all(|request| request.key() == before.delivery.key.to_string()));
    let after = server.ended(event, "erp").await;
    assert_eq!(after.tries[..2], before.tries[..2]);
    assert_eq!((after.delivery.status, statuses(&after)), (DeliveryStatus::Failed, vec![503; 4]));
}

async fn a_try_cut_short_does_not_count(host: Host) {
    let (mut server, erp) = with_erp(host, json!({ "timeout": "5s", "retry": ["100ms"] })).await;
    erp.answer(Reply::held());
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    erp.wait_for(1).await;
    server.kill();
    erp.answer(Reply::status(500));
    server.restart().await;

    let detail = server.ended(event, "erp").await;
    assert_eq!(outcomes(&detail), [Outcome::Interrupted, Outcome::Rejected, Outcome::Rejected]);
    assert_eq!(detail.delivery.marks, [Mark::Uncounted, Mark::Failed, Mark::Failed]);
    assert!(detail.tries[1].started_at >= detail.tries[0].started_at + ms(5000), "{detail:?}");
    assert_eq!(erp.count(), 3);
}

async fn retry_after_is_read_in_every_form_and_with_any_schedule(host: Host) {
    const LONGEST: u64 = 6 * 3_600_000;
    let (server, erp) = with_erp(host, json!({ "retry": ["1s", "5m"], "retry_after": true })).await;
    let code = server.sender("code").await;
    for (header, millis) in [
        ("120.0", 120_000),
        ("99999999999999999999", LONGEST),
        ("Thu, 01 Jan 2060 00:00:00 GMT", LONGEST),
        ("Thursday, 01-Jan-60 00:00:00 GMT", LONGEST),
        ("Thu Jan  1 00:00:00 2060", LONGEST),
    ] {
        erp.answer(Reply::status(429).header("retry-after", header));
        let id = server.delivery_id(code.event(header, "push").accept().await, "erp").await;
        let detail = server.delivery_when(id, |delivery| delivery.last_try.is_some()).await;
        assert_pause(&detail.tries[0], millis - 1000..=millis);
    }
}
