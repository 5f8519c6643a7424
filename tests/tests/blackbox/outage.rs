//! A night without the ERP.

use serde_json::json;
use switchboard_tests::*;

use crate::support::*;

on_every_host!(five_thousand_events_outlast_a_dead_destination);

const ORDERS: usize = 200;
const STEPS: u64 = 25;
const EVENTS: usize = ORDERS * STEPS as usize;
const PER_SECOND: usize = 500;

async fn five_thousand_events_outlast_a_dead_destination(host: Host) {
    let erp = Receiver::answering(Reply::status(503)).await;
    let (warehouse, pager) = (Receiver::start().await, Receiver::start().await);
    let policy = json!({ "retry": "patient", "ordered": true, "rate": format!("{PER_SECOND}/s") });
    let setup = Setup::erp(&erp, policy).receiver("warehouse", &warehouse, json!({}));
    let server = Server::with(host, &setup.everything_to(&["warehouse"]).alerts_to(&pager)).await;

    send_orders(&server.sender("shop").await, ORDERS, 0..STEPS).await;
    assert_mentions(&alert_text(&pager, "destination.down").await, &["erp"]);
    assert!(warehouse.count() > 0, "the warehouse got nothing while events came in");
    assert_eq!(server.drained("warehouse").await.deliveries.delivered, EVENTS as u64);
    let down = server.destination("erp").await;
    assert_eq!((down.deliveries.waiting, down.deliveries.failed), (EVENTS as u64, 0));
    assert!(erp.count() < 300, "the dead destination got {} tries", erp.count());

    // The next probe can be a minute away, so the operator asks for one now.
    erp.answer(Reply::ok());
    server.resume("erp").await;
    assert_eq!(server.drained("erp").await.deliveries.delivered, EVENTS as u64);
    assert_complete_and_in_order(&erp.accepted(), ORDERS, STEPS);
    assert_within_rate(&server, "erp", PER_SECOND).await;
    assert_mentions(&alert_text(&pager, "destination.recovered").await, &["erp"]);
    assert_eq!(warehouse.count(), EVENTS);
}
