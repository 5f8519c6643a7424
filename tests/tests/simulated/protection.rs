//! The breaker, rates, order and bulk work.

use std::collections::BTreeSet;

use switchboard_engine::transport::TryResult;
use switchboard_shared::{
    DeliveryId, api,
    model::{DeliveryFilter, DeliveryStatus, JobState, Pause, Task, Wait},
};

use crate::host::*;

#[test]
fn the_breaker_holds_the_queue_for_a_week_and_resumes_by_itself() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'\nconcurrency = 2"));
    sim.answer(|_| status(503));
    let ids: Vec<_> = (0..20).map(|_| sim.post("{}")).collect();
    sim.run_for(MINUTE);
    let before = sim.seen.len();
    sim.run_for(7 * DAY);

    let probes = &sim.seen[before..];
    assert!(probes.len() <= 7 * 24 * 60, "at most one probe a minute");
    assert_eq!(
        probes[..20].iter().map(|probe| &probe.key).collect::<BTreeSet<_>>().len(),
        20,
        "probes rotate"
    );
    for &id in &ids {
        let held = sim.delivery(id);
        assert!(matches!(held.wait, Some(Wait::Breaker { .. })) && held.tries_left >= 13, "{held:?}");
    }
    sim.answer(|_| status(200));
    sim.run_for(MINUTE + SECOND);
    assert_eq!(sim.overview().deliveries.delivered, 20);
}

#[test]
fn a_4xx_about_one_payload_counts_against_that_delivery_alone() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'"));
    sim.answer(|seen| status(if seen.body == "bad" { 422 } else { 200 }));
    let bad: Vec<_> = (0..20).map(|_| sim.post("bad")).collect();
    sim.run_for(MINUTE);
    assert_eq!(sim.destination("out").down_since, None);
    let good = sim.post("good");
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(good).status, DeliveryStatus::Delivered);
    sim.run_for(5 * DAY);
    assert!(bad.into_iter().all(|id| sim.delivery(id).status == DeliveryStatus::Failed));
}

#[test]
fn gone_pauses_a_patient_destination_until_a_person_resumes_it() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'"));
    sim.answer(|_| status(410));
    let id = sim.post("{}");
    sim.run_for(DAY);
    sim.restart();
    assert_eq!((sim.seen.len(), sim.destination("out").paused), (1, Some(Pause::Gone)));
    assert_eq!((sim.delivery(id).wait, sim.delivery(id).tries_left), (Some(Wait::Paused), 14));
    sim.answer(|_| status(200));
    sim.call(&api::ResumeDestination { name: name("out") });
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(id).status, DeliveryStatus::Delivered);
}

#[test]
fn each_protection_goes_with_any_schedule() {
    let after_ten_minutes = |settings: &str, status| {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}{settings}"));
        sim.answer(move |_| {
            let retry_after = (status == 429).then(|| "3600.0".to_owned());
            (SECOND, TryResult::Answered { status, retry_after, body: Vec::new() })
        });
        (0..6).for_each(|_| _ = sim.post("{}"));
        sim.run_for(10 * MINUTE);
        sim.destination("out")
    };
    let protections = |settings: &str| {
        [
            after_ten_minutes(settings, 503).breaker_probe_at.is_some(),
            after_ten_minutes(settings, 429).tries == 6,
            after_ten_minutes(settings, 410).paused == Some(Pause::Gone),
        ]
    };
    for (position, key) in ["breaker", "retry_after", "pause_on_gone"].into_iter().enumerate() {
        let only = [0, 1, 2].map(|each| each == position);
        assert_eq!(protections(&format!("retry = ['1s', '5m']\n{key} = true")), only);
        assert_eq!(protections(&format!("{key} = true")), only);
        assert_eq!(protections(&format!("retry = 'patient'\n{key} = false")), only.map(|is_on| !is_on));
    }
    assert_eq!(protections("retry = ['1s', '5m']"), [false; 3]);
    assert_eq!(protections("retry = 'patient'"), [true; 3]);
}

