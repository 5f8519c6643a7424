//! The difference between two configs, in words that show no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value};
use switchboard_shared::{
    Name,
    config::{Config, RouteConfig},
    model::{ChangeKind, ConfigChange},
};

use super::masked;

/// Both configs must have their secrets filled in.
pub fn changes(old: &Config, new: &Config) -> Vec<ConfigChange> {
    let (old_shown, new_shown) = (masked(old), masked(new));
    let storage = |config: &Config| {
        let Config { retention, storage_limit, .. } = *config;
        Side::plain(&Config { retention, storage_limit, ..Config::default() })
    };
    let mut found = Vec::from_iter(compare("storage".into(), Some(storage(old)), Some(storage(new))));
    let secrets = |real: &Config, shown: &Config| Some(Side::new(&real.secrets, &shown.secrets));
    found.extend(compare("secrets".into(), secrets(old, &old_shown), secrets(new, &new_shown)));
    found.extend(tables("source", [&old.sources, &old_shown.sources], [&new.sources, &new_shown.sources]));
    found.extend(tables(
        "destination",
        [&old.destinations, &old_shown.destinations],
        [&new.destinations, &new_shown.destinations],
    ));
    found.extend(routes(&old.routes, &new.routes));
    found
}

/// A table's real values decide what changed, and its masked ones say so.
struct Side {
    real: Map<String, Value>,
    shown: Map<String, Value>,
}

impl Side {
    fn new(real: &impl Serialize, shown: &impl Serialize) -> Self {
        let fields =
            |value: serde_json::Result<Value>| value.and_then(serde_json::from_value).unwrap_or_default();
        Self { real: fields(serde_json::to_value(real)), shown: fields(serde_json::to_value(shown)) }
    }

    fn plain(table: &impl Serialize) -> Self {
        Self::new(table, table)
    }
}

fn tables<T: Serialize>(
    what: &str,
    old: [&BTreeMap<Name, T>; 2],
    new: [&BTreeMap<Name, T>; 2],
) -> Vec<ConfigChange> {
    let side =
        |[real, shown]: [&BTreeMap<Name, T>; 2], name| Some(Side::new(real.get(name)?, shown.get(name)?));
    let names: BTreeSet<&Name> = old.into_iter().chain(new).flat_map(BTreeMap::keys).collect();
    names
        .into_iter()
        .filter_map(|name| compare(format!("{what} {name}"), side(old, name), side(new, name)))
        .collect()
}

fn compare(subject: String, old: Option<Side>, new: Option<Side>) -> Option<ConfigChange> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (kind, details) = match (old, new) {
        (None, Some(new)) => (
            ChangeKind::Add,
            new.shown.iter().map(|(key, value)| format!("{key}: {}", text(value))).collect(),
        ),
        (Some(old), Some(new)) if old.real != new.real => {
            let keys: BTreeSet<_> = old.real.keys().chain(new.real.keys()).collect();
            let describe = |key: &String| match (old.shown.get(key), new.shown.get(key)) {
                (before, after) if before == after => format!("{key}: changed"),
                (before, after) => {
                    let [before, after] =
                        [before, after].map(|value| value.map_or_else(|| "not set".into(), text));
                    format!("{key}: {before} -> {after}")
                }
            };
            let changed = keys.into_iter().filter(|key| old.real.get(*key) != new.real.get(*key));
            (ChangeKind::Change, changed.map(describe).collect())
        }
        (Some(_), None) => (ChangeKind::Remove, Vec::new()),
        _ => return None,
    };
    Some(ConfigChange { kind, subject, details })
}

fn routes(old: &[RouteConfig], new: &[RouteConfig]) -> Vec<ConfigChange> {
    let subject = |route: &RouteConfig| {
        format!(
            "route {} to {}",
            route.source,
            route.to.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
        )
    };
    let side = |route: &RouteConfig| {
        let mut side = Side::plain(route);
        side.shown.retain(|key, _| key != "source" && key != "to");
        side
    };
    let mut removed: Vec<_> = old.iter().filter(|route| !new.contains(route)).collect();
    let mut found = Vec::new();
    for route in new.iter().filter(|route| !old.contains(route)) {
        let edited = removed.iter().position(|old| old.source == route.source && old.to == route.to);
        let before = edited.map(|position| side(removed.remove(position)));
        found.extend(compare(subject(route), before, Some(side(route))));
    }
    found.extend(removed.into_iter().filter_map(|route| compare(subject(route), Some(side(route)), None)));
    let kept = |routes: &[RouteConfig], other: &[RouteConfig]| -> Vec<_> {
        routes.iter().filter(|route| other.contains(route)).cloned().collect()
    };
    if kept(old, new) != kept(new, old) {
        found.push(ConfigChange {
            kind: ChangeKind::Change,
            subject: "order of the routes".into(),
            details: Vec::new(),
        });
    }
    found
}
