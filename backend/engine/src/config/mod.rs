//! A server's config and switches: checking them, comparing them, and compiling them for use.

mod check;
mod compiled;
mod diff;
mod mistakes;
mod overlay;
mod secrets;
mod settings;
mod type_patterns;
mod warnings;

pub use check::{problems, too_heavy, unreachable_addresses};
pub use compiled::{CompiledConfig, Destination, Target};
pub use diff::changes;
pub use mistakes::mistakes;
pub use overlay::lay_over;
pub use secrets::{fill_secrets, masked, random_secret};
pub use settings::{Removal, Settings, Switches};
use switchboard_shared::config::{Config, Problem};
pub use warnings::warnings;

use crate::base::Result;

/// What a new server starts with, before its secrets are made: the file that `switchboard init` writes, but with the
/// default retry schedule, so that a first try of a broken address is over in a minute.
pub fn starter() -> Result<Config> {
    let mut config: Config = serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/starter.json")))?;
    config.destinations.values_mut().for_each(|destination| destination.retry = None);
    Ok(config)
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