#[test]
fn a_rate_is_never_passed_and_nearly_reached() {
    for (rate, count, window) in [("50/s", 50, SECOND), ("3/m", 3, MINUTE), ("400/s", 400, SECOND)] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}rate = '{rate}'"));
        let last = (0..count * 4).map(|_| sim.post("{}")).last().unwrap();
        assert_eq!(sim.delivery(last).wait, Some(Wait::Rate));
        sim.run_for(window * 43 / 10);
        assert_eq!(sim.seen.len(), count * 4, "{rate}");
        assert!(
            sim.seen.windows(count + 1).all(|tries| tries[count].at.since(tries[0].at) >= window),
            "{rate}"
        );
    }
}

#[test]
fn order_can_be_switched_on_and_off_over_a_backlog() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.call(&api::PauseDestination { name: name("out") });
    let [first, second] = [(); 2].map(|()| sim.post(r#"{"k":1}"#));
    sim.apply(&format!("{ONE_ROUTE}ordered = true")).unwrap();
    sim.answer(|seen| status(if seen.sender_id == "e1" { 500 } else { 200 }));
    sim.call(&api::ResumeDestination { name: name("out") });
    sim.run_for(DAY);
    assert_eq!(sim.delivery(second).wait, Some(Wait::Behind { delivery: first, failed: true }));
    assert_eq!(sim.delivery(first).holds_key.as_deref(), Some("1"));

    sim.apply(ONE_ROUTE).unwrap();
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(second).status, DeliveryStatus::Delivered);
}

#[test]
fn a_bulk_resend_survives_a_restart_and_does_not_starve_new_events() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = []\nrate = '20/s'"));
    sim.answer(|_| status(500));
    (0..600).for_each(|_| _ = sim.post("{}"));
    sim.run_for(MINUTE);
    sim.answer(|_| status(200));
    let job = sim.call(&api::StartJob {
        task: Task::Resend { filter: Default::default() },
        expected: None,
        id: None,
    });
    sim.run_for(5 * SECOND);
    sim.restart();

    let new = sim.post("{}");
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(new).status, DeliveryStatus::Delivered);
    assert_eq!(sim.call(&api::GetJob { id: job.id }).state, JobState::Running);
    sim.run_for(MINUTE);
    let job = sim.call(&api::GetJob { id: job.id });
    assert_eq!((job.state, job.changed, sim.overview().deliveries.delivered), (JobState::Done, 600, 601));
}

#[test]
fn a_few_payloads_that_always_fail_do_not_open_the_breaker() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'"));
    sim.answer(|_| status(500));
    (0..4).for_each(|_| _ = sim.post("{}"));
    sim.run_for(DAY);
    assert_eq!(sim.destination("out").breaker_probe_at, None);
}

#[test]
fn a_bulk_cancel_sends_none_of_a_held_line() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = []\nordered = true"));
    sim.answer(|_| status(500));
    (0..250).for_each(|_| _ = sim.post(r#"{"k":1}"#));
    sim.run_for(MINUTE);
    // The furthest time that can be written, which has to survive being stored.
    let filter = DeliveryFilter { until: "9999-12-31T23:59:59-05:00".parse().ok(), ..Default::default() };
    sim.call(&api::StartJob { task: Task::Cancel { filter }, expected: None, id: None });
    sim.restart();
    sim.run_for(MINUTE);
    assert_eq!((sim.seen.len(), sim.overview().deliveries.cancelled), (1, 250));
}

#[test]
fn small_events_pass_a_large_one_that_waits_for_memory() {
    let both = ONE_ROUTE.replace(
        r#"["out"] }]"#,
        r#"["hangs", "out"] }]
        destinations.hangs = { url = "https://hangs.example/", timeout = "60s" }"#,
    );
    let mut sim = Sim::new(&both);
    sim.answer(|seen| (if seen.destination == "hangs" { DAY } else { SECOND / 10 }, status(200).1));
    for _ in 0..5 {
        sim.post(&"x".repeat(24 << 20));
        sim.run_for(SECOND);
    }
    assert!(sim.destination("out").deliveries.waiting > 0, "a large one waits");
    let small = DeliveryId { number: 2, ..sim.post("{}") };
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(small).status, DeliveryStatus::Delivered);
}

