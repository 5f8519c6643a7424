//! The tries that this process has started and has no result for.

use std::{collections::BTreeMap, iter::Sum};

use switchboard_shared::{DeliveryId, Name, Timestamp};

use super::capacity::BYTES_PER_DESTINATION;
use crate::{
    base::{Delivery, SetBack},
    transport::{Dispatch, TryId},
};

pub struct Flight {
    pub number: u32,
    pub destination: Name,
    pub bytes: usize,
    pub lease_ends: Timestamp,
    /// Whether it began while the breaker was open.
    pub is_probe: bool,
    /// Whether the hub answers it itself.
    pub is_internal: bool,
    /// A copy of the delivery's row, which saves reading that again. It is dropped when the row may have changed.
    pub cached_row: Option<Delivery>,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub struct Load {
    pub tries: u32,
    pub bytes: usize,
}

/// The size of the bodies of tries in flight.
#[derive(Debug, Default, Clone, Copy)]
pub struct BytesInFlight {
    /// All of them.
    pub all: usize,
    /// The part that destinations have without queueing for the host's memory.
    pub own: usize,
}

impl Sum for BytesInFlight {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self { all: sum.all + part.all, own: sum.own + part.own })
    }
}

#[derive(Default)]
pub struct InFlight {
    flights: BTreeMap<DeliveryId, Flight>,
    by_destination: BTreeMap<Name, Load>,
    bytes: BytesInFlight,
    /// The tries that the open transaction has leased. They may be sent only once it has committed.
    uncommitted: Vec<Dispatch>,
}

impl InFlight {
    pub fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub fn get(&self, id: DeliveryId) -> Option<&Flight> {
        self.flights.get(&id)
    }

    pub fn to(&self, destination: &Name) -> Load {
        self.by_destination.get(destination).copied().unwrap_or_default()
    }

    pub fn total(&self) -> Load {
        Load { tries: self.flights.len() as u32, bytes: self.bytes.all }
    }

    pub fn bytes(&self) -> BytesInFlight {
        self.bytes
    }

    /// An internal try has no dispatch.
    pub fn begin(&mut self, id: DeliveryId, flight: Flight, dispatch: Option<Dispatch>) {
        debug_assert!(!self.flights.contains_key(&id), "{id} would have two tries in flight");
        debug_assert_eq!(flight.is_internal, dispatch.is_none());
        let load = self.by_destination.entry(flight.destination.clone()).or_default();
        load.tries += 1;
        self.bytes.own += flight.bytes.min(BYTES_PER_DESTINATION.saturating_sub(load.bytes));
        load.bytes += flight.bytes;
        self.bytes.all += flight.bytes;
        self.flights.insert(id, flight);
        self.uncommitted.extend(dispatch);
    }

    /// `None` if this try is not in flight, as when its report comes twice.
    pub fn end(&mut self, id: TryId) -> Option<Flight> {
        self.get(id.delivery).filter(|flight| flight.number == id.number)?;
        self.remove(id.delivery)
    }

    fn remove(&mut self, id: DeliveryId) -> Option<Flight> {
        let flight = self.flights.remove(&id)?;
        if let Some(load) = self.by_destination.get_mut(&flight.destination) {
            load.tries -= 1;
            load.bytes -= flight.bytes;
            self.bytes.own -= flight.bytes.min(BYTES_PER_DESTINATION.saturating_sub(load.bytes));
        }
        self.bytes.all -= flight.bytes;
        debug_assert!(!self.is_empty() || self.bytes.all + self.bytes.own == 0);
        Some(flight)
    }

    pub fn forget_cached_row(&mut self, id: DeliveryId) {
        if let Some(flight) = self.flights.get_mut(&id) {
            flight.cached_row = None;
        }
    }

    pub fn take_dispatches(&mut self) -> Vec<Dispatch> {
        std::mem::take(&mut self.uncommitted)
    }

    /// Forgets the tries that a failed transaction leased. With `internal_too`, it forgets all internal ones, because
    /// the transaction may have answered any of them. Those that are still leased are found when their leases expire.
    pub fn roll_back(&mut self, internal_too: bool) {
        let internal =
            self.flights.iter().filter(|(_, flight)| internal_too && flight.is_internal).map(|(id, _)| *id);
        let forgotten: Vec<_> =
            internal.chain(self.uncommitted.drain(..).map(|it| it.try_id.delivery)).collect();
        forgotten.into_iter().for_each(|id| drop(self.remove(id)));
        self.flights.values_mut().for_each(|flight| flight.cached_row = None);
    }

    pub fn follow(&mut self, step: SetBack) {
        for flight in self.flights.values_mut() {
            step.correct(&mut flight.lease_ends);
            flight.cached_row = None;
        }
    }
}
