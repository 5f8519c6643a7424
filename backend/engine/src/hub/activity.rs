//! Recent rates and answer times. They live in memory, and cost no writes.

use std::collections::{BTreeMap, VecDeque};

use switchboard_shared::{
    DeliveryId, Name, Serial, Timestamp,
    model::{Order, Outcome, Series, Try},
};

use crate::{
    error::Result,
    store::{Span, Store},
};

const ANSWER_TIMES: usize = 128;
/// How many rows from before this process are read to fill in the picture.
const RECALLED_ROWS: usize = 200;

#[derive(Default)]
pub struct Activity {
    pub sources: BTreeMap<Name, Series>,
    pub destinations: BTreeMap<Name, DestinationActivity>,
    /// The last serial and the time when this process began, until the rows before have been read.
    unrecalled: Option<(Serial, Timestamp)>,
}

#[derive(Default)]
pub struct DestinationActivity {
    pub delivered: Series,
    answer_times: VecDeque<u32>,
    /// The oldest waiting delivery, and when that was looked up.
    pub oldest_waiting: Option<(DeliveryId, Timestamp)>,
}

impl DestinationActivity {
    pub fn answer_time(&self, percentile: usize) -> Option<u32> {
        let mut times = Vec::from(self.answer_times.clone());
        times.sort_unstable();
        times.get(times.len() * percentile / 100).copied()
    }
}

impl Activity {
    pub fn after(last_serial: Serial, now: Timestamp) -> Self {
        Self { unrecalled: Some((last_serial, now)), ..Self::default() }
    }

    pub fn record_event(&mut self, source: &Name, at: Timestamp) {
        self.sources.entry(source.clone()).or_default().record(at);
    }

    pub fn record_try(&mut self, destination: &Name, ended: &Try) {
        let activity = self.destinations.entry(destination.clone()).or_default();
        if ended.outcome == Outcome::Delivered {
            activity.delivered.record(ended.started_at);
        }
        if ended.outcome != Outcome::Interrupted {
            if activity.answer_times.len() == ANSWER_TIMES {
                activity.answer_times.pop_front();
            }
            activity.answer_times.push_back(ended.took_ms);
        }
    }

    /// A Durable Object sleeps after ten quiet seconds, and would otherwise always look idle.
    pub fn recall(&mut self, store: &Store) -> Result<()> {
        let Some((last, opened_at)) = self.unrecalled.take() else { return Ok(()) };
        let earlier = Span::all(Order::Newest).up_to(last);
        for event in store.events(earlier, RECALLED_ROWS)? {
            self.record_event(&event.source, event.received_at);
        }
        for delivery in store.latest_deliveries(earlier, RECALLED_ROWS)?.iter().rev() {
            if let Some(ended) = delivery.last_try.as_ref().filter(|ended| ended.started_at < opened_at) {
                self.record_try(&delivery.destination, ended);
            }
        }
        Ok(())
    }
}