#[test]
fn a_job_goes_on_when_the_clock_goes_back() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.call(&api::PauseDestination { name: name("out") });
    (0..30).for_each(|_| _ = sim.post("{}"));
    sim.call(&api::StartJob { task: Task::Cancel { filter: Default::default() }, expected: None, id: None });
    sim.maintain(switchboard_shared::HubNumber::LEADER);
    sim.now = sim.now - DAY;
    // The timer that was running fires all the same.
    sim.commit(Vec::new(), true);
    sim.run_for(SECOND);
    assert_eq!(sim.overview().deliveries.cancelled, 30);
}

#[test]
fn a_try_that_is_cancelled_in_flight_still_holds_its_line() {
    for crashes in [false, true] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}ordered = true\ntimeout = '20s'"));
        sim.answer(|_| (10 * SECOND, status(200).1));
        let first = sim.post(r#"{"k":1}"#);
        sim.call(&api::CancelDelivery { id: first });
        if crashes {
            sim.restart();
        }
        sim.post(r#"{"k":1}"#);
        sim.run_for(MINUTE);
        assert_eq!(sim.seen[1].at.since(sim.seen[0].at).as_secs(), if crashes { 22 } else { 10 });
    }
}

#[test]
fn a_quiet_destination_that_only_fails_is_down_but_not_held() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'"));
    sim.answer(|_| status(500));
    sim.post("{}");
    sim.run_for(MINUTE);
    assert_eq!(sim.destination("out").down_since, None);
    sim.run_for(10 * MINUTE);
    let out = sim.destination("out");
    assert!(out.down_since.is_some() && out.breaker_probe_at.is_none());
    let types: Vec<_> =
        sim.call(&api::ListEvents::default()).items.into_iter().map(|it| it.event_type).collect();
    assert_eq!(types, ["destination.down", "push"]);

    sim.answer(|_| status(200));
    sim.post("{}");
    sim.run_for(SECOND);
    assert_eq!(sim.destination("out").down_since, None);
}

#[test]
fn tries_that_run_alone_leave_the_others_most_of_the_time() {
    let mut sim = Sim::new(&format!(
        "{}timeout = '10s'\n[destinations.well]\nurl = 'https://well.example/'",
        ONE_ROUTE.replace(r#"["out"]"#, r#"["out", "well"]"#)
    ));
    sim.answer(|seen| if seen.destination == "out" { (DAY, status(200).1) } else { status(200) });
    (0..12).for_each(|_| _ = sim.post("{}"));
    let tries_to_out = |sim: &Sim| sim.seen.iter().filter(|seen| seen.destination == "out").count();
    for round in 1..=4 {
        while tries_to_out(&sim) < 12 * round {
            sim.run_for(SECOND);
        }
        sim.run_for(SECOND);
        sim.restart();
    }
    while tries_to_out(&sim) < 12 * 4 + 1 {
        sim.run_for(SECOND);
    }
    let to_well = DeliveryId { number: 2, ..sim.post("{}") };
    sim.run_for(11 * SECOND);
    assert_eq!(sim.delivery(to_well).status, DeliveryStatus::Delivered);
}

#[test]
fn a_plan_warns_of_a_key_that_no_event_has() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.post(r#"{"order":1}"#);
    let mut warns = |key| {
        let config = toml::from_str(&ONE_ROUTE.replace("body.k", key)).unwrap();
        sim.call(&api::PlanConfig { config }).warnings.iter().any(|it| it.message.contains("has this key"))
    };
    assert!(warns("body.ordre") && !warns("body.order"));
}

#[test]
fn a_failure_long_after_another_does_not_mean_down() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.answer(|_| status(500));
    sim.post("{}");
    sim.run_for(DAY);
    sim.post("{}");
    sim.run_for(SECOND);
    assert_eq!(sim.destination("out").down_since, None);
}
