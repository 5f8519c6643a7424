//! A config, compiled for use.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use serde_json::value::{RawValue, to_raw_value};
use switchboard_shared::{
    Name, Period, Secret,
    config::{Config, DestinationConfig, Policy, Rate},
    signature::{Key, Scheme},
};

use crate::{
    base::{Host, Result},
    routing::Router,
    senders::Sources,
    transport::{Address, address},
};

thread_local! {
    /// The configs that some hub on this thread uses. Up to 32 hubs can share an isolate's 128 MB, which has no
    /// room for a copy each.
    static IN_USE: RefCell<Vec<Weak<CompiledConfig>>> = RefCell::default();
}

/// It never changes, and is the same for every hub of a server.
pub struct CompiledConfig {
    /// With every secret filled in.
    pub config: Arc<Config>,
    /// The config as it is stored, and sent to other hubs.
    pub json: Arc<RawValue>,
    pub sources: Sources,
    pub router: Router,
    /// Those that can be sent to.
    pub destinations: BTreeMap<Name, Destination>,
    /// The sources that have an `expect_every`.
    pub watched_sources: BTreeMap<Name, Period>,
    /// The facts of the host that compiling depends on.
    compiled_for: (u8, bool),
}

pub struct Destination {
    pub target: Target,
    pub policy: Policy,
}

pub enum Target {
    Simulated,
    Address(Arc<Address>),
    /// An address that was saved while private ones were allowed, and why it cannot be used now.
    Forbidden(String),
}

impl CompiledConfig {
    pub fn of(config: &Config, host: Host) -> Result<Arc<Self>> {
        Self::from_json(to_raw_value(config)?.into(), host)
    }

    pub fn from_json(json: Arc<RawValue>, host: Host) -> Result<Arc<Self>> {
        let compiled_for = (host.hubs, host.allow_private);
        let is_same =
            |other: &Arc<Self>| other.compiled_for == compiled_for && other.json.get() == json.get();
        if let Some(shared) = IN_USE.with_borrow(|all| all.iter().filter_map(Weak::upgrade).find(is_same)) {
            return Ok(shared);
        }
        let config = Arc::new(serde_json::from_str::<Config>(json.get())?);
        let destination = |(name, config): (&Name, _)| Some((name.clone(), Destination::new(config, host)?));
        let watched =
            config.sources.iter().filter_map(|(name, source)| Some((name.clone(), source.expect_every?)));
        let compiled = Arc::new(Self {
            sources: Sources::new(&config.sources, host.hubs),
            router: Router::new(&config),
            destinations: config.destinations.iter().filter_map(destination).collect(),
            watched_sources: watched.collect(),
            config,
            json,
            compiled_for,
        });
        IN_USE.with_borrow_mut(|all| {
            all.retain(|other| other.strong_count() > 0);
            all.push(Arc::downgrade(&compiled));
        });
        Ok(compiled)
    }
}

impl Destination {
    /// `None` for a destination that has no address yet.
    fn new(config: &DestinationConfig, host: Host) -> Option<Self> {
        let address = |url: &Secret| {
            let secret = config.secret.as_ref().map_or("", Secret::expose);
            Ok(Arc::new(Address {
                url: address::check(url, host.allow_private)?,
                has_secret_host: config.secret_host,
                signing_key: Key::new(Scheme::Standard, secret).map_err(|error| error.to_string())?,
                headers: config.headers.iter().map(|(name, value)| (name, value.expose())).collect(),
            }))
        };
        let target = match &config.url {
            Some(url) => address(url).map_or_else(Target::Forbidden, Target::Address),
            None if config.simulated => Target::Simulated,
            None => return None,
        };
        Some(Self { target, policy: config.policy() })
    }

    /// This hub's share of the destination's concurrency.
    pub fn concurrency(&self, host: Host) -> u32 {
        share(self.policy.concurrency, host)
    }

    /// This hub's share of the destination's rate.
    pub fn rate(&self, host: Host) -> Option<Rate> {
        self.policy.rate.map(|rate| Rate { count: share(rate.count, host), ..rate })
    }
}

/// Divides a limit among the hubs. Every hub gets at least one.
fn share(whole: u32, host: Host) -> u32 {
    let hubs = u32::from(host.hubs).max(1);
    (whole / hubs + u32::from(u32::from(host.hub.0) < whole % hubs)).max(1)
}
