//! Counters and small state, kept in one row so that nothing has to count a large table.
//!
//! Writing that row with every commit would add a third to Cloudflare's bill. So the row covers the events
//! up to `through`, and the few after it are counted from their own rows on loading. It is written when
//! something it covers changes, or when something changes that those rows could not tell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    EventId, HubNumber, Name, RefusalId, Serial, Timestamp,
    config::Config,
    model::{DeliveryCounts, Order},
};

use super::{alerts::Alerts, clock::Clock, health::Health, refusals::Refused, retention::Retention};
use crate::{
    Rules,
    error::Result,
    setup::{Fingerprint, Way},
    store::{DeliveryRow, EventRow, Meta, Span, Store},
};

/// The most events that loading has to count.
const MOST_UNCOVERED: u32 = 64;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub through: Serial,
    pub sources: BTreeMap<Name, SourceTally>,
    pub destinations: BTreeMap<Name, DestinationTally>,
    /// The most that an event's id has been ahead of its time of receipt, which bounds a search by time.
    pub id_lead_ms: u64,
    pub clock: Clock,
    pub alerts: Alerts,
    pub retention: Retention,
    /// No refusal is older.
    pub oldest_refusal_at: Option<Timestamp>,
    /// The revision of the settings that each other hub is known to have.
    pub followers: BTreeMap<u8, u64>,
    /// Refusals that passed a re-check, and have yet to reach the hub that they belong to.
    pub misplaced: BTreeMap<RefusalId, HubNumber>,
    #[serde(skip)]
    uncovered: u32,
    #[serde(skip)]
    is_dirty: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceTally {
    pub received: u64,
    pub stored: u64,
    pub repeats: u64,
    pub last_event_at: Option<Timestamp>,
    /// When the present secret last matched.
    pub matched_at: Option<Timestamp>,
    pub previous_matched: Option<(Fingerprint, Timestamp)>,
    pub refused: Refused,
    /// The `key` that its events are spread over the hubs by. It outlives the source's removal.
    pub placed_by: Option<String>,
    /// On hub 0: since when it has been watched, or another hub last heard from it. On the others: the
    /// latest event that they have told hub 0 of.
    pub heard_at: Option<Timestamp>,
    /// The moment that the last alert about its silence counted from.
    pub silent_since: Option<Timestamp>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DestinationTally {
    pub deliveries: DeliveryCounts,
    pub tries: u64,
    pub failed_tries: u64,
    pub applied: u64,
    pub repeats: u64,
    pub health: Health,
    /// When its rate next allows a try, in microseconds since the epoch.
    pub next_slot_micros: i64,
    /// The lines that a try holds though its delivery was cancelled, and when each claim ends.
    pub held_lines: BTreeMap<String, Timestamp>,
}

impl Tally {
    pub fn load(store: &Store, rules: &Rules) -> Result<Self> {
        let mut tally: Self = store.meta(Meta::Tally)?.unwrap_or_default();
        // Storage format 1 kept no reading of the clock, but its ids tell of one.
        if !tally.clock.is_started() && tally.through > Serial::MIN {
            tally.clock.advance_to(tally.through.time());
        }
        let uncovered = Span::all(Order::Oldest).above(tally.through);
        for event in store.events(uncovered, i32::MAX as usize)? {
            tally.count_event(&event);
            tally.clock.advance_to(event.received_at);
            tally.source(&event.source).matched_at = Some(event.received_at);
        }
        for delivery in store.latest_deliveries(uncovered, i32::MAX as usize)? {
            tally.count_delivery(&delivery);
            tally.destination(&delivery.destination).tries +=
                u64::from(delivery.tries) - u64::from(delivery.started.is_some());
        }
        for (name, _) in
            rules.destinations.iter().filter(|(_, destination)| matches!(destination.way, Way::Simulated(_)))
        {
            let (applied, repeats) = store.ledger_totals_after(name, tally.through)?;
            tally.destination(name).applied += applied;
            tally.destination(name).repeats += repeats;
        }
        Ok(tally)
    }

    pub fn save_if_needed(&mut self, store: &Store, last_serial: Serial) -> Result<()> {
        if self.is_dirty || self.uncovered >= MOST_UNCOVERED {
            (self.through, self.uncovered, self.is_dirty) = (last_serial, 0, false);
            store.set_meta(Meta::Tally, self)?;
            self.clock.mark_saved();
        }
        Ok(())
    }

    /// For a change that loading could not work out from the rows.
    pub fn must_save(&mut self) {
        self.is_dirty = true;
    }

    /// For a change to what is counted of an event or its deliveries.
    pub fn touch(&mut self, event: EventId) {
        self.is_dirty |= event.0 <= self.through;
    }

    /// Drops the names that are gone from the config and have left nothing behind.
    pub fn forget_unused(&mut self, config: &Config) {
        self.sources
            .retain(|name, it| config.sources.contains_key(name) || it.received + it.refused.total > 0);
        self.destinations
            .retain(|name, it| config.destinations.contains_key(name) || it.deliveries.total() > 0);
    }

    pub fn source(&mut self, name: &Name) -> &mut SourceTally {
        self.sources.entry(name.clone()).or_default()
    }

    pub fn destination(&mut self, name: &Name) -> &mut DestinationTally {
        self.destinations.entry(name.clone()).or_default()
    }

    pub fn count_event(&mut self, event: &EventRow) {
        self.uncovered += 1;
        let lead = event.id.0.time().since(event.received_at);
        self.id_lead_ms = self.id_lead_ms.max(lead.as_millis() as u64);
        self.retention.note_event(event.id);
        let source = self.source(&event.source);
        source.received += 1;
        source.stored += 1;
        source.last_event_at = source.last_event_at.max(Some(event.received_at));
    }

    pub fn count_delivery(&mut self, delivery: &DeliveryRow) {
        self.touch(delivery.id.event);
        *self.destination(&delivery.destination).deliveries.of_mut(delivery.status) += 1;
    }

    pub fn uncount_delivery(&mut self, delivery: &DeliveryRow) {
        self.touch(delivery.id.event);
        let count = self.destination(&delivery.destination).deliveries.of_mut(delivery.status);
        *count = count.saturating_sub(1);
    }

    /// Of one destination, or of all.
    pub fn deliveries(&self, destination: Option<&Name>) -> DeliveryCounts {
        let mut counts = DeliveryCounts::default();
        let chosen =
            self.destinations.iter().filter(|(name, _)| destination.is_none_or(|wanted| wanted == *name));
        chosen.for_each(|(_, tally)| counts += tally.deliveries);
        counts
    }

    /// Of one source, or of all.
    pub fn stored_events(&self, source: Option<&Name>) -> u64 {
        let chosen = self.sources.iter().filter(|(name, _)| source.is_none_or(|wanted| wanted == *name));
        chosen.map(|(_, tally)| tally.stored).sum()
    }

    pub fn has_received_events(&self) -> bool {
        self.sources.values().any(|source| source.received > 0)
    }
}
