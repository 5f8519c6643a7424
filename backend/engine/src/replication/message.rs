use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use switchboard_shared::{EventId, Headers, Name, RefusalId, Timestamp};

use crate::{
    config::Switches,
    tx::{Alert, Context},
};

/// What one hub tells another, or replies. It holds secrets, and may travel only between hubs.
///
/// Receiving one twice, or late, does no harm.
#[derive(Clone, Serialize, Deserialize)]
pub struct PeerMessage {
    /// How many hubs its sender believes in. While a deploy spreads, hubs can differ in that.
    pub(super) hubs: u8,
    /// The settings that its sender has.
    pub(super) version: Version,
    pub(super) body: Body,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Version {
    pub revision: u64,
    pub config_version: u64,
}

impl Version {
    pub fn of(context: &Context) -> Self {
        let Switches { revision, config_version, .. } = context.settings.switches;
        Self { revision, config_version }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Body {
    /// From hub 0. The config is left out for a hub that has it.
    Settings {
        switches: Box<Switches>,
        config: Option<Arc<RawValue>>,
    },
    /// To hub 0: alerts to announce, and the latest event of each watched source.
    News {
        from: u8,
        pending: PendingAlerts,
        heard: Vec<(Name, Timestamp)>,
    },
    /// A refusal that passed a re-check, to the hub that it belongs to.
    Handover {
        refusal: RefusalId,
        source: Name,
        headers: Headers,
        base64_body: String,
        received_at: Timestamp,
    },
    /// The reply to a handover that became an event.
    Admitted(EventId),
    Ack,
}

/// Alerts on their way to hub 0.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct PendingAlerts {
    /// Rises with each new set, so that hub 0 counts each once.
    pub sequence: u64,
    pub alerts: Vec<Alert>,
}

impl PeerMessage {
    pub(super) fn new(context: &Context, body: Body) -> Self {
        Self { hubs: context.host.hubs, version: Version::of(context), body }
    }

    /// Hub 0's settings, for a hub that is known to have `theirs`.
    pub(super) fn settings(context: &Context, theirs: Version) -> Self {
        let settings = &context.settings;
        let config = (theirs.config_version != settings.switches.config_version)
            .then(|| settings.compiled.json.clone());
        Self::new(context, Body::Settings { switches: Box::new(settings.switches.clone()), config })
    }
}
