//! What goes, when, and what never does.

use rand::RngExt;
use switchboard_engine::{Upload, transport::TryResult};
use switchboard_shared::{api, model::DeliveryStatus};

use crate::host::*;

fn noise(sim: &mut Sim, bytes: usize) -> String {
    (0..bytes).map(|_| char::from(sim.random.random_range(b'0'..=b'z'))).collect()
}

#[test]
fn finished_events_go_after_90_days_and_failed_ones_only_once_they_finish() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.answer(|seen| status(if seen.body == "bad" { 500 } else { 200 }));
    let [failed, delivered] = ["bad", "good"].map(|body| sim.post(body));
    sim.run_for(89 * DAY);
    assert_eq!(sim.delivery(delivered).status, DeliveryStatus::Delivered);
    sim.run_for(2 * DAY);
    assert!(sim.try_call(&api::GetEvent { id: delivered.event }).is_err());
    sim.run_for(400 * DAY);
    assert_eq!(sim.detail(failed).tries.len(), 6);

    sim.call(&api::CancelDelivery { id: failed });
    sim.run_for(DAY);
    let rows = "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM deliveries) + (SELECT count(*) FROM earlier_tries)";
    assert_eq!(
        (sim.disk().number(rows), sim.overview().deliveries.total(), sim.hub().next_wake()),
        (0, 0, None)
    );
}

#[test]
fn a_senders_id_stays_35_days_whatever_the_setting() {
    let mut sim = Sim::new(&format!("retention = '1h'\n{ONE_ROUTE}"));
    sim.post("{}");
    for (days, deliveries) in [(34, 1), (2, 2)] {
        sim.run_for(days * DAY);
        assert_eq!(sim.call(&api::ListEvents::default()).items, []);
        let repeat = sim.arrival("e1", "{}");
        assert_eq!(sim.commit(vec![repeat], true)[0].status, 200);
        assert_eq!(sim.seen.len(), deliveries);
    }
}

#[test]
fn storage_levels_off_under_steady_load() {
    let mut sim = Sim::new(&format!("retention = '7d'\n{ONE_ROUTE}"));
    let mut sizes = Vec::new();
    for _ in 0..100 {
        for _ in 0..24 {
            let body = noise(&mut sim, 1500);
            sim.post(&body);
            sim.run_for(60 * MINUTE);
        }
        sizes.push(sim.overview().server.storage_bytes);
    }
    assert!(sizes[99] < sizes[50] * 11 / 10, "{sizes:?}");
    assert!(sizes[99] < 40 * 24 * 1500 / 2, "old ids do not keep their bodies' pages: {}", sizes[99]);
}

#[test]
fn near_the_limit_the_oldest_finished_bodies_go_and_unfinished_ones_stay() {
    let mut sim = Sim::new(&format!("storage_limit = '2MB'\n{ONE_ROUTE}"));
    sim.answer(|seen| status(if seen.sender_id == "e1" { 500 } else { 200 }));
    let mut ids = Vec::new();
    for _ in 0..400 {
        let body = noise(&mut sim, 10_000);
        ids.push(sim.post(&body).event);
        sim.run_for(SECOND);
        assert!(sim.overview().server.storage_bytes < 2_000_000);
    }
    let erased: Vec<_> = ids.iter().map(|&id| sim.call(&api::GetEvent { id }).event.erased).collect();
    assert!(!erased[0] && erased[1] && !erased[300]);
    assert!(erased[1..].is_sorted_by(|older, newer| older >= newer));
    let filter = switchboard_shared::model::EventFilter {
        event_type: Some("storage.nearly_full".into()),
        ..Default::default()
    };
    assert!((1..=4).contains(&sim.call(&api::CountEvents { filter, ..Default::default() }).count));
}

fn forge(sim: &mut Sim, sender_id: &str, body: String) {
    let mut webhook = sim.signed(sender_id, "another body");
    webhook.upload = Upload::Body(body.into());
    assert_eq!(sim.commit(vec![sim.hub().settings().inspect(webhook)], true)[0].status, 401);
}

