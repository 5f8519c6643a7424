//! Recent rates and answer times. They live in memory, and cost no writes.

use std::collections::{BTreeMap, VecDeque};

use switchboard_shared::{
    Name, Serial, Timestamp,
    model::{Order, Outcome, Series},
};

use crate::{
    base::Result,
    store::{Span, Store},
    tx::{Fact, Origin},
};

const ANSWER_TIMES: usize = 128;
/// How many rows from before this process are read to fill in the picture.
const RECALLED_ROWS: usize = 200;

pub struct Activity {
    received: BTreeMap<Name, Series>,
    destinations: BTreeMap<Name, DestinationActivity>,
    /// The last serial and the time when this process began, until the rows from before have been read.
    unrecalled: Option<(Serial, Timestamp)>,
}

#[derive(Default)]
struct DestinationActivity {
    delivered: Series,
    answer_times_ms: VecDeque<u32>,
}

impl Activity {
    pub fn starting_after(last_serial: Serial, now: Timestamp) -> Self {
        Self {
            received: BTreeMap::new(),
            destinations: BTreeMap::new(),
            unrecalled: Some((last_serial, now)),
        }
    }

    /// For a fact of a transaction that has committed.
    pub fn observe(&mut self, fact: &Fact) {
        match fact {
            Fact::EventStored { source, received_at, origin, .. } if !matches!(origin, Origin::Import) => {
                self.record_event(source, *received_at);
            }
            Fact::TryEnded { destination, outcome, started_at, took_ms, .. } => {
                self.record_try(destination, *outcome, *started_at, *took_ms);
            }
            Fact::DestinationRemoved { destination, .. } => _ = self.destinations.remove(destination),
            _ => {}
        }
    }

    /// Reads the latest rows from before this process, once. A Durable Object sleeps after ten quiet seconds, and
    /// would otherwise always look idle.
    pub fn recall(&mut self, store: &Store) -> Result<()> {
        let Some((last, opened_at)) = self.unrecalled.take() else { return Ok(()) };
        let earlier = Span::all(Order::Newest).up_to(last);
        for event in store.events(earlier, RECALLED_ROWS)? {
            self.record_event(&event.source, event.received_at);
        }
        for delivery in store.latest_deliveries(earlier, RECALLED_ROWS)?.iter().rev() {
            if let Some(ended) = delivery.last_try.as_ref().filter(|ended| ended.started_at < opened_at) {
                self.record_try(&delivery.destination, ended.outcome, ended.started_at, ended.took_ms);
            }
        }
        Ok(())
    }

    fn record_event(&mut self, source: &Name, at: Timestamp) {
        self.received.entry(source.clone()).or_default().record(at);
    }

    fn record_try(&mut self, destination: &Name, outcome: Outcome, started_at: Timestamp, took_ms: u32) {
        let activity = self.destinations.entry(destination.clone()).or_default();
        if outcome == Outcome::Delivered {
            activity.delivered.record(started_at);
        }
        if outcome != Outcome::Interrupted {
            if activity.answer_times_ms.len() == ANSWER_TIMES {
                activity.answer_times_ms.pop_front();
            }
            activity.answer_times_ms.push_back(took_ms);
        }
    }

    pub fn received(&self, source: &Name) -> Series {
        self.received.get(source).cloned().unwrap_or_default()
    }

    pub fn delivered(&self, destination: &Name) -> Series {
        self.destinations.get(destination).map(|activity| activity.delivered.clone()).unwrap_or_default()
    }

    pub fn answer_time_ms(&self, destination: &Name, percentile: usize) -> Option<u32> {
        let mut times = Vec::from(self.destinations.get(destination)?.answer_times_ms.clone());
        times.sort_unstable();
        times.get(times.len() * percentile / 100).copied()
    }
}
