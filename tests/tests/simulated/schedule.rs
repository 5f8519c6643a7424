//! Retries, resends and interruptions.

use std::time::Duration;

use switchboard_engine::{sql::Sql, transport::TryResult};
use switchboard_shared::{
    api,
    model::{DeliveryStatus, Outcome, Task, Try, Wait},
};

use crate::host::*;

fn pauses(tries: &[Try]) -> Vec<f64> {
    let end = |ended: &Try| ended.started_at + Duration::from_millis(ended.took_ms.into());
    tries.windows(2).map(|pair| pair[1].started_at.since(end(&pair[0])).as_secs_f64()).collect()
}

#[test]
fn six_tries_with_pauses_a_fifth_longer_or_shorter_at_random() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}concurrency = 500"));
    sim.answer(|_| (10 * SECOND, status(200).1));
    let ids: Vec<_> = (0..200).map(|_| sim.post("{}")).collect();
    sim.run_for(DAY);

    let mut factors = Vec::new();
    for id in ids {
        let detail = sim.detail(id);
        assert_eq!(detail.delivery.status, DeliveryStatus::Failed);
        assert_eq!(detail.tries.len(), 6);
        assert!(detail.tries.iter().all(|it| it.outcome == Outcome::Timeout && it.took_ms == 3000));
        assert!(detail.tries.windows(2).all(|pair| pair[0].next_at == Some(pair[1].started_at)));
        factors.extend(
            pauses(&detail.tries).iter().zip([2.0, 4.0, 8.0, 16.0, 32.0]).map(|(pause, plain)| pause / plain),
        );
    }
    assert!(factors.iter().all(|factor| (0.799..=1.2).contains(factor)));
    for quarter in [0.8, 0.9, 1.0, 1.1] {
        let count = factors.iter().filter(|factor| (quarter..quarter + 0.1).contains(*factor)).count();
        assert!((200..300).contains(&count), "{count} of 1000 factors are from {quarter}");
    }
}

#[test]
fn a_resend_gives_six_more_tries_under_the_same_key_and_never_twelve() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.answer(|_| status(500));
    let id = sim.post("{}");
    sim.run_for(DAY);
    assert!(sim.call(&api::ResendDelivery { id, again: false }).changed);
    assert!(!sim.call(&api::ResendDelivery { id, again: false }).changed);
    sim.run_for(DAY);

    let tries = sim.detail(id).tries;
    assert_eq!(tries.iter().map(|it| it.number).collect::<Vec<_>>(), (1..=12).collect::<Vec<_>>());
    assert!((1.6..=2.4).contains(&pauses(&tries)[6]), "the schedule starts again");
    assert!(sim.seen.iter().all(|seen| seen.key == sim.seen[0].key));
}

#[test]
fn patient_tries_for_about_three_days() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = 'patient'"));
    sim.answer(|_| status(503));
    let id = sim.post("{}");
    sim.run_for(10 * DAY);
    assert_eq!(sim.delivery(id).status, DeliveryStatus::Failed);
    let span = sim.seen.last().unwrap().at.since(sim.seen[0].at);
    assert!((DAY * 5 / 2..DAY * 7 / 2).contains(&span), "{span:?}");
    assert_eq!(sim.seen[0].timeout, 15 * SECOND);
}

#[test]
fn only_patient_honours_retry_after_and_only_within_bounds() {
    for (retry, header, seconds) in [
        ("patient", "120", 120.0..=120.0),
        ("patient", "Fri, 15 Jan 2027 08:10:00 GMT", 599.0..=600.0),
        ("patient", "99999999999", 21_600.0..=21_600.0),
        ("patient", "0", 4.0..=6.0),
        ("patient", "soon", 4.0..=6.0),
        ("quick", "120", 1.6..=2.4),
    ] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}retry = '{retry}'"));
        sim.answer(move |_| {
            (
                Duration::ZERO,
                TryResult::Answered { status: 429, retry_after: Some(header.into()), body: Vec::new() },
            )
        });
        let id = sim.post("{}");
        sim.run_for(DAY);
        let pause = pauses(&sim.detail(id).tries)[0];
        assert!(seconds.contains(&pause), "{retry} paused {pause} s for {header}");
    }
}

