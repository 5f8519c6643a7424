//! A server's set-up. The same types read the TOML file and travel through the API as JSON.

mod destination;
mod route;
mod source;

use std::collections::BTreeMap;

pub use bytesize::ByteSize;
pub use destination::{DestinationConfig, Policy, Rate, Retry};
pub use route::{RouteConfig, RouteSource, fits, fits_type};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::{Field, SourceConfig};

use crate::{Name, Period, Secret};

/// The config that a new server starts with, and the file that `switchboard init` writes.
pub const STARTER: &str = include_str!("starter.toml");

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How long finished events are kept. 90 days if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Period>,
    /// How much each hub may store before its oldest finished bodies go. If left out, 1 GB on Cloudflare
    /// and no limit on the local host.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "exact_size")]
    #[schemars(with = "Option<String>")]
    pub storage_limit: Option<ByteSize>,
    /// What templates can send as `{{ secrets.name }}`. One named `env-NAME` stands for `${NAME}` in routes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<Name, Secret>,
    pub sources: BTreeMap<Name, SourceConfig>,
    pub destinations: BTreeMap<Name, DestinationConfig>,
    pub routes: Vec<RouteConfig>,
}

impl Config {
    pub const DEFAULT_RETENTION: Period = Period(std::time::Duration::from_secs(90 * 86_400));

    pub fn retention(&self) -> Period {
        self.retention.unwrap_or(Self::DEFAULT_RETENTION)
    }
}

/// `ByteSize` itself rounds, and would turn 1 GB into 953.7 MiB.
fn exact_size<S: serde::Serializer>(size: &Option<ByteSize>, serializer: S) -> Result<S::Ok, S::Error> {
    use bytesize::{GB, GIB, KB, MB, MIB};
    let written = size.map(|ByteSize(bytes)| {
        let units = [(GIB, "GiB"), (GB, "GB"), (MIB, "MiB"), (MB, "MB"), (KB, "kB")];
        let (unit, name) =
            units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit)).unwrap_or((1, "B"));
        format!("{} {name}", bytes / unit)
    });
    written.serialize(serializer)
}

/// Something wrong or worth knowing at one place in a config.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The keys down to the place, such as `["routes", "2", "to"]`. Lists count from 0.
    pub path: Vec<String>,
    /// The cause and the fix.
    pub message: String,
}
