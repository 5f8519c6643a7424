//! A clock that jumps ahead erases nothing, and one that is set back delays nothing.

use std::time::Duration;

use switchboard_engine::{Upload, transport::TryResult};
use switchboard_shared::{EventId, Timestamp, api};

use crate::host::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Sets the clock, and gives the hub the batch that its running timer would.
fn set_clock(sim: &mut Sim, to: Timestamp, restarts: bool) {
    let from = sim.now;
    sim.jump(|time| to + time.since(from));
    if restarts {
        sim.restart();
    }
    sim.commit(Vec::new(), true);
    sim.maintain(switchboard_shared::HubNumber::LEADER);
}

fn set_back_an_hour(sim: &mut Sim, restarts: bool) {
    set_clock(sim, sim.now - HOUR, restarts);
}

fn is_stored(sim: &mut Sim, id: EventId) -> bool {
    sim.try_call(&api::GetEvent { id }).is_ok()
}

fn forge(sim: &mut Sim) {
    let mut webhook = sim.signed("forged", "{}");
    webhook.upload = Upload::Body("another body".into());
    assert_eq!(sim.commit(vec![sim.hub().settings().inspect(webhook)], true)[0].status, 401);
}

fn refusals(sim: &mut Sim) -> usize {
    sim.call(&api::ListRefusals::default()).items.len()
}

#[test]
fn a_jump_ahead_erases_nothing() {
    for (retention, stays) in [("90d", 3 * SECOND), ("10m", 3 * SECOND), ("90d", 5 * HOUR)] {
        for restarts in [false, true] {
            let mut sim = Sim::new(&format!("retention = '{retention}'\n{ONE_ROUTE}"));
            let id = sim.post("{}").event;
            forge(&mut sim);
            sim.run_for(MINUTE);
            let true_time = sim.now;
            for days in [400, 800] {
                set_clock(&mut sim, true_time + days * DAY, restarts);
                sim.run_for(stays / 4);
                let now = sim.now;
                set_clock(&mut sim, now, restarts);
                sim.call(&api::RotateDestinationSecret { name: name("out"), secret: None, overlap: None });
            }
            set_clock(&mut sim, true_time + stays, restarts);
            sim.run_for(MINUTE);

            assert!(is_stored(&mut sim, id), "{retention} {stays:?} {restarts}");
            assert_eq!(refusals(&mut sim), 1);
            assert_eq!(sim.call(&api::ListActions::default()).items.len(), 3);
            let repeat = sim.arrival("e1", "{}");
            assert_eq!((stored_as(&sim.commit(vec![repeat], true)[0]), sim.seen.len()), (Some(id), 1));
        }
    }
}

#[test]
fn a_jump_back_and_its_return_erase_nothing() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.run_for(DAY);
    let id = sim.post("{}").event;
    sim.run_for(MINUTE);
    let true_time = sim.now;
    set_clock(&mut sim, true_time - 300 * DAY, false);
    sim.run_for(3 * SECOND);
    set_clock(&mut sim, true_time + 3 * SECOND, false);
    sim.run_for(89 * DAY);
    assert!(is_stored(&mut sim, id));
}

#[test]
fn a_server_that_was_off_expires_its_events_within_six_hours() {
    // The edge drops a hub from memory whenever it is idle.
    for is_evicted in [false, true] {
        let mut sim = Sim::new(ONE_ROUTE);
        let id = sim.post("{}").event;
        forge(&mut sim);
        sim.run_for(MINUTE);
        let (back_on, mut wakes) = (sim.now + 400 * DAY, 0);
        set_clock(&mut sim, back_on, true);
        while let Some(at) = sim.hub().next_wake().filter(|_| wakes < 20) {
            let at = at.max(sim.now);
            set_clock(&mut sim, at, is_evicted);
            wakes += 1;
        }
        assert_eq!((is_stored(&mut sim, id), refusals(&mut sim), sim.hub().next_wake()), (false, 0, None));
        assert!(sim.now <= back_on + 6 * HOUR && wakes <= 6, "{wakes} wakes, until {}", sim.now);
    }
}