#[test]
fn an_interrupted_try_does_not_count_and_waits_out_its_timeout() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}timeout = '100s'"));
    sim.answer(|_| status(500));
    let id = sim.post("{}");
    sim.restart();
    assert_eq!(sim.detail(id).tries[0].outcome, Outcome::Interrupted);
    sim.run_for(DAY);

    assert!((100..105).contains(&sim.seen[1].at.since(sim.seen[0].at).as_secs()));
    let counted: Vec<_> = sim.detail(id).tries.iter().map(|it| it.counted).collect();
    assert_eq!(counted, [false, true, true, true, true, true, true]);
}

#[test]
fn a_lone_try_from_the_queue_keeps_its_claim() {
    for crashes in [false, true] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}timeout = '100s'"));
        sim.answer(|_| (MINUTE, status(200).1));
        for id in ["first", "second"] {
            sim.commit(vec![sim.arrival(id, "{}")], false);
            sim.run_for(SECOND);
            if crashes && id == "first" {
                sim.restart();
            }
        }
        sim.run_for(DAY);

        let start = sim.seen[0].at;
        let seen: Vec<_> = sim.seen.iter().map(|it| (&*it.sender_id, it.at.since(start).as_secs())).collect();
        let again = crashes.then_some(("first", 102));
        assert_eq!(seen, Vec::from_iter([("first", 0), ("second", 1)].into_iter().chain(again)));
    }
}

#[test]
fn a_delivery_that_crashes_the_server_backs_off_then_runs_alone_then_fails() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.answer(|_| (2 * SECOND, status(200).1));
    let poison = sim.post("{}");
    let (mut poison_tries, mut company) = (Vec::new(), Vec::new());
    for _ in 0..400 {
        sim.post("{}");
        while let Some(at) = sim.next_happening().filter(|at| *at < sim.now + SECOND / 2) {
            if sim.nodes[0].reports.iter().any(|(_, report)| report.try_id.delivery == poison) {
                break;
            }
            sim.now = sim.now.max(at);
            sim.commit(Vec::new(), true);
            sim.maintain(switchboard_shared::HubNumber::LEADER);
        }
        if sim.nodes[0].reports.iter().any(|(_, report)| report.try_id.delivery == poison) {
            poison_tries.push(sim.now);
            company.push(sim.nodes[0].reports.len() - 1);
            sim.restart();
        }
        sim.now = sim.now + SECOND;
    }
    sim.run_for(MINUTE);

    let failed = sim.deliveries(Some(DeliveryStatus::Failed));
    assert_eq!(failed.iter().map(|it| it.id).collect::<Vec<_>>(), [poison]);
    assert!(failed[0].note.as_ref().unwrap().contains("interrupted"));
    assert!(poison_tries[7].since(poison_tries[6]) > MINUTE);
    assert!(company[..4].iter().any(|others| *others > 0) && company[4..] == [0; 4], "{company:?}");
    assert_eq!(sim.overview().deliveries.waiting, 0);
}

#[test]
fn a_try_that_its_host_could_not_start_leaves_no_trace() {
    let mut sim = Sim::new(ONE_ROUTE);
    let mut replies = vec![status(200), (Duration::ZERO, TryResult::NotStarted)];
    sim.answer(move |_| replies.pop().unwrap());
    let id = sim.post("{}");
    sim.run_for(MINUTE);
    assert_eq!(
        sim.detail(id).tries.iter().map(|it| (it.number, it.outcome)).collect::<Vec<_>>(),
        [(1, Outcome::Delivered)]
    );
}

