//! What is in flight, and how much more each destination can take.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use switchboard_shared::{DeliveryId, Name, Timestamp, config::Rate};

use super::{Hub, clock::SetBack, outlook::Experience, punctual::Punctual};
use crate::{
    earliest,
    error::Result,
    outbound::{Dispatch, Ticket, free_tries},
    setup::Destination,
    store::DeliveryRow,
};

const LOOK_AT_NEIGHBOURS: Duration = Duration::from_millis(100);

/// One destination's queue. Lanes share nothing, so a slow one delays no other.
#[derive(Default)]
pub struct Lane {
    /// No delivery is due before this.
    pub next_due: Option<Timestamp>,
    /// Since when its first delivery has been waiting for the other lanes to make room.
    pub blocked_since: Option<Timestamp>,
    /// When the next delivery behind those comes due, which may be small enough to pass them.
    pub look_again_at: Option<Timestamp>,
    pub experience: Experience,
    pub punctual: Punctual,
}

/// A try that has begun.
pub struct Flight {
    pub number: u32,
    pub destination: Name,
    pub bytes: usize,
    /// When its claim runs out.
    pub deadline: Timestamp,
    pub is_probe: bool,
    /// The delivery as it is stored, unless something may have changed it since the claim.
    pub row: Option<DeliveryRow>,
}

/// A step of a try that the hub answers itself: one to a simulated or a blocked destination.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Internal {
    Arrives,
    TimesOut,
}

#[derive(Default, Clone, Copy)]
pub struct Load {
    pub tries: u32,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Flights {
    by_delivery: BTreeMap<DeliveryId, Flight>,
    loads: BTreeMap<Name, Load>,
    pub bytes: usize,
    /// The delivery that runs alone, or waits to.
    pub alone: Option<DeliveryId>,
    /// None may run alone before this, so that a row of them cannot keep the others waiting.
    pub next_alone_at: Timestamp,
    /// Claimed in the open transaction.
    unsent: Vec<Dispatch>,
    internal: BTreeSet<(Timestamp, DeliveryId, Internal)>,
}

impl Flights {
    pub fn is_empty(&self) -> bool {
        self.by_delivery.is_empty()
    }

    pub fn get(&self, id: DeliveryId) -> Option<&Flight> {
        self.by_delivery.get(&id)
    }

    pub fn load(&self, destination: &Name) -> Load {
        self.loads.get(destination).copied().unwrap_or_default()
    }

    pub fn begin(&mut self, id: DeliveryId, flight: Flight) {
        let load = self.loads.entry(flight.destination.clone()).or_default();
        load.tries += 1;
        load.bytes += flight.bytes;
        self.bytes += flight.bytes;
        self.by_delivery.insert(id, flight);
    }

    pub fn end(&mut self, ticket: Ticket) -> Option<Flight> {
        self.get(ticket.delivery).filter(|flight| flight.number == ticket.number)?;
        self.remove(ticket.delivery)
    }

    fn remove(&mut self, id: DeliveryId) -> Option<Flight> {
        let flight = self.by_delivery.remove(&id)?;
        if let Some(load) = self.loads.get_mut(&flight.destination) {
            load.tries -= 1;
            load.bytes -= flight.bytes;
        }
        self.bytes -= flight.bytes;
        if self.is_empty() {
            self.alone = None;
        }
        Some(flight)
    }

    pub fn forget_row(&mut self, id: DeliveryId) {
        if let Some(flight) = self.by_delivery.get_mut(&id) {
            flight.row = None;
        }
    }

    pub fn send_after_commit(&mut self, dispatch: Dispatch) {
        self.unsent.push(dispatch);
    }

    pub fn take_unsent(&mut self) -> Vec<Dispatch> {
        std::mem::take(&mut self.unsent)
    }

    pub fn schedule_internal(&mut self, at: Timestamp, id: DeliveryId, step: Internal) {
        self.internal.insert((at, id, step));
    }

    pub fn next_internal(&self) -> Option<Timestamp> {
        self.internal.first().map(|(at, ..)| *at)
    }

    /// The step stays scheduled until its try ends, so that a failed transaction can find it.
    pub fn due_internal(&self, now: Timestamp) -> Vec<(Timestamp, DeliveryId, Internal)> {
        self.internal.iter().take_while(|(at, ..)| *at <= now).copied().collect()
    }

    pub fn finish_internal(&mut self, step: &(Timestamp, DeliveryId, Internal)) {
        self.internal.remove(step);
    }

    pub fn follow(&mut self, step: SetBack) {
        step.correct(&mut self.next_alone_at);
        for flight in self.by_delivery.values_mut() {
            step.correct(&mut flight.deadline);
            flight.row = None;
        }
        for (mut at, id, internal) in std::mem::take(&mut self.internal) {
            step.correct(&mut at);
            self.internal.insert((at, id, internal));
        }
    }

