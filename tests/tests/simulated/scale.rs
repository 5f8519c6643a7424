//! Work is in proportion to what changed, whatever the size of the config and the tables.

use switchboard_engine::transport::TryResult;
use switchboard_shared::{
    api,
    model::{EventFilter, JobState, Overview, Task},
};

use crate::host::*;

/// Source `in` goes to `out`, and source `all` to every destination.
fn with_destinations(count: usize, hubs: u8) -> Sim {
    let names: Vec<_> = (1..count).map(|number| format!("d{number}")).collect();
    let tables: String = names
        .iter()
        .map(|name| format!("[destinations.{name}]\nurl = 'https://{name}.example/'\n"))
        .collect();
    let routes = format!(
        "}}, {{ source = 'all', to = {names:?} }}]\nsources.all = {{ scheme = 'github', secret = 'simulated' }}"
    );
    let mut sim = Sim::seeded(0, hubs, &(ONE_ROUTE.replacen("}]", &routes, 1) + &tables));
    sim.post_webhook(
        switchboard_engine::Webhook { source: name("all"), ..sim.signed("everyone", "{}") },
        true,
    );
    sim.run_for(MINUTE);
    sim
}

/// The statements and bytes that `work` costs on hub 0.
fn cost(sim: &mut Sim, work: impl FnOnce(&mut Sim)) -> (u64, u64) {
    let disk = sim.disk();
    let before = (disk.statements_run.get(), disk.bytes_written.get());
    work(sim);
    (disk.statements_run.get() - before.0, disk.bytes_written.get() - before.1)
}

#[test]
fn five_hundred_destinations_cost_about_what_five_do() {
    let [few, many] = [5, 500].map(|count| {
        let mut sim = with_destinations(count, 1);
        sim.call(&api::PauseDestination { name: name("d1") });
        sim.answer(|_| status(500));
        let failing = cost(&mut sim, |sim| {
            (0..20).for_each(|_| _ = sim.post("{}"));
            sim.run_for(5 * MINUTE);
        });
        let pausing = cost(&mut sim, |sim| drop(sim.call(&api::PauseDestination { name: name("d2") })));
        [failing, pausing, cost(&mut sim, Sim::restart)]
    });
    for ((statements, bytes), (more_statements, more_bytes)) in few.into_iter().zip(many) {
        assert!(
            more_statements <= statements + statements / 10 && more_bytes <= bytes * 2,
            "{few:?} {many:?}"
        );
    }
}

#[test]
fn a_poll_carries_only_what_changed_and_adds_up_to_the_whole() {
    for hubs in [1, 4] {
        let mut sim = with_destinations(500, hubs);
        let first = sim.call(&api::PollChanges::default());
        let (mut cursor, mut known) = (first.cursor, first.overview);
        sim.answer(|seen| status(if seen.try_id.number < 3 { 500 } else { 200 }));
        for step in 0..12 {
            match step {
                4 => drop(sim.call(&api::PauseDestination { name: name("d7") })),
                6 => drop(sim.post_webhook(sim.signed_with("wrong", "forged", "{}"), true)),
                _ => drop(sim.post(&format!(r#"{{"k":{step}}}"#))),
            }
            sim.run_for(if step == 11 { 10 * MINUTE } else { 2 * SECOND });
            let poll = api::PollChanges { cursor: Some(cursor), wait_seconds: Some(0), only_changed: true };
            let response = sim.raw(&poll, None);
            let changes: switchboard_shared::model::Changes = response.parse().unwrap();
            assert!(changes.partial && response.body.len() < 12_000, "{} bytes", response.body.len());
            (cursor, known) = (changes.cursor, Overview::updated_by(&known, changes.overview));
            assert_eq!(known, sim.overview(), "step {step} on {hubs} hubs");
        }
    }
}

#[test]
fn a_delivery_takes_about_its_size_on_disk() {
    let template = r#"to = ["out"], template = '{"text": {{ body.text }}}'"#;
    let mut sim = Sim::new(&ONE_ROUTE.replace(r#"to = ["out"]"#, template));
    sim.answer(|seen| {
        let body = format!("{:0900}", seen.try_id.number).into_bytes();
        (
            SECOND / 100,
            TryResult::Answered {
                status: if seen.try_id.number < 2 { 500 } else { 200 },
                retry_after: None,
                body,
            },
        )
    });
    let size = |sim: &mut Sim| sim.overview().server.storage_bytes;
    let before = size(&mut sim);
    let last = (0..200).map(|_| sim.post(&format!(r#"{{"text":"{}"}}"#, "x".repeat(900)))).last().unwrap();
    sim.run_for(MINUTE);
    // A body and two answers of 900 bytes each, and the rows that hold them.
    assert!((size(&mut sim) - before) / 200 < 4000, "{}", (size(&mut sim) - before) / 200);
    let detail = sim.detail(last);
    assert!(detail.tries.iter().map(|ended| ended.answer.parse::<u32>().unwrap()).eq([1, 2]));
    assert_eq!(detail.body.unwrap().len(), 912);

    sim.call(&api::EraseEvent { id: last.event });
    assert_eq!(sim.disk().number("SELECT count(*) FROM texts"), 199 * 3);
    sim.run_for(100 * DAY);
    assert_eq!(sim.disk().number("SELECT count(*) FROM texts"), 0);
}

#[test]
fn a_recheck_of_an_old_refusal_widens_no_search() {
    let mut sim = Sim::new(ONE_ROUTE);
    assert_eq!(sim.post_webhook(sim.signed_with("next", "late", "{}"), true).status, 401);
    sim.post("{}");
    let until = sim.now + SECOND;
    sim.run_for(DAY);
    (0..300).for_each(|_| _ = sim.post("{}"));
    sim.run_for(DAY);
    sim.call(&api::RotateSourceSecret { name: name("in"), secret: Some("next".into()) });
    let job = sim.call(&api::StartJob { task: Task::Recheck { source: None }, expected: None, id: None });
    sim.run_for(MINUTE);
    assert_eq!(sim.call(&api::GetJob { id: job.id }).state, JobState::Done);

    let (filter, rows_before) =
        (EventFilter { until: Some(until), ..Default::default() }, sim.disk().rows_read.get());
    let found = sim.call(&api::ListEvents { filter, ..Default::default() }).items;
    assert_eq!(found.iter().map(|event| &*event.sender_id).collect::<Vec<_>>(), ["late", "e1"]);
    assert!(sim.disk().rows_read.get() - rows_before < 10);
}
