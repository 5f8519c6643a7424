use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Job;
use crate::{
    HubNumber, Name, Secret, Timestamp,
    config::{Config, Problem},
};

/// The server's config, with placeholders for its secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurrentConfig {
    pub version: u64,
    pub config: Config,
}

/// What applying a config would do. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The version it was made against. Pass it to apply.
    pub version: u64,
    pub changes: Vec<ConfigChange>,
    pub warnings: Vec<Problem>,
    /// How many recent events the old and new routes were run over.
    pub events_checked: u64,
    pub impact: Vec<Impact>,
    /// Waiting deliveries that would have nowhere to go. Apply refuses unless told to discard them.
    pub stranded: Vec<Stranded>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigChange {
    pub kind: ChangeKind,
    /// Such as `source shop` or `route shop to accounting`.
    pub subject: String,
    /// Such as `concurrency: 8 -> 32`.
    pub details: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Add,
    Change,
    Remove,
}

/// How many of the recent events a destination would get more and fewer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Impact {
    pub destination: Name,
    pub gained: u64,
    pub lost: u64,
    /// Events for which a new filter or template fails.
    pub errors: u64,
    pub first_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stranded {
    pub destination: Name,
    pub waiting: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub version: u64,
    pub changes: Vec<ConfigChange>,
    /// The jobs that cancel discarded deliveries.
    pub jobs: Vec<Job>,
    /// Hubs that could not be reached, and have yet to follow this change. They do when they are back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lagging_hubs: Vec<HubNumber>,
}

/// Secrets that the admin asked to see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revealed {
    pub secret: Secret,
    /// The second secret, during a rotation.
    pub previous_secret: Option<Secret>,
    /// When a destination stops being signed with its previous secret.
    pub previous_until: Option<Timestamp>,
    /// A destination's whole address.
    pub url: Option<Secret>,
    /// Hubs that could not be reached, and have yet to follow this change. They do when they are back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lagging_hubs: Vec<HubNumber>,
}
