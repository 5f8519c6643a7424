use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Listed;
use crate::{Cursor, DeliveryId, EventId, IdempotencyKey, Name, Timestamp};

/// One event on its way to one destination.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub id: DeliveryId,
    pub event: EventId,
    pub source: Name,
    #[serde(rename = "type")]
    pub event_type: String,
    pub sender_id: String,
    /// When its event was received.
    pub received_at: Timestamp,
    pub destination: Name,
    /// Sent as `webhook-id`. The same for every try and resend.
    pub key: IdempotencyKey,
    pub status: DeliveryStatus,
    /// Why it waits, if it does.
    pub wait: Option<Wait>,
    /// How many tries have begun.
    pub tries: u32,
    /// How many more may begin before it fails.
    pub tries_left: u32,
    /// How the latest tries went, oldest first: up to 24, with the one in flight.
    pub marks: Vec<Mark>,
    /// The latest try that has ended.
    pub last_try: Option<Try>,
    /// Why it failed or was cancelled, when no try explains that.
    pub note: Option<String>,
    /// The key whose later deliveries this failed one holds back, until it is resent or cancelled.
    pub holds_key: Option<String>,
    /// Whether a replay made it.
    pub replay: bool,
}

impl Listed for Delivery {
    fn cursor(&self) -> Cursor {
        self.id.into()
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryStatus {
    /// Includes a try in flight.
    Waiting,
    Delivered,
    /// Out of tries. It waits for a person.
    Failed,
    Cancelled,
}

impl DeliveryStatus {
    /// Whether nothing more is owed. A failed delivery is not finished.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Delivered | Self::Cancelled)
    }
}

/// Why a delivery has not arrived yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Wait {
    InFlight {
        since: Timestamp,
    },
    /// It is due, and waits for one of the destination's connections.
    Queued {
        since: Timestamp,
    },
    /// It pauses between two tries.
    Retry {
        since: Timestamp,
        at: Timestamp,
    },
    Paused,
    /// The destination is down, and its queue is held until a probe succeeds.
    Breaker {
        probe_at: Timestamp,
    },
    Rate,
    /// An earlier delivery with the same key has to finish first.
    Behind {
        delivery: DeliveryId,
        failed: bool,
    },
    /// The destination was removed or lost its address.
    NoAddress,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Try {
    /// Counts from 1, and goes on across resends.
    pub number: u32,
    pub started_at: Timestamp,
    pub took_ms: u32,
    pub outcome: Outcome,
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    /// The first 1 KiB of the answer, or what went wrong.
    pub answer: String,
    /// Whether it used up one of the delivery's tries. Probes and interrupted tries do not.
    pub counted: bool,
    pub next_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    #[strum(to_string = "in flight")]
    InFlight,
    /// An answer in the 200s.
    Delivered,
    /// Any other answer, a redirect included.
    Rejected,
    Timeout,
    #[strum(to_string = "DNS")]
    Dns,
    #[strum(to_string = "TLS")]
    Tls,
    Connection,
    /// The address is, or resolves to, one that deliveries may not go to.
    Blocked,
    /// The server stopped before the try's end was recorded.
    Interrupted,
}

/// A try at a glance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    InFlight,
    Delivered,
    Failed,
    /// A failure that did not use up a try.
    Uncounted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryDetail {
    pub delivery: Delivery,
    /// Oldest first, with the one in flight. Up to the latest 500.
    pub tries: Vec<Try>,
    /// What a template made, if that is sent in place of the event's body.
    pub body: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeliveryFilter {
    pub status: Option<DeliveryStatus>,
    pub destination: Option<Name>,
    pub source: Option<Name>,
    /// A pattern in which `*` stands for any text.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The event was received at or after this time.
    pub since: Option<Timestamp>,
    /// The event was received before this time.
    pub until: Option<Timestamp>,
    /// Text in the destination, source, type or sender's id, or a whole idempotency key.
    /// Case does not matter for ASCII letters.
    pub text: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryCounts {
    pub waiting: u64,
    pub delivered: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl DeliveryCounts {
    pub fn of(mut self, status: DeliveryStatus) -> u64 {
        *self.of_mut(status)
    }

    pub fn of_mut(&mut self, status: DeliveryStatus) -> &mut u64 {
        match status {
            DeliveryStatus::Waiting => &mut self.waiting,
            DeliveryStatus::Delivered => &mut self.delivered,
            DeliveryStatus::Failed => &mut self.failed,
            DeliveryStatus::Cancelled => &mut self.cancelled,
        }
    }

    pub fn total(self) -> u64 {
        self.waiting + self.delivered + self.failed + self.cancelled
    }
}

impl AddAssign for DeliveryCounts {
    fn add_assign(&mut self, other: Self) {
        self.waiting += other.waiting;
        self.delivered += other.delivered;
        self.failed += other.failed;
        self.cancelled += other.cancelled;
    }
}

/// What a simulated destination remembers about one idempotency key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    pub delivery: DeliveryId,
    pub key: IdempotencyKey,
    pub source: Name,
    #[serde(rename = "type")]
    pub event_type: String,
    pub sender_id: String,
    /// Null while `fail-twice` has only turned it away.
    pub applied_at: Option<Timestamp>,
    /// How often it came again after being applied, and was ignored.
    pub repeats: u32,
}

impl Listed for LedgerEntry {
    fn cursor(&self) -> Cursor {
        self.delivery.into()
    }
}
