//! The guarantees of docs/guarantees.md, checked against what senders and destinations really saw.

use std::collections::{BTreeMap, BTreeSet};

use switchboard_shared::{
    DeliveryId, EventId, Timestamp, api,
    model::{DeliveryStatus, DestinationStatus, EventFilter, Outcome, Target, Wait},
};

use crate::host::{Seen, Sim};

#[derive(Default)]
pub struct Witness {
    /// What each sender's id was answered 200 with, and the event's key.
    pub accepted: BTreeMap<String, (EventId, u8)>,
    /// Whether an operator ever asked for something to be cancelled.
    pub cancelled: BTreeSet<DeliveryId>,
    pub cancelled_in_bulk: bool,
    keys: BTreeMap<DeliveryId, String>,
    /// When each delivery's latest try leaves the network.
    busy_until: BTreeMap<DeliveryId, Timestamp>,
    /// The starts of tries, by destination, since the clock or the config last changed.
    starts: BTreeMap<String, Vec<Timestamp>>,
    checked: usize,
}

impl Witness {
    pub fn accept(&mut self, sender_id: &str, event: EventId, key: u8) {
        let (first, _) = self.accepted.entry(sender_id.to_owned()).or_insert((event, key));
        assert_eq!(*first, event, "{sender_id} was stored twice");
    }

    /// A clock that jumps forward can end a claim early, and no gateway can tell.
    pub fn clock_jumped(&mut self) {
        self.busy_until.clear();
        self.starts.clear();
    }

    pub fn rates_changed(&mut self) {
        self.starts.clear();
    }

    /// Call it after every turn, before anything else happens.
    pub fn check_new_tries(&mut self, sim: &mut Sim) {
        if self.checked < sim.seen.len() {
            let destinations = sim.overview().destinations;
            while let Some(seen) = sim.seen.get(self.checked).cloned() {
                self.checked += 1;
                self.check_try(
                    sim,
                    &seen,
                    destinations.iter().find(|it| *it.name == seen.destination).unwrap(),
                );
            }
        }
    }

    fn check_try(&mut self, sim: &mut Sim, seen: &Seen, destination: &DestinationStatus) {
        let id = seen.ticket.delivery;
        assert_eq!(*self.keys.entry(id).or_insert(seen.key.clone()), seen.key, "the key of {id} changed");

        let delivery = sim.delivery(id);
        assert_eq!(delivery.tries, seen.ticket.number, "a try of {id} was sent before it was recorded");

        let own_reports: Vec<_> =
            sim.reports.iter().filter(|(_, report)| report.ticket.delivery == id).collect();
        let earlier_ends = self.busy_until.get(&id).copied().unwrap_or_default();
        assert!(own_reports.len() == 1 && earlier_ends <= seen.at, "{id} has two tries in flight");
        let (reported_at, report) = own_reports[0];
        let is_lost = matches!(report.ending, switchboard_engine::outbound::Ending::Lost);
        self.busy_until.insert(
            id,
            if is_lost { seen.at + seen.timeout } else { (*reported_at).min(seen.at + seen.timeout) },
        );

        assert_eq!(destination.paused, None, "{id} was sent to a paused destination");
        assert!(destination.in_flight <= destination.policy.concurrency, "too many tries in flight");
        if let Some(rate) = destination.policy.rate {
            let starts = self.starts.entry(seen.destination.clone()).or_default();
            starts.push(seen.at);
            let in_window = starts.iter().filter(|start| **start + rate.per.0 > seen.at).count();
            assert!(in_window <= rate.count as usize, "{in_window} tries in a window of {rate}");
        }
        if let (true, Some(&(_, key))) = (destination.policy.ordered, self.accepted.get(&seen.sender_id)) {
            for &(event, _) in
                self.accepted.values().filter(|(event, other)| *other == key && *event < id.event)
            {
                let earlier = sim.call(&api::GetEvent { id: event }).deliveries;
                let overtaken = earlier
                    .iter()
                    .find(|it| it.destination == delivery.destination && !it.status.is_finished());
                assert!(overtaken.is_none(), "{id} overtook {overtaken:?}");
            }
        }
    }

