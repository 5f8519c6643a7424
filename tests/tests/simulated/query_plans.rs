//! No statement reads a large table from end to end, or needs more than Cloudflare allows.

use std::collections::BTreeSet;

use switchboard_engine::{
    Upload,
    sql::{Row, Sql, Value},
};
use switchboard_shared::{
    api,
    model::{DeliveryFilter, DeliveryStatus, Order, Task},
};

use crate::{chaos::Run, disk::Disk, host::*};

/// Tables that are small by construction, and the one sort of the whole queue, made only while it is short.
const MAY_BE_SCANNED: [&str; 6] = [
    "SCAN sqlite_master",
    "SCAN jobs",
    "SCAN journal",
    "SCAN CONSTANT ROW",
    "SCAN (subquery",
    "SCAN d USING INDEX queue",
];

/// What the simulation does not get to.
fn tour(sim: &mut Sim) {
    let large = sim.post(&"x".repeat(300_000)).event;
    let mut forged = sim.signed("forged", "{}");
    forged.upload = Upload::Body(vec![0; 20 << 20].into());
    sim.commit(
        vec![sim.hub().settings().inspect(forged.clone()), sim.hub().settings().inspect(forged)],
        true,
    );
    sim.call(&api::StartJob { task: Task::Recheck { source: Some(name("in")) }, expected: None, id: None });
    sim.run_for(DAY);
    sim.call(&api::EraseEvent { id: large });
    sim.call(&api::ListRefusals::default());
    sim.call(&api::ListRefusals { source: Some(name("in")), ..Default::default() });
    sim.call(&api::ListActions::default());
    sim.call(&api::ListJobs::default());
    sim.call(&api::PauseDestination { name: name("out") });
    sim.post("{}");
    for status in [DeliveryStatus::Waiting, DeliveryStatus::Failed] {
        let filter = DeliveryFilter { status: Some(status), ..Default::default() };
        sim.call(&api::ListDeliveries { filter, order: Some(Order::Newest), ..Default::default() });
    }
    let frames = sim.raw(&api::Export::default(), None).body;
    assert_eq!(sim.raw(&api::Import {}, Some(frames)).status, 200);
    sim.run_for(100 * DAY);
}

#[test]
fn every_statement_finds_its_rows_through_an_index() {
    let mut statements = BTreeSet::new();
    for seed in 0..8 {
        let mut sim = Run::from_seed(seed, &Disk::several(1)).sim;
        if seed == 0 {
            tour(&mut sim);
        }
        statements.extend(sim.disk().statements.take());
    }
    assert!(statements.len() > 65, "only {} statements ran", statements.len());
    let disk = Sim::new(ONE_ROUTE).disk();
    for statement in statements
        .into_iter()
        .filter(|statement| !statement.starts_with("CREATE") && !statement.starts_with("ALTER"))
    {
        assert!(
            statement.matches('?').count() <= 100
                && !statement.contains("LIKE")
                && !statement.contains("GLOB")
        );
        let mut check = |row: &dyn Row| {
            let Value::Text(step) = row.column(3)? else { panic!("a plan without text") };
            let is_allowed =
                !step.starts_with("SCAN") || MAY_BE_SCANNED.iter().any(|allowed| step.starts_with(allowed));
            assert!(is_allowed, "{step} in {statement}");
            Ok(())
        };
        disk.sqlite.query(format!("EXPLAIN QUERY PLAN {statement}").leak(), &[], &mut check).unwrap();
    }
}