fn refusals(sim: &mut Sim) -> Vec<u64> {
    sim.call(&api::ListRefusals::default()).items.iter().map(|refusal| refusal.size).collect()
}

#[test]
fn refusals_never_push_events_out() {
    let mut sim = Sim::new(&format!("storage_limit = '2MB'\n{ONE_ROUTE}"));
    let id = sim.post("{}").event;
    for bytes in [10, 2_000_000, 150_000, 140_000] {
        let body = noise(&mut sim, bytes);
        forge(&mut sim, "forged", body);
    }
    sim.run_for(MINUTE);
    assert!(!sim.call(&api::GetEvent { id }).event.erased);
    assert_eq!(refusals(&mut sim), [140_000, 10]);
}

#[test]
fn a_refusal_goes_when_its_event_is_erased_or_with_the_senders_ids() {
    let mut sim = Sim::new(&format!("retention = '1d'\n{ONE_ROUTE}"));
    for (sender_id, body) in [("e1", "alice"), ("another", "alice"), ("a third", "bob")] {
        forge(&mut sim, sender_id, body.into());
    }
    let id = sim.post("alice").event;
    sim.run_for(MINUTE);
    sim.call(&api::EraseEvent { id });
    sim.run_for(34 * DAY);
    assert_eq!(refusals(&mut sim), [3, 5]);
    sim.run_for(2 * DAY);
    assert_eq!((refusals(&mut sim), sim.overview().sources[0].recheckable), (vec![], 0));
}

#[test]
fn a_draining_backlog_is_not_walked_again_for_each_delivery() {
    let mut sim = Sim::new(&format!("retention = '1m'\n{ONE_ROUTE}rate = '10/s'"));
    sim.call(&api::PauseDestination { name: name("out") });
    (0..1000).for_each(|_| _ = sim.post("{}"));
    sim.run_for(DAY);
    sim.call(&api::ResumeDestination { name: name("out") });
    let before = sim.disk().statements_run.get();
    sim.run_for(10 * MINUTE);
    assert_eq!((sim.seen.len(), sim.overview().deliveries.total()), (1000, 0));
    let statements = sim.disk().statements_run.get() - before;
    assert!(statements < 40_000, "{statements}");
}

#[test]
fn room_is_made_also_after_the_clock_was_far_ahead() {
    let mut sim = Sim::new(&format!("storage_limit = '1MB'\n{ONE_ROUTE}"));
    let true_time = sim.now;
    sim.now = sim.now + 365 * DAY;
    sim.post("{}");
    sim.run_for(SECOND);
    sim.now = true_time;
    for _ in 0..200 {
        let body = noise(&mut sim, 10_000);
        sim.post(&body);
        sim.run_for(SECOND);
    }
    assert!(sim.overview().server.storage_bytes < 1_000_000);
}

#[test]
fn a_repeated_answer_is_stored_once() {
    let mut sim = Sim::new(ONE_ROUTE);
    let page = |number| if number == 3 { "busy".to_owned() } else { "down ".repeat(200) };
    sim.answer(move |seen| {
        (
            SECOND,
            TryResult::Answered { status: 503, retry_after: None, body: page(seen.try_id.number).into() },
        )
    });
    let id = sim.post("{}");
    sim.run_for(DAY);
    let answers: Vec<_> = sim.detail(id).tries.into_iter().map(|it| it.answer).collect();
    assert_eq!(answers, Vec::from_iter((1..=6).map(page)));
    assert!(sim.disk().number("SELECT sum(length(try)) FROM earlier_tries") < 2000);
}

#[test]
fn an_event_that_only_a_lost_try_kept_is_swept() {
    let mut sim = Sim::new(&format!("retention = '1s'\n{ONE_ROUTE}timeout = '100s'"));
    sim.answer(|_| (DAY, status(200).1));
    let id = sim.post("{}");
    sim.call(&api::CancelDelivery { id });
    sim.run_for(10 * SECOND);
    sim.restart();
    sim.run_for(MINUTE);
    assert_eq!(sim.overview().deliveries.total(), 0);
}
