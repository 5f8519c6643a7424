//! The queue of deliveries, and the only writer of a delivery.
//!
//! The `deliveries` table is the queue. What is kept here says which rows to look at and when, and how much more each
//! destination can take. A try's life: `lease.rs` records it and makes its dispatch, the host sends that, and `complete.rs`
//! records the result and decides on a retry. `edit.rs` has every other change: enqueue, resend, cancel, import, remove.

mod backlog;
mod breaker;
mod capacity;
mod complete;
mod edit;
mod event_cache;
mod in_flight;
mod latency;
mod lease;
mod ordering;
mod quarantine;
mod rate_limiter;
mod request;
mod retry_priority;
mod waiting;

use std::collections::BTreeMap;

pub use breaker::{Breaker, FAILURE_THRESHOLD};
pub use edit::NewDelivery;
pub use in_flight::BytesInFlight;
use switchboard_shared::{DeliveryId, Name, Timestamp, model::DeliveryStatus};

use self::{
    backlog::Backlogs, event_cache::EventCache, in_flight::InFlight, latency::LatencyEstimator,
    ordering::Ordering, quarantine::Quarantine, rate_limiter::RateLimiter, retry_priority::RetryPriority,
};
use crate::{
    base::{Delivery, Result, SetBack},
    store::{SavedMap, SavedState},
    transport::{Dispatch, TryId},
    tx::{Context, Fact, Tx},
};

