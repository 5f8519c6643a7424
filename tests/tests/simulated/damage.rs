//! Nothing stops the server for ever: not a damaged row, and not a job that crashes it.

use switchboard_engine::sql::Sql;
use switchboard_shared::{
    api,
    model::{DeliveryStatus, EventFilter, JobState, Task},
};

use crate::{disk::Fault, host::*};

/// Three waiting deliveries, of which `statement` damages the second, and what became of each.
fn after_damage(config: &str, statement: &str) -> Sim {
    let mut sim = Sim::new(config);
    sim.call(&api::PauseDestination { name: name("out") });
    let [_, second, _] =
        [1, 2, 3].map(|key| sim.post(&format!(r#"{{"k":{key},"pad":"{}"}}"#, "x".repeat(900))));
    let statement = statement.replace("SECOND", &second.event.0.number().to_string());
    assert!(sim.disk().sqlite.execute(statement.leak(), &[]).unwrap());
    sim.restart();
    sim.call(&api::ResumeDestination { name: name("out") });
    sim.run_for(MINUTE);
    sim
}

#[test]
fn a_damaged_delivery_fails_alone_and_can_be_resent() {
    let templated = ONE_ROUTE.replace(r#"to = ["out"]"#, r#"to = ["out"], template = "{{ body }}""#);
    let columns =
        ["idempotency_key = 'x'", "tries = -1", "status = 9", "ordering_key = x'00'", "body_text = 999"];
    for change in columns {
        let mut sim =
            after_damage(&templated, &format!("UPDATE deliveries SET {change} WHERE event = SECOND"));
        let failed = sim.deliveries(Some(DeliveryStatus::Failed));
        assert_eq!((sim.seen.len(), failed.len()), (2, 1), "{change}");
        assert!(failed[0].note.as_ref().unwrap().contains("damaged"), "{change}: {failed:?}");
        assert_eq!(sim.hub().health(sim.now), Ok(()));

        sim.call(&api::ResendDelivery { id: failed[0].id, again: false });
        sim.run_for(MINUTE);
        assert!(sim.seen.len() == 3 && sim.seen[2].body.starts_with(br#"{"k":2"#), "{change}");
    }
}

#[test]
fn a_delivery_whose_time_is_damaged_goes_at_once() {
    let sim = after_damage(ONE_ROUTE, "UPDATE deliveries SET due = 'soon' WHERE event = SECOND");
    assert_eq!(sim.seen.len(), 3);
}

#[test]
fn no_other_damage_holds_up_deliveries_searches_jobs_plans_or_exports() {
    for statement in [
        "UPDATE events SET body = x'ff' WHERE id = SECOND",
        "UPDATE events SET source = '', size = 'big' WHERE id = SECOND",
        "DELETE FROM events WHERE id = SECOND",
        "UPDATE deliveries SET number = 'one' WHERE event = SECOND",
        "UPDATE deliveries SET destination = '?' WHERE event = SECOND",
    ] {
        let mut sim = after_damage(ONE_ROUTE, statement);
        assert_eq!(sim.seen.len(), 2, "{statement}");
        let filter = EventFilter { text: Some("xxx".into()), ..Default::default() };
        assert!(sim.call(&api::ListEvents { filter, ..Default::default() }).items.len() >= 2, "{statement}");
        assert!(sim.deliveries(None).len() >= 2, "{statement}");
        sim.apply(&format!("{ONE_ROUTE}timeout = '9s'")).unwrap();
        sim.call(&api::PlanConfig { config: toml::from_str(ONE_ROUTE).unwrap() });

        let task = Task::Replay { filter: EventFilter::default(), to: Some(name("out")), raw: false };
        let job = sim.call(&api::StartJob { task, expected: None, id: None });
        sim.run_for(MINUTE);
        assert_eq!(sim.call(&api::GetJob { id: job.id }).state, JobState::Done, "{statement}");

        let (frames, mut copy) = (sim.raw(&api::Export::default(), None), Sim::new(ONE_ROUTE));
        assert_eq!(copy.raw(&api::Import {}, Some(frames.body)).status, 200, "{statement}");
        assert!(copy.overview().deliveries.delivered >= 4, "{statement}");
    }
}

#[test]
fn damaged_counters_are_counted_again() {
    for statement in [
        "UPDATE journal SET page = 'x'",
        r#"UPDATE journal SET page = replace(page, '"destination/out":{', '"destination/out":{"tries":[],')"#,
    ] {
        let mut sim = Sim::new(ONE_ROUTE);
        (0..70).for_each(|_| _ = sim.post("{}"));
        sim.run_for(MINUTE);
        sim.disk().sqlite.execute(statement, &[]).unwrap();
        sim.restart();
        let overview = sim.overview();
        assert_eq!((overview.sources[0].stored, overview.deliveries.delivered), (70, 70));
        sim.run_for(200 * DAY);
        assert_eq!(sim.disk().number("SELECT count(*) FROM events"), 0);
    }
}

#[test]
fn a_job_skips_the_event_that_keeps_crashing_the_server_and_says_so() {
    let mut sim = Sim::new(ONE_ROUTE);
    let events: Vec<_> = (0..150).map(|_| sim.post("{}").event).collect();
    sim.run_for(MINUTE);
    sim.disk().crashing_body.set(Some(events[120]));
    let task = Task::Replay { filter: EventFilter::default(), to: Some(name("out")), raw: false };
    let id = sim.call(&api::StartJob { task, expected: None, id: None }).id;
    sim.run_for(10 * MINUTE);
    let job = sim.call(&api::GetJob { id });
    assert_eq!((job.state, job.changed, job.skipped, sim.crashes), (JobState::Done, 149, 1, 4));
    assert!(job.note.unwrap().contains(&events[120].to_string()));
}

#[test]
fn health_fails_while_nothing_can_be_stored_or_delivered() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.answer(|_| status(503));
    sim.post("{}");
    sim.run_for(SECOND / 2);
    sim.disk().fault.set(Some(Fault::Full(u32::MAX)));
    sim.run_for(MINUTE);
    assert!(sim.hub().health(sim.now).unwrap_err().message.contains("Nothing can be delivered"));
    assert_eq!(sim.post_webhook(sim.signed("next", "{}"), true).status, 503);
    assert!(sim.hub().health(sim.now).unwrap_err().message.contains("cannot be stored"));

    sim.disk().fault.set(None);
    sim.run_for(11 * SECOND);
    assert_eq!(sim.hub().health(sim.now), Ok(()));

    sim.answer(|_| (SECOND / 100, switchboard_engine::transport::TryResult::NotStarted));
    sim.post("{}");
    sim.run_for(MINUTE);
    assert!(sim.hub().health(sim.now).unwrap_err().message.contains("does not send"));
}

#[test]
fn a_job_does_not_take_failing_storage_for_a_crash() {
    let mut sim = Sim::new(ONE_ROUTE);
    sim.post("{}");
    let task = Task::Replay { filter: EventFilter::default(), to: Some(name("out")), raw: false };
    sim.call(&api::StartJob { task, expected: None, id: None });
    for fault in [Some(Fault::Commit(0)), None] {
        sim.disk().fault.set(fault);
        sim.maintain(switchboard_shared::HubNumber::LEADER);
        sim.now = sim.now + 2 * SECOND;
    }
    // The second transaction made the step again, and counted no attempt.
    assert_eq!(sim.overview().jobs, []);
}

/// Has two events of one type and size, which share the id `body.id`.
fn reused_id(sim: &Sim) -> [switchboard_engine::Arrival; 2] {
    ["a", "b"].map(|id| sim.arrival(id, &format!(r#"{{"id":1,"k":"{id}"}}"#)))
}

fn with_own_ids() -> Sim {
    Sim::new(
        &ONE_ROUTE.replace(
            r#""github""#,
            "'hmac', header = 'x-hub-signature-256', prefix = 'sha256=', id = 'body.id'",
        ),
    )
}

#[test]
fn a_read_that_fails_never_makes_another_event_a_repeat() {
    for statements in 0..10 {
        let mut sim = with_own_ids();
        let [first, second] = reused_id(&sim);
        let first = stored_as(&sim.commit(vec![first], false)[0]).unwrap();
        sim.disk().fault.set(Some(Fault::Statement(statements)));
        assert_ne!(stored_as(&sim.commit(vec![second], false)[0]), Some(first), "after {statements}");
    }
}

#[test]
fn an_event_is_no_repeat_of_one_whose_body_is_damaged() {
    let mut sim = with_own_ids();
    let [first, second] = reused_id(&sim);
    let first = stored_as(&sim.commit(vec![first], false)[0]).unwrap();
    assert!(sim.disk().sqlite.execute("UPDATE events SET body = x'ff'", &[]).unwrap());
    assert_ne!(stored_as(&sim.commit(vec![second], false)[0]).unwrap(), first);
}
