//! What goes, when, and what never does.

use rand::RngExt;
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
    assert_eq!((sim.disk.number(rows), sim.overview().deliveries.total(), sim.hub.next_wake()), (0, 0, None));
}

#[test]
fn a_senders_id_stays_35_days_whatever_the_setting() {
    let mut sim = Sim::new(&format!("retention = '1h'\n{ONE_ROUTE}"));
    sim.post("{}");
    for (days, deliveries) in [(34, 1), (2, 2)] {
        sim.run_for(days * DAY);
        assert_eq!(sim.call(&api::ListEvents::default()).items, []);
        let repeat = sim.arrival("e1", "{}");
        assert_eq!(sim.turn(vec![repeat], true)[0].status, 200);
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
    assert!((1..=4).contains(&sim.call(&api::CountEvents { filter, cursor: None }).count));
}