pub struct Queue {
    // Saved in the journal.
    breakers: SavedMap<Breaker>,
    rate_limiters: SavedMap<RateLimiter>,
    ordering: Ordering,
    // Read from the table.
    backlogs: Backlogs,
    events: EventCache,
    // Known only to this process.
    in_flight: InFlight,
    quarantine: Quarantine,
    latencies: BTreeMap<Name, LatencyEstimator>,
    priority_retries: BTreeMap<Name, RetryPriority>,
    /// The bytes in flight of other hubs that share this one's memory.
    neighbours_bytes: BytesInFlight,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            breakers: SavedMap::new("breaker/"),
            rate_limiters: SavedMap::new("rate/"),
            ordering: Ordering::new(),
            backlogs: Backlogs::default(),
            events: EventCache::default(),
            in_flight: InFlight::default(),
            quarantine: Quarantine::default(),
            latencies: BTreeMap::new(),
            priority_retries: BTreeMap::new(),
            neighbours_bytes: BytesInFlight::default(),
        }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 3] {
        [&mut self.breakers, &mut self.rate_limiters, self.ordering.saved_state()]
    }

    /// Reads from the table when each destination next has something due.
    pub fn load(&mut self, context: &Context) -> Result<()> {
        (self.backlogs, self.events) = Default::default();
        for destination in context.store.destinations_with_backlog()? {
            // If this fails too, such a row waits for the next load. The others must not.
            context.store.delivery_writer().mend_due_times(&destination).ok();
            self.backlogs.set_next_due(&destination, context.store.next_due(&destination)?);
        }
        Ok(())
    }

    /// The tries that the committed transaction leased, for the host to send.
    pub fn take_dispatches(&mut self) -> Vec<Dispatch> {
        self.in_flight.take_dispatches()
    }

    /// Forgets the tries whose leases a failed transaction has undone. See [`InFlight::roll_back`].
    pub fn roll_back(&mut self, internal_tries_too: bool) {
        self.in_flight.roll_back(internal_tries_too);
        self.end_quarantine_if_idle();
    }

    pub fn observe(&mut self, tx: &mut Tx, fact: &Fact) -> Result<()> {
        match fact {
            Fact::ConfigChanged(old) => {
                let was_ordered =
                    old.0.config.destinations.iter().filter(|(_, destination)| destination.ordered);
                for (name, _) in was_ordered.filter(|(name, _)| !tx.settings.is_ordered(name)) {
                    if tx.store.delivery_writer().unblock_all(name, tx.now)? {
                        self.backlogs.note_due(name, tx.now);
                    }
                }
            }
            Fact::DestinationRemoved { destination, .. } => {
                self.breakers.remove(destination);
                self.priority_retries.remove(destination);
                self.latencies.remove(destination);
            }
            Fact::DestinationAdjusted(name) => {
                _ = self.breakers.edit_existing(name).map(Breaker::probe_at_once)
            }
            Fact::DestinationPaused(name) => {
                _ = self.breakers.edit_existing(name).map(Breaker::hand_over_to_pause)
            }
            Fact::ClockSetBack(step) => {
                for name in tx.store.destinations_with_backlog()? {
                    tx.store.delivery_writer().bring_forward(&name, step.by, step.to)?;
                }
                self.breakers.edit_all().for_each(|breaker| breaker.follow(*step));
                self.ordering.follow(*step);
                self.load(tx)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Moves the times that only this process knows, once for each step back of the clock.
    pub fn follow_clock(&mut self, step: SetBack) {
        self.in_flight.follow(step);
        self.quarantine.follow(step);
    }

    pub fn set_neighbours_bytes(&mut self, bytes: BytesInFlight) {
        self.neighbours_bytes = bytes;
    }

    pub fn bytes_in_flight(&self) -> BytesInFlight {
        self.in_flight.bytes()
    }

    pub fn has_tries_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub fn tries_in_flight_to(&self, destination: &Name) -> u32 {
        self.in_flight.to(destination).tries
    }

    /// The try of this delivery that is in flight, and its destination.
    pub fn try_in_flight(&self, delivery: DeliveryId) -> Option<(TryId, &Name)> {
        self.in_flight
            .get(delivery)
            .map(|flight| (TryId { delivery, number: flight.number }, &flight.destination))
    }

    /// A delivery as it is stored. For one in flight that mostly needs no read.
    pub fn delivery(&self, context: &Context, id: DeliveryId) -> Result<Option<Delivery>> {
        let cached_row = self.in_flight.get(id).and_then(|flight| flight.cached_row.clone());
        cached_row.map_or_else(|| context.store.delivery(id), |cached_row| Ok(Some(cached_row)))
    }

    pub fn breaker(&self, destination: &Name) -> Option<&Breaker> {
        self.breakers.get(destination)
    }

    /// Whether a destination's waiting deliveries include one that was due at `time`.
    pub fn has_due(&self, destination: &Name, time: Timestamp) -> bool {
        self.backlogs.next_due(destination).is_some_and(|due| due <= time)
    }

    /// Stores a delivery that was `before` in its row, and does what its new status calls for.
    fn update(&mut self, tx: &mut Tx, delivery: &mut Delivery, before: DeliveryStatus) -> Result<()> {
        tx.store.delivery_writer().update(delivery)?;
        self.in_flight.forget_cached_row(delivery.id);
        self.note_written(tx, delivery, Some(before));
        let (name, status) = (&delivery.destination, delivery.status());
        if before == DeliveryStatus::Waiting
            && status != before
            && self.breaker(name).is_some_and(Breaker::is_timing_failures)
            && !tx.store.has_waiting(name)?
        {
            self.breakers.edit(name).stop_timing_failures();
        }
        if status.is_finished() { self.unblock_next(tx, delivery) } else { Ok(()) }
    }

    /// Stores a delivery that went from one waiting state to another.
    fn update_schedule(&mut self, tx: &mut Tx, delivery: &Delivery) -> Result<()> {
        tx.store.delivery_writer().update_schedule(delivery)?;
        self.note_written(tx, delivery, Some(DeliveryStatus::Waiting));
        Ok(())
    }

    /// Follows every write of a delivery's row.
    fn note_written(&mut self, tx: &mut Tx, delivery: &Delivery, before: Option<DeliveryStatus>) {
        // A try in flight needs no wake-up: its report brings one.
        if let Some(due) = delivery.state().due().filter(|_| self.in_flight.get(delivery.id).is_none()) {
            self.backlogs.note_due(&delivery.destination, due);
        }
        let (destination, after) = (delivery.destination.clone(), Some(delivery.status()));
        tx.record(Fact::DeliveryChanged { id: delivery.id, destination, before, after });
    }

    fn end_quarantine_if_idle(&mut self) {
        if self.in_flight.is_empty() {
            self.quarantine.end();
        }
    }
}

/// Whether a delivery carries an alert or a test event. Their failures raise no alerts, so that alerts cannot loop.
fn is_own_event(context: &Context, delivery: &Delivery) -> Result<bool> {
    Ok(context.store.event(delivery.id.event)?.is_some_and(|event| event.source.is_built_in_source()))
}

/// Records the fact from which an alert is made.
fn note_failed_for_good(tx: &mut Tx, delivery: &Delivery, cause: String) -> Result<()> {
    if !is_own_event(tx, delivery)? {
        tx.record(Fact::DeliveryFailed { destination: delivery.destination.clone(), cause });
    }
    Ok(())
}
