//! What an earlier release accepted and today's refuses must not stop a server that has it stored.

use switchboard_engine::sql::Sql;
use switchboard_shared::{api, model::DeliveryStatus};

use crate::host::*;

#[test]
fn a_stored_route_that_no_longer_compiles_fails_only_its_deliveries() {
    let config = r#"
        routes = [{ source = "in", when = "body.order_id == 7", to = ["out"] }, { source = "in", to = ["other"] }]
        sources.in = { scheme = "github", secret = "simulated" }
        sources.pay = { scheme = "stripe", secret = "whsec_right" }
        destinations = { out.url = "https://out.example/", other.url = "https://other.example/" }
    "#;
    let mut sim = Sim::new(config);
    let spoil =
        "UPDATE meta SET value = replace(replace(value, 'order_id', 'order-id'), 'whsec_right', 'sk_test_1')";
    sim.disk().execute(spoil, &[]).unwrap();
    sim.restart();

    let broken = sim.post(r#"{"order_id":7}"#);
    sim.run_for(SECOND);
    let failed = sim.delivery(broken);
    assert_eq!(failed.status, DeliveryStatus::Failed);
    assert!(failed.note.unwrap().contains(r#"body["order-id"]"#));
    assert_eq!(sim.seen.iter().map(|seen| &*seen.destination).collect::<Vec<_>>(), ["other"]);

    // Neither mistake stands in the way of mending the other.
    sim.call(&api::RotateSourceSecret { name: name("pay"), secret: Some("whsec_right".into()) });
    sim.apply(config).unwrap();
    sim.call(&api::ResendDelivery { id: broken, again: false });
    sim.run_for(SECOND);
    assert_eq!(sim.delivery(broken).status, DeliveryStatus::Delivered);
}
