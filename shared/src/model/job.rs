use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeliveryFilter, EventFilter, Listed};
use crate::{Cursor, JobId, Name, Timestamp};

/// Bulk work that runs on the server in small steps, and survives a restart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: JobId,
    pub task: Task,
    pub state: JobState,
    pub started_at: Timestamp,
    /// The count that whoever started it saw, for showing progress.
    pub expected: Option<u64>,
    /// How many matching deliveries, events or refusals it has been through.
    pub seen: u64,
    /// How many of those it resent, cancelled, replayed or admitted.
    pub changed: u64,
    /// How many it had to leave out, because they are damaged or kept crashing the server.
    #[serde(default)]
    pub skipped: u64,
    /// What it skipped last and why, or why the server stopped it.
    pub note: Option<String>,
}

impl Listed for Job {
    fn cursor(&self) -> Cursor {
        self.id.into()
    }
}

/// A job covers what was stored when it started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Task {
    /// Without a status in the filter, it takes failed deliveries.
    Resend {
        #[serde(default, deserialize_with = "crate::api::strictly")]
        filter: DeliveryFilter,
    },
    /// It takes waiting and failed deliveries.
    Cancel {
        #[serde(default, deserialize_with = "crate::api::strictly")]
        filter: DeliveryFilter,
    },
    /// Through today's routes, skipping destinations that already have a delivery.
    Replay {
        #[serde(default, deserialize_with = "crate::api::strictly")]
        filter: EventFilter,
        /// Deliver only what the routes give this destination, even if it has the event.
        to: Option<Name>,
        /// Send `to` every body as it was received, whatever its routes, filters and templates say.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        raw: bool,
    },
    /// Checks kept refusals again as of their arrival, and admits those that now verify.
    Recheck { source: Option<Name> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobState {
    Running,
    Stopped,
    Done,
}
