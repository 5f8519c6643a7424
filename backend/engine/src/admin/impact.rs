//! What a planned config would have done with the latest events.

use std::collections::BTreeMap;

use switchboard_shared::{
    Name,
    archive::Kept,
    config::{Config, Problem},
    model::{Impact, Order},
};

use crate::{
    base::{Error, Result},
    config::CompiledConfig,
    routing::{Payload, Routed},
    senders::{Identity, subject_of},
    store::{Content, EventRow, Span},
    tx::Context,
};

const EVENTS_CHECKED: usize = 500;
const BYTES_CHECKED: usize = 8 << 20;
const KEYS_CHECKED: usize = 20;
const KEY_BYTES_CHECKED: usize = BYTES_CHECKED / KEYS_CHECKED;

pub fn recent_events(context: &Context) -> Result<Vec<EventRow>> {
    let mut recent = context.store.events(Span::all(Order::Newest), EVENTS_CHECKED)?;
    recent.retain(|event| event.kept == Kept::Whole);
    Ok(recent)
}

/// `None` if it is damaged, which must not stop a config from being applied.
fn content(context: &Context, event: &EventRow) -> Result<Option<Content>> {
    match context.store.content(event) {
        Err(Error::Damaged(_)) => Ok(None),
        content => content.map(Some),
    }
}

/// Warns of a new `key` that no recent event has. A mistyped one would silently keep nothing in order.
pub fn absent_keys(context: &Context, config: &Config, recent: &[EventRow]) -> Result<Vec<Problem>> {
    let mut warnings = Vec::new();
    for (name, source) in config.sources.iter().filter(|(_, source)| source.key.is_some()) {
        if context.config().sources.get(name).is_none_or(|before| before.key == source.key) {
            continue;
        }
        let (identity, mut found) = (Identity::of(source), Vec::new());
        for event in recent
            .iter()
            .filter(|event| event.source == *name && event.size <= KEY_BYTES_CHECKED)
            .take(KEYS_CHECKED)
        {
            // A key that fails shows in the impact.
            found.extend(
                content(context, event)?
                    .map(|content| identity.key_of(&subject_of(event, content)) != Ok(None)),
            );
        }
        if !found.is_empty() && !found.contains(&true) {
            let message =
                format!("None of the latest events of {name} has this key, so none would be kept in order.");
            warnings.push(Problem { path: vec!["sources".into(), name.to_string(), "key".into()], message });
        }
    }
    Ok(warnings)
}

/// Runs the old and the new routes over recent events. Also says over how many.
pub fn of(context: &Context, config: &Config, recent: &[EventRow]) -> Result<(u64, Vec<Impact>)> {
    if recent.is_empty() {
        return Ok(Default::default());
    }
    let (old, new) = (&context.settings.compiled, CompiledConfig::of(config, context.host)?);
    let (mut impacts, mut checked, mut bytes) = (BTreeMap::new(), 0, 0);
    for event in recent {
        if bytes > BYTES_CHECKED {
            break;
        }
        let Some(content) = content(context, event)? else { continue };
        (checked, bytes) = (checked + 1, bytes + event.size);
        let [before, after] = [old, &new].map(|compiled| {
            // Each gets a subject of its own, and so a whole budget.
            let subject = subject_of(event, content.clone());
            let is_heard =
                event.source.is_built_in_source() || compiled.config.sources.contains_key(&event.source);
            let key_failure = compiled.sources.key_of(&subject).err();
            let routed =
                if is_heard { compiled.router.route(&subject, key_failure.as_deref()) } else { Vec::new() };
            bytes += subject.bytes_worked() / 2;
            // The templated bodies are dropped at once: one event's can be 8 MiB.
            let outcome = |Routed { destination, payload }| {
                (destination, if let Payload::Broken(cause) = payload { Some(cause) } else { None })
            };
            routed.into_iter().map(outcome).collect::<BTreeMap<_, _>>()
        });
        for (name, failure) in &after {
            if let Some(cause) = failure {
                let impact = impact_on(&mut impacts, name);
                impact.errors += 1;
                impact.first_error.get_or_insert_with(|| cause.to_string());
            } else if !before.contains_key(name) {
                impact_on(&mut impacts, name).gained += 1;
            }
        }
        before
            .keys()
            .filter(|name| !after.contains_key(*name))
            .for_each(|name| impact_on(&mut impacts, name).lost += 1);
    }
    Ok((checked, impacts.into_values().collect()))
}

fn impact_on<'a>(impacts: &'a mut BTreeMap<Name, Impact>, name: &Name) -> &'a mut Impact {
    let none = || Impact { destination: name.clone(), gained: 0, lost: 0, errors: 0, first_error: None };
    impacts.entry(name.clone()).or_insert_with(none)
}
