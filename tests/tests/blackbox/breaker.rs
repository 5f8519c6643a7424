//! The patient policy: the circuit breaker, Retry-After and 410.

use std::collections::HashSet;

use serde_json::json;
use switchboard_shared::{
    api::RetireSourceSecret,
    model::{Delivery, DeliveryStatus, Pause, Wait},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    it_holds_the_queue_probes_and_resumes_by_itself,
    bad_payloads_do_not_trip_it,
    retry_after_is_honoured_within_bounds,
    gone_pauses_the_destination,
);

async fn with_patient_erp(host: Host) -> (Server, Receiver) {
    with_erp(host, json!({ "retry": "patient", "concurrency": 4 })).await
}

async fn it_holds_the_queue_probes_and_resumes_by_itself(host: Host) {
    let (server, erp) = with_patient_erp(host).await;
    erp.answer(Reply::status(503));
    server.pause("erp").await;
    accept_all(&server.sender("code").await.events("push", "push", 80)).await;
    server.resume("erp").await;

    let held = async || {
        let deliveries = server.deliveries_to("erp").await;
        deliveries.iter().filter(|one| matches!(one.wait, Some(Wait::Breaker { .. }))).count()
    };
    until("the breaker holds the queue", async || held().await >= 76).await;
    let down = server.destination("erp").await;
    assert!(down.down_since.is_some() && down.breaker_probe_at.is_some(), "{down:?}");
    assert!(down.failure_threshold == 5 && down.failures_in_a_row >= 5, "{down:?}");

    let tries_left = async || {
        let in_flight = |one: &Delivery| u32::from(matches!(one.wait, Some(Wait::InFlight { .. })));
        server.deliveries_to("erp").await.iter().map(|one| one.tries_left + in_flight(one)).sum::<u32>()
    };
    let (left, before) = (tries_left().await, erp.count());
    assert!(before < 60, "{before} tries were made");
    let probes = erp.wait_for(before + 2).await.split_off(before);
    assert!(probes.iter().map(Received::key).collect::<HashSet<_>>().len() >= 2, "probes do not rotate");
    until("the probes are recorded", async || server.destination("erp").await.tries >= before as u64 + 2)
        .await;
    assert_eq!(tries_left().await, left);

    erp.answer(Reply::ok());
    let up = server.drained("erp").await;
    assert_eq!((up.deliveries.delivered, up.failures_in_a_row, up.down_since), (80, 0, None));
    assert_eq!(erp.accepted().len(), 80);
}

async fn bad_payloads_do_not_trip_it(host: Host) {
    let (server, erp) = with_patient_erp(host).await;
    erp.script(|request| Reply::status(request.header("switchboard-event-type").parse().unwrap()));
    let code = server.sender("code").await;
    for status in ["400", "409", "413", "415", "422"] {
        accept_all(&code.events(status, status, 8)).await;
    }
    until("each has been tried", async || {
        server
            .deliveries_to("erp")
            .await
            .iter()
            .all(|one| one.last_try.as_ref().is_some_and(|last| last.counted))
    })
    .await;
    let status = server.destination("erp").await;
    assert_eq!((status.failures_in_a_row, status.down_since), (0, None));
    assert_eq!(statuses(&server.ended(code.event("good", "200").accept().await, "erp").await), [200]);
}

async fn retry_after_is_honoured_within_bounds(host: Host) {
    let (server, erp) = with_patient_erp(host).await;
    erp.script(|request| Reply::status(429).header("retry-after", &request.id()));
    let code = server.sender("code").await;
    let six_hours = 6 * 3_600_000;
    for (retry_after, millis) in
        [("120", 120_000..=120_000), ("soon", 4000..=6000), ("999999999", six_hours..=six_hours)]
    {
        let id = server.delivery_id(code.event(retry_after, "push").accept().await, "erp").await;
        let detail = server.delivery_when(id, |delivery| delivery.last_try.is_some()).await;
        assert_pause(&detail.tries[0], millis);
    }
}

async fn gone_pauses_the_destination(host: Host) {
    let (server, erp) = with_patient_erp(host).await;
    erp.answer(Reply::status(410));
    let code = server.sender("code").await;
    let first = code.event("first", "push").accept().await;
    until("an alert is stored", async || !server.events_from("switchboard").await.is_empty()).await;
    assert_eq!(server.destination("erp").await.paused, Some(Pause::Gone));
    // An operator's action is answered only once every hub is up to date, even if it changes nothing.
    assert!(!server.call(RetireSourceSecret { name: name("code") }).await.changed);

    for event in accept_all(&code.events("later", "push", 12)).await {
        assert_eq!(server.event(event).await.deliveries[0].wait, Some(Wait::Paused));
    }
    assert_eq!((server.event(first).await.deliveries[0].status, erp.count()), (DeliveryStatus::Waiting, 1));
    erp.answer(Reply::ok());
    server.resume("erp").await;
    assert_eq!(server.drained("erp").await.deliveries.delivered, 13);
}