#[test]
fn events_from_during_and_after_a_jump_are_kept_no_longer_than_others() {
    for restarts in [false, true] {
        let mut sim = Sim::new(ONE_ROUTE);
        let true_time = sim.now;
        set_clock(&mut sim, true_time + 400 * DAY, restarts);
        let during = sim.post("{}").event;
        forge(&mut sim);
        sim.run_for(3 * SECOND);
        set_clock(&mut sim, true_time + 3 * SECOND, restarts);
        sim.run_for(10 * DAY);
        let after = sim.post("{}").event;
        forge(&mut sim);
        for (days, kept) in [(79, [true, true]), (2, [false, true]), (8, [false, true]), (2, [false, false])]
        {
            sim.run_for(days * DAY);
            assert_eq!([during, after].map(|id| is_stored(&mut sim, id)), kept);
            assert_eq!(refusals(&mut sim), kept.iter().filter(|kept| **kept).count());
        }
    }
}

#[test]
fn untried_deliveries_go_at_once_after_the_clock_is_set_back() {
    for restarts in [false, true] {
        let mut sim = Sim::new(ONE_ROUTE);
        sim.run_for(DAY);
        let (stored, under_way) = (sim.arrival("stored", "{}"), sim.arrival("under way", "{}"));
        sim.commit(vec![stored], false);
        set_back_an_hour(&mut sim, restarts);
        sim.commit(vec![under_way], false);
        sim.run_for(SECOND);
        assert_eq!(sim.overview().deliveries.delivered, 2);
    }
}

#[test]
fn a_retry_and_an_interrupted_try_keep_their_pauses_after_the_clock_is_set_back() {
    for restarts in [false, true] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = ['10m']"));
        sim.answer(|seen| if seen.body == "lost" { (SECOND, TryResult::Lost) } else { status(500) });
        let [failed, lost] = ["{}", "lost"].map(|body| sim.post(body));
        sim.run_for(2 * SECOND);
        sim.answer(|_| status(200));
        set_back_an_hour(&mut sim, restarts);
        for (time, tries) in [(SECOND, [1, 1]), (7 * MINUTE, [1, 2]), (6 * MINUTE, [2, 2])] {
            sim.run_for(time);
            assert_eq!([failed, lost].map(|id| sim.delivery(id).tries), tries);
        }
    }
}

#[test]
fn probes_and_alerts_keep_their_time_after_the_clock_is_set_back() {
    let config = r#"
        routes = [{ source = "in", to = ["out"] }, { source = "switchboard", to = ["chat"] }]
        sources.in = { scheme = "github", secret = "simulated", expect_every = "10m" }
        destinations.chat.url = "https://chat.example/"
        destinations.out = { url = "https://out.example/", retry = "patient" }
    "#;
    for restarts in [false, true] {
        let mut sim = Sim::new(config);
        sim.answer(|seen| status(if seen.destination == "out" { 503 } else { 200 }));
        (0..5).for_each(|_| _ = sim.post("{}"));
        sim.run_for(MINUTE);
        forge(&mut sim);
        sim.answer(|_| status(200));
        set_back_an_hour(&mut sim, restarts);
        sim.run_for(10 * MINUTE);
        assert_eq!(sim.destination("out").deliveries.delivered, 5);
        for alert in ["source.refused", "destination.recovered", "source.silent"] {
            assert!(
                sim.seen.iter().any(|seen| String::from_utf8_lossy(&seen.body).contains(alert)),
                "{alert}"
            );
        }
    }
}

#[test]
fn a_rollback_does_not_set_the_schedule_back_twice() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = ['50m']"));
    sim.answer(|_| status(500));
    sim.post("{}");
    sim.run_for(SECOND);
    sim.answer(|_| status(200));
    sim.post("{}");
    sim.run_for(SECOND);
    sim.jump(|time| time - 60 * MINUTE);
    sim.try_call(&switchboard_shared::api::PauseDestination { name: name("nobody") }).unwrap_err();
    sim.run_for(30 * MINUTE);
    assert_eq!(sim.seen.len(), 2);
    sim.run_for(40 * MINUTE);
    assert_eq!(sim.seen.len(), 3);
}
