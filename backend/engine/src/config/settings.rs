//! All that hub 0 decides and the other hubs follow: the config, and the switches beside it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    JobId, Name, Timestamp,
    archive::Overlap,
    config::Config,
    model::{Mode, Pause},
};

use super::{CompiledConfig, Destination};
use crate::{
    base::{Fingerprint, Host},
    routing::Router,
    senders::Sources,
};

/// A hub's config and switches at one moment. It never changes, so a host can inspect webhooks with it away from
/// the thread that commits.
pub struct Settings {
    pub(crate) compiled: Arc<CompiledConfig>,
    pub(crate) switches: Switches,
    pub(crate) host: Host,
}

/// What operators set beside the config. Changing it compiles nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    /// Rises with every change of the config or a switch. 0 on a hub that has not heard from hub 0 yet.
    pub revision: u64,
    /// Rises only when the config changes, so that a switch outdates no plan.
    pub config_version: u64,
    pub modes: BTreeMap<Name, Mode>,
    pub pauses: BTreeMap<Name, Pause>,
    /// The revision at which each destination was last resumed, which tells every hub to probe.
    pub resumes: BTreeMap<Name, u64>,
    pub overlaps: BTreeMap<Name, Overlap>,
    /// The latest destinations that were removed or lost their address. A hub that was away learns of that here,
    /// even if the destination is back by then.
    pub removals: BTreeMap<Name, Removal>,
    /// The latest secrets that rotations replaced, so that a plan can tell when one would come back.
    pub rotated_out: Vec<Fingerprint>,
    /// Of the config that the latest import brought.
    pub imported: Option<Fingerprint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub revision: u64,
    /// The job by which every hub cancels the destination's waiting deliveries, if the operator asked for that.
    pub discard_job: Option<JobId>,
}

impl Settings {
    pub(crate) fn config(&self) -> &Config {
        &self.compiled.config
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.compiled.sources
    }

    pub(crate) fn router(&self) -> &Router {
        &self.compiled.router
    }

    /// `None` if there is no such destination, or it has no address.
    pub(crate) fn destination(&self, name: &Name) -> Option<&Destination> {
        self.compiled.destinations.get(name)
    }

    pub(crate) fn is_ordered(&self, name: &Name) -> bool {
        self.config().destinations.get(name).is_some_and(|destination| destination.ordered)
    }

    /// A destination's previous secret, while requests are still signed with it too.
    pub(crate) fn overlap(&self, name: &Name, now: Timestamp) -> Option<&Overlap> {
        self.switches.overlaps.get(name).filter(|overlap| now < overlap.until)
    }

    pub(crate) fn mode(&self, name: &Name) -> Mode {
        self.switches.modes.get(name).copied().unwrap_or_default()
    }
}