    /// What the server shows agrees with its tables, and whatever waits says why and will be woken.
    pub fn check_books(&self, sim: &mut Sim) {
        let (overview, deliveries) = (sim.overview(), sim.deliveries(None));
        assert_eq!(deliveries.len() as u64, sim.disk.number("SELECT count(*) FROM deliveries"));
        let stored: u64 = overview.sources.iter().map(|source| source.stored).sum();
        assert_eq!(stored, sim.disk.number("SELECT count(*) FROM events"));
        for status in [
            DeliveryStatus::Waiting,
            DeliveryStatus::Failed,
            DeliveryStatus::Delivered,
            DeliveryStatus::Cancelled,
        ] {
            let expected: Vec<_> = deliveries.iter().filter(|it| it.status == status).cloned().collect();
            assert_eq!(overview.deliveries.of(status), expected.len() as u64, "the count of {status} is off");
            assert_eq!(sim.deliveries(Some(status)), expected);
        }
        for delivery in &deliveries {
            assert_eq!(delivery.wait.is_some(), delivery.status == DeliveryStatus::Waiting);
            if matches!(
                delivery.wait,
                Some(Wait::Queued { .. } | Wait::Retry { .. } | Wait::Rate | Wait::Breaker { .. })
            ) {
                let soon = sim.now + 5 * crate::host::DAY;
                assert!(
                    sim.next_happening().is_some_and(|at| at < soon),
                    "{} waits, and nothing will wake it",
                    delivery.id
                );
            }
        }
    }

    /// Once every destination has been well for long enough, and every failed delivery resent.
    pub fn check_the_end(&self, sim: &mut Sim, succeeded: &BTreeSet<String>, destinations: &[&str]) {
        self.check_books(sim);
        let deliveries = sim.deliveries(None);
        for (sender_id, (event, _)) in &self.accepted {
            let filter = EventFilter { sender_id: Some(sender_id.clone()), ..Default::default() };
            let stored = sim.call(&api::ListEvents { filter, ..Default::default() }).items;
            assert_eq!(stored.iter().map(|it| it.id).collect::<Vec<_>>(), [*event], "{sender_id} got 200");
            let own = deliveries.iter().filter(|it| it.event == *event && !it.replay);
            assert_eq!(
                own.map(|it| &*it.destination).collect::<Vec<_>>(),
                destinations,
                "the deliveries of {sender_id}"
            );
        }
        let keys: BTreeSet<_> = deliveries.iter().map(|it| it.key).collect();
        assert_eq!(keys.len(), deliveries.len(), "two deliveries share a key");
        for delivery in &deliveries {
            match delivery.status {
                DeliveryStatus::Cancelled => {
                    assert!(self.cancelled_in_bulk || self.cancelled.contains(&delivery.id))
                }
                DeliveryStatus::Delivered if *delivery.destination == *"books" => {}
                DeliveryStatus::Delivered => {
                    assert!(succeeded.contains(&delivery.key.to_string()), "{delivery:?} never arrived")
                }
                _ => panic!("this never ended: {delivery:?}"),
            }
            let tries = sim.detail(delivery.id).tries;
            assert!(
                tries.iter().map(|it| it.number).eq(1..=delivery.tries),
                "a try of {} is not in its history",
                delivery.id
            );
            assert!(tries.iter().all(|it| it.outcome != Outcome::InFlight));
        }
        let ledger = sim
            .call(&api::ListLedger { name: crate::host::name("books"), cursor: None, limit: Some(500) })
            .items;
        let applied: BTreeSet<_> =
            ledger.iter().filter(|entry| entry.applied_at.is_some()).map(|entry| entry.key).collect();
        let mut delivered = deliveries
            .iter()
            .filter(|it| *it.destination == *"books" && it.status == DeliveryStatus::Delivered);
        assert!(delivered.all(|delivery| applied.contains(&delivery.key)));
        let Target::Simulated { applied: times, .. } = sim.destination("books").target else {
            unreachable!()
        };
        assert_eq!(times, applied.len() as u64, "a key was applied twice");
    }
}
