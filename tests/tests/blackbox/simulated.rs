//! The destinations inside the server, and their switches.

use serde_json::json;
use switchboard_shared::{
    api::{ErrorCode, SetMode},
    model::{DeliveryStatus, Mode, Outcome, Target},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(each_mode_applies_a_delivery_once);

async fn each_mode_applies_a_delivery_once(host: Host) {
    let modes = [
        ("accounting", Mode::Healthy),
        ("warehouse", Mode::Off),
        ("team-chat", Mode::Slow),
        ("crm", Mode::FailTwice),
    ];
    let setup = modes.iter().fold(Setup::default(), |setup, (name, _)| setup.simulated(name, brisk(6)));
    let setup = setup.destination("unset", json!({})).everything_to(&modes.map(|(name, _)| name));
    let mut server = Server::with(host, &setup).await;
    for (destination, mode) in modes {
        server.set_mode(destination, mode).await;
    }
    assert!(server.client.call(&SetMode { name: name("unset"), mode: Mode::Off }).await.is_err());
    server.refuses(SetMode { name: name("nobody"), mode: Mode::Off }, ErrorCode::NotFound).await;
    let event = server.sender("shop").await.event("order-1", "orders/paid").accept().await;

    assert_eq!(statuses(&server.ended(event, "accounting").await), [200]);
    assert_eq!(statuses(&server.ended(event, "crm").await), [500, 500, 200]);
    let slow = server.ended(event, "team-chat").await;
    assert_eq!(outcomes(&slow), [Outcome::Timeout, Outcome::Delivered]);
    assert!(slow.tries[0].took_ms >= 3000, "{slow:?}");
    let off = server.ended(event, "warehouse").await;
    assert_eq!((off.delivery.status, statuses(&off)), (DeliveryStatus::Failed, vec![503; 6]));
    assert_eq!(server.ledger("warehouse").await, []);

    // Switches and ledgers are stored.
    server.restart().await;
    let target = server.destination("warehouse").await.target;
    assert_eq!(target, Target::Simulated { mode: Mode::Off, applied: 0, repeats: 0 });
    server.set_mode("warehouse", Mode::Healthy).await;
    server.resend(off.delivery.id).await;
    assert_eq!(server.ended(event, "warehouse").await.delivery.tries, 7);

    for (destination, mode, repeats) in [
        ("accounting", Mode::Healthy, 0),
        ("warehouse", Mode::Healthy, 0),
        ("team-chat", Mode::Slow, 1),
        ("crm", Mode::FailTwice, 0),
    ] {
        let delivery = server.ended(event, destination).await.delivery;
        let [entry] = &server.ledger(destination).await[..] else { panic!("{destination} needs one entry") };
        assert_eq!((entry.key, &*entry.sender_id, entry.repeats), (delivery.key, "order-1", repeats));
        assert!(entry.applied_at.is_some());
        let target = server.destination(destination).await.target;
        assert_eq!(target, Target::Simulated { mode, applied: 1, repeats: repeats.into() });
    }
}
