//! The guarantees of docs/guarantees.md, checked against what senders and destinations really saw.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use switchboard_engine::sql::Value;
use switchboard_shared::{
    DeliveryId, EventId, HubNumber, Timestamp, api,
    model::{DeliveryStatus, EventFilter, Order, Outcome, Overview, Pause, Target, Wait},
};

use crate::host::{Seen, Sim, name};

/// Every event goes to these.
pub const DESTINATIONS: [&str; 3] = ["books", "erp", "out"];
/// The operator adds and removes this one.
pub const TRANSIENT: &str = "temp";

#[derive(Default)]
pub struct Witness {
    /// What each sender's id was answered 200 with, and the event's key.
    pub accepted: BTreeMap<String, (EventId, u8)>,
    /// Whether an operator ever asked for something to be cancelled.
    pub cancelled: BTreeSet<DeliveryId>,
    pub cancelled_in_bulk: bool,
    /// While the transient destination is removed: whether its waiting deliveries were to be discarded.
    transient_discarded: Option<bool>,
    keys: BTreeMap<DeliveryId, String>,
    /// When each delivery's latest try leaves the network.
    busy_until: BTreeMap<DeliveryId, Timestamp>,
    /// The starts of tries since the clock last jumped, by hub, its config's version, and destination.
    starts: BTreeMap<(HubNumber, u64, String), Vec<Timestamp>>,
    checked: usize,
    /// The highest value that each counter of `/metrics` has shown.
    totals: BTreeMap<String, u64>,
    /// What a console that polls for changes has put together, and its cursor.
    polled: Option<(Overview, String)>,
}

impl Witness {
    pub fn note_answer(&mut self, sender_id: &str, key: u8, event: Option<EventId>, status: StatusCode) {
        let Some(event) = event else { return assert!(status == 401 || status == 503, "{status}") };
        let (first, _) = self.accepted.entry(sender_id.to_owned()).or_insert((event, key));
        assert_eq!(*first, event, "{sender_id} was stored twice");
    }

    /// An apply whose answer was lost may still have happened.
    pub fn note_apply(&mut self, sim: &mut Sim, discard_waiting: bool) {
        let is_there = sim.call(&api::GetConfig {}).config.destinations.contains_key(TRANSIENT);
        self.transient_discarded = (!is_there).then_some(self.transient_discarded.unwrap_or(discard_waiting));
    }

    /// A clock that jumps forward can end a lease early, and no gateway can tell.
    pub fn clock_jumped(&mut self) {
        self.busy_until.clear();
        self.starts.clear();
    }

    /// Call it after every batch, before anything else happens.
    pub fn check_new_tries(&mut self, sim: &mut Sim) {
        while let Some(seen) = sim.seen.get(self.checked).cloned() {
            self.checked += 1;
            // A hub goes by the settings that it has heard of.
            let only_its_own = api::GetOverview { only: Some(seen.destination.clone()), saved: false };
            let view = sim.ask(seen.try_id.delivery.event.0.hub(), &only_its_own);
            self.check_try(sim, &seen, &view);
        }
    }

    fn check_try(&mut self, sim: &mut Sim, seen: &Seen, view: &Overview) {
        let destination = view.destinations.iter().find(|it| *it.name == seen.destination).unwrap();
        let hub = seen.try_id.delivery.event.0.hub();
        let share =
            |whole: u32| (whole + u32::from(view.server.hubs - 1 - hub.0)) / u32::from(view.server.hubs);
        let id = seen.try_id.delivery;
        assert_eq!(*self.keys.entry(id).or_insert(seen.key.clone()), seen.key, "the key of {id} changed");

        let parameters = [Value::Integer(id.event.0.number()), Value::Integer(id.number.into())];
        let recorded = sim
            .node(hub)
            .disk
            .number_for("SELECT tries FROM deliveries WHERE event = ? AND number = ?", &parameters);
        assert_eq!(recorded, u64::from(seen.try_id.number), "a try of {id} was sent before it was recorded");

        let own_reports: Vec<_> =
            sim.node(hub).reports.iter().filter(|(_, report)| report.try_id.delivery == id).collect();
        let earlier_ends = self.busy_until.get(&id).copied().unwrap_or_default();
        assert!(own_reports.len() == 1 && earlier_ends <= seen.at, "{id} has two tries in flight");
        let (reported_at, report) = own_reports[0];
        let is_lost = matches!(report.result, switchboard_engine::transport::TryResult::Lost);
        self.busy_until.insert(
            id,
            if is_lost { seen.at + seen.timeout } else { (*reported_at).min(seen.at + seen.timeout) },
        );

        assert_eq!(destination.paused, None, "{id} was sent to a paused destination");
        assert!(destination.in_flight <= share(destination.policy.concurrency), "too many tries in flight");
        if let Some(rate) = destination.policy.rate {
            let starts =
                self.starts.entry((hub, view.server.config_version, seen.destination.clone())).or_default();
            starts.push(seen.at);
            let in_window = starts.iter().filter(|start| **start + rate.per.0 > seen.at).count();
            assert!(in_window <= share(rate.count) as usize, "{in_window} tries in a window of {rate}");
        }
        if let (true, Some(&(_, key))) = (destination.policy.ordered, self.accepted.get(&seen.sender_id)) {
            for &(event, _) in
                self.accepted.values().filter(|(event, other)| *other == key && *event < id.event)
            {
                let unfinished =
                    "SELECT count(*) FROM deliveries WHERE event = ? AND destination = ? AND status < 2";
                let parameters = [Value::Integer(event.0.number()), Value::Text((&*seen.destination).into())];
                assert_eq!(
                    sim.node(event.0.hub()).disk.number_for(unfinished, &parameters),
                    0,
                    "{id} overtook {event}"
                );
            }
        }
    }

