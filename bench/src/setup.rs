//! The config that measures start from.

use std::time::Duration;

use anyhow::Result;
use switchboard_shared::{
    Name, Period,
    config::{ByteSize, Config, DestinationConfig, RouteConfig, RouteSource, SourceConfig},
    signature::Scheme,
};

use crate::sink::Sink;

pub const SCHEMES: [Scheme; 4] = [Scheme::Shopify, Scheme::Stripe, Scheme::Github, Scheme::Standard];
/// Every source's secret. It is in the form that all schemes take.
pub const SECRET: &str = "whsec_b25seSBldmVyIHVzZWQgb24gbG9vcGJhY2s=";
/// Tries in flight to one destination, from Switchboard and from the native relay.
pub const CONCURRENCY: u32 = 128;

/// A source named after each scheme, and one route from all of them to all the sinks.
pub fn config(sinks: &[Sink]) -> Result<Config> {
    // The edge host's default limit would erase bodies in a large run.
    let mut config = Config { storage_limit: Some(ByteSize::gb(9)), ..Config::default() };
    for scheme in SCHEMES {
        let source = SourceConfig { secret: Some(SECRET.into()), ..SourceConfig::new(scheme) };
        config.sources.insert(scheme.to_string().parse()?, source);
    }
    for (position, sink) in sinks.iter().enumerate() {
        config.destinations.insert(format!("sink-{position}").parse()?, destination(sink));
    }
    if !sinks.is_empty() {
        config.routes.push(route(RouteSource::Every, config.destinations.keys().cloned().collect()));
    }
    Ok(config)
}

pub fn destination(sink: &Sink) -> DestinationConfig {
    DestinationConfig {
        url: Some(sink.url.as_str().into()),
        concurrency: Some(CONCURRENCY),
        // On a saturated machine a shorter one can pass, and the retry would count as a repeat.
        timeout: Some(Period(Duration::from_secs(30))),
        ..DestinationConfig::default()
    }
}

pub fn route(source: RouteSource, to: Vec<Name>) -> RouteConfig {
    RouteConfig { source, types: None, when: None, template: None, to }
}
