//! What an operator does to one destination: its address, mode and pause, and a test event.

use serde_json::json;
use switchboard_shared::{
    DeliveryId, Name, Secret,
    api::{ErrorCode, SetAddress, SetMode},
    config::{Retry, RouteConfig, RouteSource},
    model::{Delivery, Done, Pause},
};

use super::{
    config::{Mistakes, check_receives, destination_config, resolve_to_store, source_config},
    deliveries, done, log, unchanged,
};
use crate::{
    alerts::Announcement,
    base::{Result, refuse},
    intake::emit,
    parts::Parts,
    transport::address,
    tx::{Context, Tx},
};

pub fn set_address(
    parts: &Parts,
    tx: &mut Tx,
    SetAddress { name, url, create, sources, retry }: SetAddress,
) -> Result<Done> {
    match (destination_config(tx, &name), create, sources.is_empty()) {
        (Ok(_), true, _) => {
            return refuse(
                ErrorCode::Conflict,
                format!("There is a destination {name} already. Pick another name."),
            );
        }
        (Err(unknown), false, _) => return Err(unknown),
        (_, true, true) => {
            return refuse(
                ErrorCode::BadRequest,
                format!("Name the sources whose events {name} gets in `sources`, or `*` for all."),
            );
        }
        (_, false, false) => {
            return refuse(
                ErrorCode::BadRequest,
                format!("`sources` goes with `create`. To change what {name} gets, edit its routes."),
            );
        }
        _ => {}
    }
    let (sources, mut config) = (distinct_sources(tx, sources)?, tx.config().clone());
    let schedule = retry.as_ref().map(|retry| format!(", with retry {retry}")).unwrap_or_default();
    let destination = config.destinations.entry(name.clone()).or_default();
    destination.url = Some(url);
    if create {
        destination.retry = Some(Retry::Patient);
    }
    if let Some(retry) = retry {
        destination.reschedule(retry);
    }
    let route_from = |source: &RouteSource| RouteConfig {
        source: source.clone(),
        types: None,
        when: None,
        template: None,
        to: vec![name.clone()],
    };
    config.routes.extend(sources.iter().map(route_from));

    let config = resolve_to_store(tx, &parts.counters, config, Mistakes::OnlyNew)?;
    if !tx.change_settings(Some(&config), |_| {})? {
        return unchanged(format!("{name} has this address already."));
    }
    let shown = address::masked(destination_config(tx, &name)?)
        .unwrap_or_default()
        .replace(Secret::PLACEHOLDER, "...");
    if !create {
        return done(tx, format!("Set the address of {name} to {shown}{schedule}."));
    }
    let describe = |source: &RouteSource| match source {
        RouteSource::Every => "every source".to_owned(),
        RouteSource::Named(name) => name.to_string(),
    };
    let sources = sources.iter().map(describe).collect::<Vec<_>>().join(", ");
    done(tx, format!("Added destination {name} at {shown}{schedule}. It gets the events of {sources}."))
}

/// Refuses an unknown source, and drops those that are named twice or that `*` covers.
fn distinct_sources(context: &Context, sources: Vec<RouteSource>) -> Result<Vec<RouteSource>> {
    let has_every = sources.contains(&RouteSource::Every);
    let mut distinct = Vec::new();
    for source in sources {
        if let RouteSource::Named(name) = &source
            && !name.is_built_in_source()
        {
            source_config(context, name)?;
            if has_every {
                continue;
            }
        }
        if !distinct.contains(&source) {
            distinct.push(source);
        }
    }
    Ok(distinct)
}

pub fn set_mode(tx: &mut Tx, SetMode { name, mode }: &SetMode) -> Result<Done> {
    if !destination_config(tx, name)?.simulated {
        return refuse(
            ErrorCode::Conflict,
            format!("{name} is not simulated, so it has no modes. Pause it instead."),
        );
    }
    if tx.settings.mode(name) == *mode {
        return unchanged(format!("{name} is {mode} already."));
    }
    tx.change_settings(None, |switches| switches.modes.extend([(name.clone(), *mode)]))?;
    done(tx, format!("Switched {name} to {mode}."))
}

pub fn pause(tx: &mut Tx, name: &Name) -> Result<Done> {
    destination_config(tx, name)?;
    if tx.settings.switches.pauses.contains_key(name) {
        return unchanged(format!("{name} is paused already."));
    }
    tx.change_settings(None, |switches| switches.pauses.extend([(name.clone(), Pause::Operator)]))?;
    done(tx, format!("Paused {name}."))
}

pub fn resume(parts: &Parts, tx: &mut Tx, name: &Name) -> Result<Done> {
    destination_config(tx, name)?;
    let (was_paused, was_held) =
        (tx.settings.switches.pauses.contains_key(name), parts.queue.is_held(tx, name));
    // Even if nothing holds it on this hub, another hub's breaker may be open.
    tx.change_settings(None, |switches| {
        switches.pauses.remove(name);
        switches.resumes.insert(name.clone(), switches.revision);
    })?;
    match (was_paused, was_held) {
        (true, _) => done(tx, format!("Resumed {name}.")),
        (false, true) => done(tx, format!("Probing {name} now.")),
        (false, false) => unchanged(format!("{name} is not paused.")),
    }
}

pub fn test(parts: &mut Parts, tx: &mut Tx, name: &Name) -> Result<Delivery> {
    check_receives(tx, name)?;
    let (text, details) =
        (format!("A test event for {name}, from Switchboard."), json!({ "destination": name }));
    let event = emit(tx, &mut parts.queue, Announcement { event_type: "test", text, details }, Some(name))?;
    log(tx, format!("Sent a test event to {name}."))?;
    deliveries::show(
        parts,
        tx,
        deliveries::find(tx, DeliveryId { event, number: 1 })?,
        &tx.store.event_of(event)?,
    )
}
