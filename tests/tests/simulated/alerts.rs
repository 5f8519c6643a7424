//! Alerts are summarised, and cannot loop.

use switchboard_engine::Upload;
use switchboard_shared::api;

use crate::{disk::Fault, host::*};

const ALERTED: &str = r#"
    routes = [{ source = "*", to = ["out"] }, { source = "switchboard", to = ["chat"] }]
    sources.in = { scheme = "github", secret = "simulated" }
    destinations.chat.url = "https://chat.example/"
    destinations.out.url = "https://out.example/"
"#;

/// The type and count of each alert that reached the chat.
fn alerts(sim: &Sim) -> Vec<(String, u64)> {
    let first_tries = sim.seen.iter().filter(|seen| seen.destination == "chat" && seen.try_id.number == 1);
    let bodies = first_tries.map(|seen| serde_json::from_slice::<serde_json::Value>(&seen.body).unwrap());
    bodies.map(|body| (body["type"].as_str().unwrap().to_owned(), body["count"].as_u64().unwrap())).collect()
}

fn counts_of(sim: &Sim, wanted: &str) -> Vec<u64> {
    alerts(sim).into_iter().filter(|(kind, _)| kind == wanted).map(|(_, count)| count).collect()
}

#[test]
fn an_hour_of_failures_makes_a_few_alerts_that_count_them_all() {
    let mut sim = Sim::new(ALERTED);
    sim.answer(|seen| status(if seen.destination == "out" { 500 } else { 200 }));
    for _ in 0..360 {
        sim.post("{}");
        sim.run_for(10 * SECOND);
    }
    sim.run_for(DAY);
    let failed = counts_of(&sim, "deliveries.failed");
    assert!(failed.len() < 10 && failed.iter().sum::<u64>() == 360, "{failed:?}");
    assert_eq!(counts_of(&sim, "destination.down").len(), 1);

    sim.answer(|_| status(200));
    sim.post("{}");
    sim.run_for(SECOND);
    assert_eq!(alerts(&sim).last().unwrap().0, "destination.recovered");
}

#[test]
fn alerts_that_fail_raise_no_more() {
    let mut sim = Sim::new(ALERTED);
    sim.answer(|_| status(500));
    for _ in 0..10 {
        sim.post("{}");
        sim.run_for(DAY);
    }
    let stored = sim.overview().sources.last().unwrap().stored;
    sim.run_for(30 * DAY);
    assert_eq!((stored, sim.overview().sources.last().unwrap().stored), (11, 11));
}

#[test]
fn each_silence_is_told_once() {
    let mut sim = Sim::new(&ALERTED.replace(r#""simulated""#, r#""simulated", expect_every = "1h""#));
    sim.run_for(59 * MINUTE);
    assert_eq!(alerts(&sim), []);
    sim.run_for(DAY);
    sim.restart();
    sim.run_for(DAY);
    assert!(sim.overview().sources[0].silent);
    assert_eq!(counts_of(&sim, "source.silent").len(), 1);

    sim.post("{}");
    assert!(!sim.overview().sources[0].silent);
    sim.run_for(DAY);
    assert_eq!(counts_of(&sim, "source.silent").len(), 2);
}

#[test]
fn a_day_of_forgeries_stays_within_its_bounds() {
    let mut sim = Sim::new(ALERTED);
    for _ in 0..24 * 60 {
        let mut forged = sim.signed("x", "{}");
        forged.upload = Upload::Body("forged".into());
        let group = (0..5).map(|_| sim.hub().settings().inspect(forged.clone())).collect();
        assert!(sim.commit(group, true).iter().all(|answer| answer.status == 401));
        sim.run_for(MINUTE);
    }
    assert_eq!(sim.disk().number("SELECT count(*) FROM refusals"), 1000);
    let listed: u64 = counts_of(&sim, "source.refused").iter().sum();
    assert!(alerts(&sim).len() < 15 && listed <= 300 + 720, "{:?}", alerts(&sim));
}

fn go_down(sim: &mut Sim, answer: u16) {
    sim.answer(move |seen| status(if seen.destination == "out" { answer } else { 200 }));
    (0..24).for_each(|_| _ = sim.post("{}"));
    sim.run_for(5 * MINUTE);
}

fn texts_of_outages(sim: &Sim) -> Vec<String> {
    let bodies = sim
        .seen
        .iter()
        .filter(|seen| seen.destination == "chat")
        .map(|seen| serde_json::from_slice(&seen.body).unwrap());
    let outages = bodies.filter(|body: &serde_json::Value| body["type"] == "destination.down");
    outages.map(|body| body["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_destination_that_is_added_again_raises_its_alert_again() {
    for hubs in [1, 4] {
        let mut sim = Sim::seeded(0, hubs, ALERTED);
        go_down(&mut sim, 500);
        let without =
            ALERTED.replace(r#"{ source = "*", to = ["out"] },"#, "").replace("destinations.out", "#");
        sim.apply_with(&without, true).unwrap();
        sim.apply(ALERTED).unwrap();
        go_down(&mut sim, 500);
        assert_eq!(texts_of_outages(&sim), ["out is down. Its latest answer: 500"; 2]);
    }
}

#[test]
fn each_pause_for_a_410_is_announced_even_in_an_outage() {
    for hubs in [1, 4] {
        let mut sim = Sim::seeded(0, hubs, &format!("{ALERTED}destinations.out.retry = 'patient'"));
        go_down(&mut sim, 500);
        go_down(&mut sim, 410);
        sim.call(&api::ResumeDestination { name: name("out") });
        sim.run_for(5 * MINUTE);
        let gone = "out answered 410 Gone, and is paused.";
        assert_eq!(texts_of_outages(&sim), ["out is down. Its latest answer: 500", gone, gone]);
    }
}

#[test]
fn storage_that_a_dead_destination_fills_names_its_backlog() {
    let mut sim = Sim::new(&format!("storage_limit = '1MB'\n{ALERTED}"));
    sim.call(&api::PauseDestination { name: name("out") });
    for _ in 0..100 {
        let noise = hex::encode(rand::RngExt::random::<[u8; 6000]>(&mut sim.random));
        sim.post(&noise);
    }
    sim.run_for(MINUTE);
    let alert = sim
        .seen
        .iter()
        .map(|seen| String::from_utf8_lossy(&seen.body))
        .find(|body| body.contains("nearly_full"));
    assert!(alert.unwrap().contains("never erased, and out has the most"));
    assert_eq!(
        sim.overview().server.largest_backlog.map(|it| (it.destination, it.deliveries)),
        Some((name("out"), 100))
    );
}

#[test]
fn a_failed_alert_raises_none_whichever_statement_fails() {
    for statements in 0..30 {
        let mut sim = Sim::new(&format!("{ALERTED}destinations.chat.retry = ['1s']"));
        sim.answer(|_| status(422));
        sim.post("{}");
        while alerts(&sim).is_empty() {
            sim.run_for(SECOND / 10);
        }
        sim.disk().fault.set(Some(Fault::Statement(statements)));
        sim.run_for(5 * MINUTE);
        assert_eq!(counts_of(&sim, "deliveries.failed"), [1], "after {statements}");
    }
}
