use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Backlog, Delivery, DeliveryCounts, DestinationConcern, Event, Health, Job, ServerConcern, SourceConcern,
};
use crate::{
    EventId, HubNumber, Name, Period, Timestamp,
    config::{Policy, RouteConfig},
    signature::Scheme,
};

/// The state of a whole server. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    /// The server's clock.
    pub now: Timestamp,
    pub server: ServerStatus,
    /// By name, with the built-in source last.
    pub sources: Vec<SourceStatus>,
    pub destinations: Vec<DestinationStatus>,
    pub routes: Vec<RouteConfig>,
    /// All stored deliveries, also those of removed destinations.
    pub deliveries: DeliveryCounts,
    /// The jobs that are running.
    pub jobs: Vec<Job>,
}

impl Overview {
    /// This overview, brought up to date by a partial one.
    pub fn updated_by(&self, mut partial: Self) -> Self {
        fn update<T: Clone>(all: &[T], changed: &mut Vec<T>, name: fn(&T) -> &Name) {
            let mut by_name: BTreeMap<_, _> = changed.drain(..).map(|it| (name(&it).clone(), it)).collect();
            changed.extend(all.iter().map(|old| by_name.remove(name(old)).unwrap_or_else(|| old.clone())));
        }
        update(&self.sources, &mut partial.sources, |it| &it.name);
        update(&self.destinations, &mut partial.destinations, |it| &it.name);
        Self { routes: self.routes.clone(), ..partial }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerStatus {
    pub version: String,
    pub host: HostKind,
    pub hubs: u8,
    /// Hubs that did not answer. If there are any, the view is partial.
    pub unreachable_hubs: Vec<HubNumber>,
    /// How many events each hub that answered holds.
    pub events_by_hub: Vec<u64>,
    pub allow_private: bool,
    pub config_version: u64,
    pub retention: Period,
    pub storage_bytes: u64,
    pub storage_limit_bytes: Option<u64>,
    /// Whether finished bodies are being erased to make room.
    pub storage_nearly_full: bool,
    /// While storage is nearly full: the destination with the most deliveries that cannot be erased.
    pub largest_backlog: Option<Backlog>,
    #[serde(default)]
    pub failed_at_removed_destinations: u64,
    /// What needs a person, beside the sources and destinations.
    pub concern: Option<ServerConcern>,
    /// Present on the edge host.
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HostKind {
    Local,
    /// A Worker with Durable Objects, on Cloudflare or workerd.
    Edge,
}

/// What Cloudflare bills and limits, counted since the hubs last woke.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub requests: u64,
    pub alarms: u64,
    pub rows_read: u64,
    /// Includes index entries and setting the alarm.
    pub rows_written: u64,
    pub courier_calls: u64,
    /// The size of the wasm memory, which never shrinks.
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceStatus {
    pub name: Name,
    /// Null for the built-in source.
    pub scheme: Option<Scheme>,
    pub key: Option<String>,
    /// How many events it has ever received.
    pub received: u64,
    /// How many of them are stored now.
    pub stored: u64,
    /// How many requests repeated a stored event, and so changed nothing.
    pub repeats: u64,
    /// How many events came with the id of an earlier one but other content, and were held.
    #[serde(default)]
    pub reused_ids: u64,
    pub refused: u64,
    /// Kept refusals that a re-check could admit.
    pub recheckable: u64,
    pub last_event_at: Option<Timestamp>,
    pub last_refused_at: Option<Timestamp>,
    pub secret_matched_at: Option<Timestamp>,
    pub has_previous_secret: bool,
    pub previous_secret_matched_at: Option<Timestamp>,
    pub expect_every: Option<Period>,
    /// Whether it has been quiet for longer than `expect_every`.
    pub silent: bool,
    /// What a person should know.
    pub concern: Option<SourceConcern>,
    /// Events received.
    pub activity: Series,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DestinationStatus {
    pub name: Name,
    pub target: Target,
    pub policy: Policy,
    #[serde(default)]
    pub health: Health,
    /// What needs a person.
    pub concern: Option<DestinationConcern>,
    /// Whether events are not arriving, and will not without a person.
    #[serde(default)]
    pub urgent: bool,
    pub paused: Option<Pause>,
    /// Of different deliveries. At `failure_threshold`, or after two minutes of nothing but failures, the
    /// destination is down.
    pub failures_in_a_row: u32,
    pub failure_threshold: u32,
    pub down_since: Option<Timestamp>,
    /// When the next probe may start, while the breaker holds the queue.
    pub breaker_probe_at: Option<Timestamp>,
    pub deliveries: DeliveryCounts,
    pub in_flight: u32,
    /// How many tries have ever ended.
    pub tries: u64,
    pub failed_tries: u64,
    /// When the event of the oldest waiting delivery was received.
    pub oldest_waiting_at: Option<Timestamp>,
    /// Over the latest 128 tries.
    pub answer_p50_ms: Option<u32>,
    pub answer_p99_ms: Option<u32>,
    /// Until when it is also signed with its previous secret.
    pub previous_secret_until: Option<Timestamp>,
    /// Deliveries that succeeded.
    pub activity: Series,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Target {
    /// `applied` and `repeats` sum up its ledger.
    Simulated { mode: Mode, applied: u64, repeats: u64 },
    /// `url` has its path hidden, and `headers` are names only.
    Address { url: String, headers: Vec<String> },
    /// It gets no deliveries until it has an address.
    Unset,
}

impl Target {
    /// Its switch, if it is simulated.
    pub fn mode(&self) -> Option<Mode> {
        if let Self::Simulated { mode, .. } = self { Some(*mode) } else { None }
    }

    pub fn is_simulated(&self) -> bool {
        self.mode().is_some()
    }
}

/// A simulated destination's switch.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Applies the delivery and answers 200.
    #[default]
    Healthy,
    /// Applies nothing and answers 503.
    Off,
    /// Applies the delivery, then answers after the timeout.
    Slow,
    /// Answers 500 to the first two tries of each key.
    FailTwice,
}

/// Why a destination is paused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Pause {
    #[strum(to_string = "by an operator")]
    Operator,
    #[strum(to_string = "because it answered 410 Gone")]
    Gone,
    #[strum(to_string = "by an import")]
    Import,
}

/// Counts over the last five minutes, in steps of five seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    /// The step that the last count belongs to, in steps since the Unix epoch.
    pub last_step: i64,
    /// Oldest first. Steps before the first are zero.
    pub counts: Vec<u32>,
}

impl Series {
    pub const STEP: Duration = Duration::from_secs(5);
    pub const STEPS: usize = 60;

    fn step_of(time: Timestamp) -> i64 {
        time.seconds() / Self::STEP.as_secs() as i64
    }

    fn count_in(&self, step: i64) -> u32 {
        let age = usize::try_from(self.last_step - step).ok();
        age.and_then(|age| self.counts.iter().rev().nth(age)).copied().unwrap_or(0)
    }

    /// The `steps` counts that end at `now`, oldest first.
    pub fn ending_at(&self, now: Timestamp, steps: usize) -> Vec<u32> {
        (0..steps as i64).rev().map(|age| self.count_in(Self::step_of(now) - age)).collect()
    }

    pub fn per_minute(&self, now: Timestamp) -> u64 {
        self.ending_at(now, 12).into_iter().map(u64::from).sum()
    }

    pub fn record(&mut self, at: Timestamp) {
        self.add_to(Self::step_of(at), 1);
    }

    pub fn merge(&mut self, other: &Self) {
        for (age, &count) in other.counts.iter().rev().enumerate() {
            self.add_to(other.last_step - age as i64, count);
        }
    }

    fn add_to(&mut self, step: i64, count: u32) {
        if step > self.last_step {
            self.counts = (0..Self::STEPS as i64).rev().map(|age| self.count_in(step - age)).collect();
            self.last_step = step;
        }
        if let Some(slot) = self.counts.iter_mut().rev().nth((self.last_step - step) as usize) {
            *slot = slot.saturating_add(count);
        }
    }
}

/// What changed since a cursor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub cursor: String,
    /// Whether `events` and `deliveries` are incomplete: there was no cursor, the server restarted, or too
    /// much changed. Load the lists again.
    pub gap: bool,
    pub overview: Overview,
    /// Whether `overview` has only the sources and destinations that changed, and no routes. See `only_changed`.
    #[serde(default)]
    pub partial: bool,
    /// Events that are new or changed, oldest first.
    pub events: Vec<Event>,
    /// Deliveries that are new or changed, as they are now, oldest first.
    pub deliveries: Vec<Delivery>,
    /// Events that a person resent or replayed.
    pub sent_again: Vec<EventId>,
}
