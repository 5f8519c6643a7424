//! New deliveries, on their way across the overview.

use std::time::Duration;

use switchboard_shared::{DeliveryId, Name, Timestamp, model::Delivery};

const MOST_PULSES: usize = 24;

#[derive(Debug)]
pub struct Pulse {
    pub source: Name,
    pub destination: Name,
    pub since: Timestamp,
}

impl Pulse {
    pub const LENGTH: Duration = Duration::from_millis(900);
}

#[derive(Debug, Default)]
pub struct Pulses {
    pub moving: Vec<Pulse>,
    /// The newest delivery that has had its pulse.
    newest: Option<DeliveryId>,
}

impl Pulses {
    pub fn start(&mut self, changed: &[Delivery], now: Timestamp) {
        let new = changed
            .iter()
            .filter(|each| Some(each.id) > self.newest && now.since(each.received_at) < Pulse::LENGTH);
        for delivery in new.take(MOST_PULSES.saturating_sub(self.moving.len())) {
            let (source, destination) = (delivery.source.clone(), delivery.destination.clone());
            self.moving.push(Pulse { source, destination, since: now });
        }
        self.newest = changed.iter().map(|delivery| delivery.id).max().max(self.newest);
    }

    pub fn drop_arrived(&mut self, now: Timestamp) {
        self.moving.retain(|pulse| now.since(pulse.since) < Pulse::LENGTH);
    }
}
