//! Settings, compiled for one hub.

use std::{collections::BTreeMap, sync::Arc};

use switchboard_shared::{
    HubNumber, Name, Secret,
    config::{DestinationConfig, Policy, Rate},
    model::{Mode, Pause},
    signature::{Key, Scheme},
};

use super::Settings;
use crate::{Host, address, intake::Sources, outbound::Address, routing::Router};

/// An immutable snapshot, so that a host can inspect webhooks away from the thread that commits.
pub struct Rules {
    pub(crate) settings: Settings,
    pub(crate) host: Host,
    pub(crate) sources: Sources,
    pub(crate) router: Router,
    /// Those that can be sent to.
    pub(crate) destinations: BTreeMap<Name, Destination>,
}

pub struct Destination {
    pub way: Way,
    /// With this hub's share of the concurrency and rate.
    pub policy: Policy,
    pub paused: Option<Pause>,
}

pub enum Way {
    Simulated(Mode),
    Address(Arc<Address>),
    /// An address that was saved while private ones were allowed.
    Blocked(String),
}

impl Rules {
    pub(crate) fn new(settings: Settings, host: Host) -> Self {
        let compile = |(name, config): (&Name, &DestinationConfig)| {
            let way = match &config.url {
                Some(url) => {
                    Self::address(&settings, name, config, url, host).map_or_else(Way::Blocked, Way::Address)
                }
                None if config.simulated => {
                    Way::Simulated(settings.modes.get(name).copied().unwrap_or_default())
                }
                None => return None,
            };
            let paused = settings.pauses.get(name).copied();
            Some((name.clone(), Destination { way, policy: share(config.policy(), host), paused }))
        };
        Self {
            sources: Sources::new(&settings.config.sources, host.hubs),
            router: Router::new(&settings.config),
            destinations: settings.config.destinations.iter().filter_map(compile).collect(),
            settings,
            host,
        }
    }

    fn address(
        settings: &Settings,
        name: &Name,
        config: &DestinationConfig,
        url: &Secret,
        host: Host,
    ) -> Result<Arc<Address>, String> {
        let key = |secret: Option<&Secret>| {
            Key::new(Scheme::Standard, secret.map_or("", Secret::expose)).map_err(|error| error.to_string())
        };
        let overlap = settings.overlaps.get(name);
        Ok(Arc::new(Address {
            url: address::check(url, host.allow_private)?,
            has_secret_host: config.secret_host,
            key: key(config.secret.as_ref())?,
            previous_key: overlap.and_then(|overlap| Some((key(Some(&overlap.secret)).ok()?, overlap.until))),
            headers: config.headers.iter().map(|(name, value)| (name, value.expose())).collect(),
        }))
    }

    pub(crate) fn has_source(&self, name: &str) -> bool {
        self.settings.config.sources.contains_key(name)
    }
}

/// Divides a destination's concurrency and rate among the hubs. Every hub can send at least one at a time.
fn share(policy: Policy, host: Host) -> Policy {
    let (hubs, HubNumber(hub)) = (u32::from(host.hubs), host.hub);
    let part = |whole: u32| (whole / hubs + u32::from(u32::from(hub) < whole % hubs)).max(1);
    let rate = policy.rate.map(|rate| Rate { count: part(rate.count), ..rate });
    Policy { concurrency: part(policy.concurrency), rate, ..policy }
}
