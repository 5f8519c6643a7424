//! `kill -9` at random moments under load. `SWITCHBOARD_CRASHES=100` makes it the long run.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use switchboard_shared::{
    EventId,
    model::{DeliveryCounts, Mode},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(every_event_that_got_200_arrives);

const ORDERS: usize = 8;
const SIMULATED: [(&str, Mode); 2] = [("books", Mode::Healthy), ("flaky", Mode::FailTwice)];

/// A sender that posts one order's updates, and repeats the one whose answer it never got.
struct Updates {
    order: usize,
    answered: Vec<EventId>,
}

impl Updates {
    async fn send_next(&mut self, shop: &Sender) -> bool {
        let answer = order_update(shop, self.order, self.answered.len() as u64).try_send().await;
        answer.map(|answer| self.answered.push(answer.event())).is_ok()
    }

    async fn send_until_the_crash(&mut self, shop: &Sender) {
        while self.send_next(shop).await {
            tokio::time::sleep(ms(10)).await;
        }
    }
}

async fn every_event_that_got_200_arrives(host: Host) {
    let crashes = env::var("SWITCHBOARD_CRASHES").map_or(4, |count| count.parse().unwrap());
    let (erp, in_order) = (Receiver::start().await, Receiver::start().await);
    let policy = json!({ "timeout": "2s", "retry": vec!["100ms"; 20] });
    let setup = SIMULATED.iter().fold(Setup::erp(&erp, policy.clone()), |setup, (name, _)| {
        setup.simulated(name, policy.clone()).everything_to(&[name])
    });
    let ordered = json!({ "timeout": "2s", "retry": policy["retry"], "ordered": true });
    let setup = setup.receiver("in-order", &in_order, ordered).everything_to(&["in-order"]);
    let mut server = Server::with(host, &setup).await;
    for (destination, mode) in SIMULATED {
        server.set_mode(destination, mode).await;
    }

    let shop = server.sender("shop").await;
    let mut senders: Vec<_> = (0..ORDERS).map(|order| Updates { order, answered: Vec::new() }).collect();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..crashes {
        let crash = async {
            // The load has to be flowing, however long a busy machine takes to get there.
            erp.wait_for(erp.count() + 1).await;
            tokio::time::sleep(ms(random.random_range(0..400))).await;
            server.kill();
        };
        tokio::join!(crash, join_all(senders.iter_mut().map(|sender| sender.send_until_the_crash(&shop))));
        server.restart().await;
    }
    for sender in &mut senders {
        assert!(sender.send_next(&shop).await);
    }
    server.idle().await;

    let mut answered: Vec<_> = senders.iter().flat_map(|sender| sender.answered.clone()).collect();
    answered.sort();
    let stored = server.events_from("shop").await;
    assert_eq!(stored.iter().map(|event| event.id).collect::<Vec<_>>(), answered);
    let delivered = 4 * answered.len() as u64;
    assert_eq!(server.overview().await.deliveries, DeliveryCounts { delivered, ..Default::default() });

    let mut copies = BTreeMap::<_, BTreeSet<_>>::new();
    for request in erp.received() {
        let copy = (request.key().to_owned(), request.body.clone());
        copies.entry(request.header("switchboard-event-id").to_owned()).or_default().insert(copy);
    }
    assert!(stored.iter().all(|event| copies.contains_key(&event.sender_id)), "an event did not arrive");
    assert!(copies.values().all(|copies| copies.len() == 1), "a repeat had another key or body");
    let mut arrived = steps_by_order(&in_order.received());
    for Updates { order, answered } in &senders {
        let steps = arrived.get_mut(&(*order as u64)).unwrap();
        // A crash may repeat the latest update, but never an earlier one.
        steps.dedup();
        assert_eq!(*steps, Vec::from_iter(0..answered.len() as u64));
    }
    for (destination, _) in SIMULATED {
        let ledger = server.ledger(destination).await;
        assert!(ledger.iter().rev().map(|entry| entry.delivery.event).eq(answered.iter().copied()));
        assert!(ledger.iter().all(|entry| entry.applied_at.is_some()));
    }
    println!("{crashes} crashes, {} events, {} sent twice", answered.len(), erp.count() - answered.len());
}
