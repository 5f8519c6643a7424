//! Several hubs stay one server when one of them is away, or a message between them is lost.

use std::rc::Rc;

use switchboard_engine::Hub;
use switchboard_shared::{
    HubNumber, api,
    model::{DeliveryStatus, JobState, Task},
};

use crate::{
    disk::{Disk, Fault},
    host::*,
};

const AWAY: HubNumber = HubNumber(2);

fn four_hubs_with_events(config: &str) -> Sim {
    let mut sim = Sim::seeded(0, 4, config);
    sim.answer(|_| status(503));
    (0..40).for_each(|key| _ = sim.post(&format!(r#"{{"k":{key}}}"#)));
    sim.run_for(SECOND);
    assert!(sim.overview().server.events_by_hub.iter().all(|events| *events > 0));
    sim
}

/// While a deploy spreads, a busy hub 0 can run on with the old count beside hubs that have the new.
#[test]
fn a_new_hub_gets_no_settings_from_a_leader_with_another_count() {
    let mut sim = Sim::new(ONE_ROUTE);
    let mut newcomer = Hub::open(Rc::new(Disk::new()), host(1, 4), [1; 32], sim.now).unwrap();
    let (_, greeting) = newcomer.take_urgent_peer_messages().remove(0);
    let refusal = sim
        .on_hub(HubNumber::LEADER, |hub, now| hub.receive_peer_message(now, greeting))
        .unwrap()
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("Set HUBS back to 1"), "{refusal}");
}

#[test]
fn a_pause_says_which_hub_has_yet_to_hear() {
    let mut sim = four_hubs_with_events(ONE_ROUTE);
    sim.node(AWAY).is_away = true;
    for changed in [true, false] {
        let done = sim.try_call(&api::PauseDestination { name: name("out") }).unwrap();
        assert_eq!((done.changed, &done.lagging_hubs[..]), (changed, &[AWAY][..]));
        assert!(done.message.contains("Hub 2 could not be reached, and has yet to hear"), "{done:?}");
    }
    sim.node(AWAY).is_away = false;
    sim.run_for(5 * SECOND);
    assert!(sim.ask(AWAY, &api::GetOverview::default()).destinations[0].paused.is_some());
    assert_eq!(sim.call(&api::ResumeDestination { name: name("out") }).message, "Resumed out.");
}

#[test]
fn a_discard_finishes_when_the_hub_that_missed_the_apply_is_back() {
    let mut sim = four_hubs_with_events(ONE_ROUTE);
    let without =
        ONE_ROUTE.split("[destinations").next().unwrap().replace(r#"{ source = "in", to = ["out"] }"#, "");
    // The plan writes nothing, so this hub fails only after hub 0 has applied.
    sim.node(AWAY).disk.fault.set(Some(Fault::Full(u32::MAX)));
    let applied = sim.apply_with(&without, true).unwrap();
    assert_eq!(applied.lagging_hubs, [AWAY]);
    sim.run_for(5 * SECOND);
    assert!(sim.overview().deliveries.waiting > 0);

    sim.node(AWAY).disk.fault.set(None);
    sim.run_for(5 * SECOND);
    let job = sim.call(&api::GetJob { id: applied.jobs[0].id });
    assert_eq!((job.state, job.changed), (JobState::Done, 40));
    assert_eq!(sim.deliveries(Some(DeliveryStatus::Cancelled)).len(), 40);
}

#[test]
fn counters_are_left_out_of_a_scrape_that_misses_a_hub() {
    let mut sim = four_hubs_with_events(ONE_ROUTE);
    let scrape = |sim: &mut Sim| String::from_utf8(sim.raw(&api::GetMetrics {}, None).body.to_vec()).unwrap();
    assert!(scrape(&mut sim).contains("switchboard_events_received_total{source=\"in\"} 40\n"));
    sim.node(AWAY).is_away = true;
    let partial = scrape(&mut sim);
    assert!(
        !partial.contains("_total{") && partial.contains("switchboard_unreachable_hubs 1\n"),
        "{partial}"
    );
}

#[test]
fn the_overview_has_its_routes_while_hub_0_is_away() {
    let mut sim = four_hubs_with_events(ONE_ROUTE);
    sim.node(HubNumber::LEADER).is_away = true;
    let overview = sim.try_call(&api::GetOverview::default()).unwrap();
    assert_eq!((overview.routes.len(), overview.server.unreachable_hubs), (1, vec![HubNumber::LEADER]));
}

#[test]
fn a_recheck_whose_reply_is_lost_stores_the_event_once() {
    let config = |source: &str| ONE_ROUTE.replace(r#"scheme = "github", secret = "simulated""#, source);
    // Under the wrong scheme no id can be read, so each refusal stays on whichever hub it came to.
    let mut sim = Sim::seeded(0, 4, &config(r#"scheme = "stripe", secret = "whsec_other""#));
    for key in 0..12 {
        assert_eq!(sim.post_webhook(sim.signed("", &format!(r#"{{"k":{key}}}"#)), true).status, 401);
    }
    let without_ids =
        r#"scheme = "hmac", header = "x-hub-signature-256", prefix = "sha256=", secret = "simulated""#;
    sim.apply(&config(without_ids)).unwrap();
    sim.network.replies_to_lose = 5;
    let job = sim.call(&api::StartJob { task: Task::Recheck { source: None }, expected: None, id: None });
    sim.run_for(MINUTE);
    assert_eq!(
        (sim.network.replies_to_lose, sim.call(&api::GetJob { id: job.id }).state),
        (0, JobState::Done)
    );
    assert_eq!((sim.overview().sources[0].stored, sim.seen.len()), (12, 12));
}

#[test]
fn a_new_hub_whose_first_settings_are_rolled_back_takes_them_later() {
    let mut sim = Sim::seeded(0, 4, ONE_ROUTE);
    let disk = Rc::new(Disk::new());
    let mut newcomer = Hub::open(disk.clone(), host(1, 4), [1; 32], sim.now).unwrap();
    disk.fault.set(Some(Fault::Commit(0)));
    for has_settings in [false, true] {
        let (_, greeting) = newcomer.take_urgent_peer_messages().remove(0);
        let reply = sim
            .on_hub(HubNumber::LEADER, |hub, now| hub.receive_peer_message(now, greeting.clone()).ok())
            .unwrap();
        let recorded = newcomer.complete_peer_message(sim.now, HubNumber::LEADER, greeting, reply);
        assert_eq!((recorded.is_ok(), newcomer.has_settings()), (has_settings, has_settings));
    }
}
