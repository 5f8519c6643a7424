//! A server's config and switches: checking them, comparing them, and compiling them for use.

mod check;
mod diff;
mod first;
mod mistakes;
mod overlay;
mod rules;
mod secrets;
mod type_patterns;
mod warnings;

use std::collections::BTreeMap;

pub use check::problems;
pub use diff::changes;
pub use first::first_config;
pub use mistakes::mistakes;
pub use overlay::lay_over;
pub use rules::{Destination, Rules, Way};
pub use secrets::{Fingerprint, fill_secrets, masked, random_secret};
use serde::{Deserialize, Serialize};
use switchboard_shared::{
    Name,
    archive::Overlap,
    config::{Config, Problem},
    model::{Mode, Pause},
};
pub use warnings::warnings;

/// All that hub 0 decides and the other hubs follow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Rises with every change. 0 on a hub that has not heard from hub 0 yet.
    pub revision: u64,
    /// Rises when the config changes, but not when a switch does, so that a switch outdates no plan.
    pub config_version: u64,
    /// With every secret filled in.
    pub config: Config,
    pub modes: BTreeMap<Name, Mode>,
    pub pauses: BTreeMap<Name, Pause>,
    /// The revision at which each destination was last resumed, which tells every hub to probe.
    pub resumes: BTreeMap<Name, u64>,
    pub overlaps: BTreeMap<Name, Overlap>,
    /// The latest secrets that rotations replaced, so that a plan can tell when one would come back.
    pub rotated_out: Vec<Fingerprint>,
    /// Of the config that the latest import brought.
    pub imported: Option<Fingerprint>,
}

fn problem(path: &[&str], message: impl Into<String>) -> Problem {
    let mut message = message.into();
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if !message.ends_with(['.', '?']) {
        message.push('.');
    }
    Problem { path: path.iter().map(|&key| key.to_owned()).collect(), message }
}