    /// What the server shows agrees with its tables, and whatever waits says why and will be woken.
    pub fn check_books(&self, sim: &mut Sim) {
        let (overview, deliveries) = (sim.overview(), sim.deliveries(None));
        let rows = |statement| sim.nodes.iter().map(|node| node.disk.number(statement)).sum::<u64>();
        assert_eq!(deliveries.len() as u64, rows("SELECT count(*) FROM deliveries"));
        let stored: u64 = overview.sources.iter().map(|source| source.stored).sum();
        assert_eq!(stored, rows("SELECT count(*) FROM events"));
        let recheckable: u64 = overview.sources.iter().map(|source| source.recheckable).sum();
        assert_eq!(recheckable, rows("SELECT count(*) FROM refusals WHERE refusal ->> 'kept'"));
        let texts_in_use = "SELECT (SELECT count(body_text) + count(answer_text) FROM deliveries) + count(answer_text) FROM earlier_tries";
        assert_eq!(rows(texts_in_use), rows("SELECT count(*) FROM texts"));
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

    /// No counter of `/metrics` ever falls, whichever hub is away or has restarted.
    pub fn check_totals(&mut self, sim: &mut Sim) {
        // A full disk cannot save what is counted in memory.
        let faults: Vec<_> = sim.nodes.iter().map(|node| node.disk.fault.take()).collect();
        let metrics = sim.raw(&api::GetMetrics {}, None).body;
        sim.nodes.iter().zip(faults).for_each(|(node, fault)| node.disk.fault.set(fault));
        let samples = str::from_utf8(&metrics).unwrap().lines().filter_map(|line| line.rsplit_once(' '));
        for (counter, value) in
            samples.filter(|(name, _)| name.contains("_total{") && !name.contains(TRANSIENT))
        {
            let value = value.parse().unwrap();
            assert!(
                self.totals.insert(counter.to_owned(), value) <= Some(value),
                "{counter} fell to {value}"
            );
        }
    }

    /// Polls that carry only what changed add up to the same figures as a whole overview.
    pub fn check_poll(&mut self, sim: &mut Sim) {
        let (known, cursor) = self.polled.take().unzip();
        let changes = sim.call(&api::PollChanges { cursor, wait_seconds: Some(0), only_changed: true });
        let polled = known
            .filter(|_| changes.partial)
            .map_or(changes.overview.clone(), |known| known.updated_by(changes.overview));
        let figures =
            |overview: &Overview| {
                let sources = overview
                    .sources
                    .iter()
                    .map(|it| format!("{} {} {} {}", it.received, it.repeats, it.refused, it.recheckable));
                let destinations = overview.destinations.iter();
                sources
                    .chain(destinations.map(|it| {
                        format!("{:?}", (&it.name, it.health, it.deliveries, it.in_flight, it.tries))
                    }))
                    .collect::<Vec<_>>()
            };
        assert_eq!(figures(&polled), figures(&sim.overview()));
        self.polled = Some((polled, changes.cursor));
    }

    /// Once all is quiet: failures and pauses were announced, and nothing was announced twice or out of turn.
    pub fn check_alerts(&self, sim: &mut Sim) {
        let filter = EventFilter { source: Some(name("switchboard")), ..Default::default() };
        let events = sim
            .call(&api::ListEvents { filter, order: Some(Order::Oldest), limit: Some(500), cursor: None })
            .items;
        let alerts: Vec<serde_json::Value> = events
            .iter()
            .map(|event| sim.raw(&api::GetEventBody { id: event.id }, None).parse().unwrap())
            .collect();
        let deliveries = sim.deliveries(None);
        for destination in sim.overview().destinations.iter().filter(|it| *it.name != *TRANSIENT) {
            let own = || alerts.iter().filter(|alert| alert["destination"] == *destination.name);
            let announced: u64 = own()
                .filter(|it| it["type"] == "deliveries.failed")
                .map(|it| it["count"].as_u64().unwrap())
                .sum();
            let (mut failed_now, mut last_tries) = (0, 0);
            for delivery in
                deliveries.iter().filter(|it| it.destination == destination.name && *it.source == *"in")
            {
                failed_now += u64::from(delivery.status == DeliveryStatus::Failed);
                if delivery.tries > 1 {
                    let tries = sim.detail(delivery.id).tries;
                    last_tries += tries
                        .iter()
                        .filter(|it| it.outcome != Outcome::Delivered && it.next_at.is_none())
                        .count() as u64;
                }
            }
            assert!(
                (failed_now..=last_tries).contains(&announced),
                "{announced} failures of {} were announced",
                destination.name
            );

            let kind = |alert: &serde_json::Value| {
                ["is down", "410 Gone, and", "has recovered"]
                    .iter()
                    .position(|words| alert["text"].as_str().unwrap().contains(words))
            };
            let (down, gone, recovered) = (0, 1, 2);
            let outages: Vec<_> = [recovered].into_iter().chain(own().filter_map(kind)).collect();
            assert!(
                outages.windows(2).all(|pair| pair != [down, down] && pair != [recovered, recovered]),
                "{outages:?}"
            );
            assert!(
                destination.paused != Some(Pause::Gone) || outages.contains(&gone),
                "{} was paused in silence",
                destination.name
            );
            let has_recovered = destination.failures_in_a_row == 0 && destination.paused.is_none();
            assert!(
                !has_recovered || outages.last() != Some(&down),
                "{} recovered in silence",
                destination.name
            );
        }
    }

    /// Once all is quiet: nothing waits for a destination whose waiting deliveries were to be discarded.
    pub fn check_discarded(&self, sim: &mut Sim) {
        let any_skipped = sim.call(&api::ListJobs::default()).items.iter().any(|job| job.skipped > 0);
        if self.transient_discarded == Some(true) && !any_skipped {
            let stranded = sim
                .deliveries(Some(DeliveryStatus::Waiting))
                .into_iter()
                .find(|it| *it.destination == *TRANSIENT);
            assert_eq!(stranded, None);
        }
    }

    /// Once every destination has been well for long enough, and every failed delivery resent.
    pub fn check_the_end(&self, sim: &mut Sim, succeeded: &BTreeSet<String>) {
        self.check_books(sim);
        let deliveries = sim.deliveries(None);
        for (sender_id, (event, _)) in &self.accepted {
            let filter = EventFilter { sender_id: Some(sender_id.clone()), ..Default::default() };
            let stored = sim.call(&api::ListEvents { filter, ..Default::default() }).items;
            assert_eq!(stored.iter().map(|it| it.id).collect::<Vec<_>>(), [*event], "{sender_id} got 200");
            let own = deliveries
                .iter()
                .filter(|it| it.event == *event && !it.replay && *it.destination != *TRANSIENT);
            assert_eq!(
                own.map(|it| &*it.destination).collect::<Vec<_>>(),
                DESTINATIONS,
                "the deliveries of {sender_id}"
            );
        }
        let firsts = deliveries.iter().filter(|it| *it.destination == *"erp" && !it.replay);
        assert_eq!(
            firsts.clone().map(|it| &it.sender_id).collect::<BTreeSet<_>>().len(),
            firsts.count(),
            "an event was stored twice"
        );
        let keys: BTreeSet<_> = deliveries.iter().map(|it| it.key).collect();
        assert_eq!(keys.len(), deliveries.len(), "two deliveries share a key");
        for delivery in &deliveries {
            match delivery.status {
                DeliveryStatus::Cancelled => {
                    assert!(
                        self.cancelled_in_bulk
                            || *delivery.destination == *TRANSIENT
                            || self.cancelled.contains(&delivery.id)
                    )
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
        let ledger = sim.call(&api::ListLedger { name: name("books"), cursor: None, limit: Some(500) }).items;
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