#[test]
fn one_bad_member_does_not_fail_its_group() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.disk().poison.replace(Some("bad".into()));
    let group = ["first", "bad", "last"].map(|id| sim.arrival(id, "{}"));
    let answers = sim.commit(group.into(), true);
    assert_eq!(answers.iter().map(|answer| answer.status.as_u16()).collect::<Vec<_>>(), [200, 503, 200]);
    sim.run_for(MINUTE);
    assert_eq!(sim.seen.iter().map(|seen| &seen.sender_id).collect::<Vec<_>>(), ["first", "last"]);
}

#[test]
fn a_webhook_is_routed_by_the_config_of_its_commit() {
    let mut sim = Sim::new(ONE_ROUTE);
    let arrival = sim.arrival("e", "{}");
    sim.apply(&ONE_ROUTE.replace("out\"]", "new\"]").replace("destinations.out", "destinations.new"))
        .unwrap();
    sim.commit(vec![arrival], false);
    let waiting = sim.deliveries(None).remove(0);
    assert_eq!((&*waiting.destination, waiting.wait), ("new", Some(Wait::Queued { since: sim.now })));
}

#[test]
fn an_idle_hub_asks_to_be_woken_only_for_retention() {
    let mut sim = Sim::new(ONE_ROUTE);
    assert_eq!(sim.hub().next_wake(), None);
    let (posted_at, arrival) = (sim.now, sim.arrival("e", "{}"));
    sim.commit(vec![arrival], false);
    sim.run_for(SECOND);
    assert_eq!(sim.hub().next_wake(), Some(posted_at + 90 * DAY));
}

#[test]
fn a_body_that_cannot_be_read_fails_its_own_delivery_alone() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.call(&api::PauseDestination { name: name("out") });
    let [damaged, whole] = ["{}", "{}"].map(|body| sim.post(body));
    sim.disk().sqlite.execute("UPDATE events SET body = x'ff' WHERE sender_id = 'e1'", &[]).unwrap();
    sim.restart();
    sim.call(&api::ResumeDestination { name: name("out") });
    sim.run_for(SECOND);
    assert!(sim.delivery(damaged).note.unwrap().contains("damaged"));
    assert_eq!(
        [damaged, whole].map(|id| sim.delivery(id).status),
        [DeliveryStatus::Failed, DeliveryStatus::Delivered]
    );
}

#[test]
fn a_retry_keeps_its_time_behind_a_backlog() {
    let mut sim = Sim::new(&format!("{ONE_ROUTE}concurrency = 1"));
    let mut is_first = true;
    sim.answer(move |_| (SECOND / 10, status(if std::mem::take(&mut is_first) { 500 } else { 200 }).1));
    let ids: Vec<_> = (0..200).map(|_| sim.post("{}")).collect();
    sim.run_for(DAY);

    let tries = sim.detail(ids[0]).tries;
    assert!(tries[1].started_at.since(tries[0].next_at.unwrap()) <= SECOND / 10, "{tries:?}");
    assert_eq!((sim.seen.len(), sim.destination("out").deliveries.delivered), (201, 200));
}

#[test]
fn a_replay_makes_nothing_for_a_destination_that_was_removed() {
    for raw in [false, true] {
        let mut sim = Sim::new(&format!("{ONE_ROUTE}rate = '2/s'"));
        (0..300).for_each(|_| _ = sim.post("{}"));
        sim.run_for(5 * MINUTE);
        let task = Task::Replay { filter: Default::default(), to: Some(name("out")), raw };
        let id = sim.call(&api::StartJob { task, expected: None, id: None }).id;
        sim.run_for(10 * SECOND);
        let without = ONE_ROUTE
            .split("[destinations")
            .next()
            .unwrap()
            .replace(r#"{ source = "in", to = ["out"] }"#, "");
        sim.apply_with(&without, true).unwrap();
        sim.run_for(DAY);
        assert_eq!(sim.overview().deliveries.waiting, 0);
        assert_eq!(sim.call(&api::GetJob { id }).note.unwrap(), "Stopped, because out was removed.");
    }
}