    /// After a rollback. Internal tries whose claims did commit are found again when those run out.
    pub fn abandon_unsent(&mut self, internal_too: bool) {
        let mut abandoned: Vec<_> =
            self.take_unsent().iter().map(|dispatch| dispatch.ticket.delivery).collect();
        if internal_too {
            abandoned.extend(std::mem::take(&mut self.internal).into_iter().map(|(_, id, _)| id));
        }
        abandoned.into_iter().for_each(|id| drop(self.remove(id)));
        self.by_delivery.values_mut().for_each(|flight| flight.row = None);
        self.alone.take_if(|_| self.by_delivery.is_empty());
    }
}

/// Spaces tries evenly, so that no window of the rate's length holds more than its count.
///
/// A try may be late by `slack` without slowing the rest, and the spacing is wider to pay for that.
pub struct Pace {
    spacing: i64,
    slack: i64,
}

impl Pace {
    const SLACK: Duration = Duration::from_millis(20);
    /// The tries of one window do not all take equally long to arrive.
    const MARGIN: Duration = Duration::from_millis(30);

    pub fn of(rate: Rate) -> Self {
        let window = rate.per.0 + Self::SLACK + Self::MARGIN;
        Self {
            spacing: window.as_micros().div_ceil(rate.count.into()) as i64,
            slack: Self::SLACK.as_micros() as i64,
        }
    }

    /// `next_slot`, brought back into range if the server was idle, the clock went back or the rate rose.
    fn slot(&self, next_slot: i64, now: Timestamp) -> i64 {
        let now = now.millis() * 1000;
        if next_slot > now + self.spacing { now } else { next_slot.max(now - self.slack) }
    }

    pub fn available(&self, next_slot: i64, now: Timestamp) -> usize {
        ((now.millis() * 1000 - self.slot(next_slot, now)).div_euclid(self.spacing) + 1) as usize
    }

    pub fn after_try(&self, next_slot: i64, now: Timestamp) -> i64 {
        self.slot(next_slot, now) + self.spacing
    }

    pub fn opens_at(&self, next_slot: i64, now: Timestamp) -> Timestamp {
        Timestamp::from_millis((self.slot(next_slot, now) + 999) / 1000)
    }
}

impl Hub {
    pub(super) fn load_lanes(&mut self) -> Result<()> {
        let lane = |name: &Name| {
            Ok((name.clone(), Lane { next_due: self.store.next_due(name)?, ..Lane::default() }))
        };
        self.lanes = self.rules.destinations.keys().map(lane).collect::<Result<_>>()?;
        Ok(())
    }

    pub(super) fn expect_due(&mut self, destination: &Name, due: Timestamp) {
        if let Some(lane) = self.lanes.get_mut(destination) {
            for known in [&mut lane.next_due, &mut lane.look_again_at] {
                *known = earliest(*known, Some(due));
            }
        }
    }

    /// When the breaker next lets a probe through, if it holds the queue.
    pub(crate) fn probe_at(&self, name: &Name, destination: &Destination) -> Option<Timestamp> {
        self.tally.destinations.get(name).filter(|_| destination.policy.breaker)?.health.probe_at(self.now)
    }

    pub(crate) fn is_paused(&self, name: &Name, destination: &Destination) -> bool {
        destination.paused.is_some()
            || self.tally.destinations.get(name).is_some_and(|tally| tally.health.is_gone)
    }

    fn next_slot(&self, name: &Name) -> i64 {
        self.tally.destinations.get(name).map_or(0, |tally| tally.next_slot_micros)
    }

    /// How many more tries a lane may have in flight, and the time from which they may start.
    fn opening(&self, name: &Name, destination: &Destination) -> Option<(usize, Timestamp)> {
        if self.is_paused(name, destination) {
            return None;
        }
        let probe_at = self.probe_at(name, destination);
        let most = if probe_at.is_some() { 1 } else { destination.policy.concurrency };
        let (own, all) = (self.flights.load(name).tries, self.flights.by_delivery.len());
        let free = free_tries(self.host.most_tries, all, own, self.lanes.len());
        let room = Some(most.saturating_sub(own).min(free)).filter(|room| *room > 0)?;
        let paced =
            destination.policy.rate.map(|rate| Pace::of(rate).opens_at(self.next_slot(name), self.now));
        Some((room as usize, probe_at.max(paced).unwrap_or_default()))
    }

    /// How many tries a lane may start now.
    pub(super) fn room(&self, name: &Name, destination: &Destination) -> usize {
        let Some((room, _)) = self.opening(name, destination).filter(|(_, from)| *from <= self.now) else {
            return 0;
        };
        destination
            .policy
            .rate
            .map_or(room, |rate| room.min(Pace::of(rate).available(self.next_slot(name), self.now)))
    }

    pub(super) fn next_claim(&self) -> Option<Timestamp> {
        // What waits for room is woken by the report that makes some.
        let is_crowded = !self.flights.is_empty();
        if is_crowded && self.flights.alone.is_some() {
            return None;
        }
        let ready_at = |(name, lane): (&Name, &Lane)| {
            let due = match lane.blocked_since {
                // Nothing tells this hub when another has made room.
                Some(_) if self.neighbours_bytes > 0 => {
                    earliest(lane.look_again_at, Some(self.now + LOOK_AT_NEIGHBOURS))
                }
                Some(_) if is_crowded => lane.look_again_at,
                _ => lane.next_due,
            };
            Some(due?.max(self.opening(name, self.rules.destinations.get(name)?)?.1))
        };
        self.lanes.iter().filter_map(ready_at).min()
    }
}
