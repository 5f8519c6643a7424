//! Hubs may share an isolate and its 128 MB, so they tell each other how much they have in flight.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use switchboard_engine::BytesInFlight;
use switchboard_shared::{HubNumber, Timestamp};

/// A hub with tries in flight reports more often than this, unless it was reset.
const BELIEVED_FOR: Duration = Duration::from_secs(30);

thread_local!(static IN_FLIGHT: RefCell<BTreeMap<HubNumber, (BytesInFlight, Timestamp)>> = RefCell::default());

pub fn report(hub: HubNumber, bytes: BytesInFlight, now: Timestamp) {
    IN_FLIGHT.with_borrow_mut(|hubs| hubs.insert(hub, (bytes, now)));
}

/// A large body that a hub is receiving counts too, so that no try loads a second one into wasm memory.
pub fn bytes_beside(hub: HubNumber, now: Timestamp) -> BytesInFlight {
    let arriving = BytesInFlight { all: crate::body::large_bytes_arriving(now), own: 0 };
    IN_FLIGHT.with_borrow(|hubs| {
        let others = hubs.iter().filter(|(other, (_, at))| **other != hub && now < *at + BELIEVED_FOR);
        others.map(|(_, (bytes, _))| *bytes).chain([arriving]).sum()
    })
}
