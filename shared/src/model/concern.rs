//! The server's judgement of what is well, and of what needs a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Healthy,
    /// Its latest tries failed, or it is simulated and set to be slow or to fail twice.
    Failing,
    Down,
    /// It is simulated, and set to off.
    SwitchedOff,
    Paused,
    NoAddress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DestinationConcern {
    Paused,
    SwitchedOff,
    Down,
    /// It has unfinished deliveries, and no address.
    NoAddress,
    /// It has failed deliveries.
    Failed,
    /// Nothing moves, and a delivery has waited for longer than its whole retry schedule.
    Overdue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceConcern {
    /// Signed requests are refused, and nothing has passed since.
    LockedOut,
    Silent,
    /// Strangers are refused all the time, so this is only news, and needs nobody.
    RecentRefusals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerConcern {
    StorageNearlyFull,
    FailedAtRemovedDestinations,
}

/// A destination's waiting and failed deliveries, whose events retention never removes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backlog {
    pub destination: Name,
    pub deliveries: u64,
}
