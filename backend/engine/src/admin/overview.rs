//! The overview, and what changed since a poll. Neither reads rows in proportion to a table.

use std::collections::BTreeSet;

use switchboard_shared::{
    Name,
    api::{GetOverview, PollChanges},
    archive::Kept,
    config::{DestinationConfig, SourceConfig},
    limits,
    model::{Changes, DestinationStatus, Health, Overview, ServerStatus, SourceStatus, Target},
};

use super::{
    Reader,
    assess::{REFUSAL_IS_RECENT_FOR, assess},
    deliveries, events,
};
use crate::{
    base::{Fingerprint, Result},
    parts::Parts,
    queue::{Breaker, FAILURE_THRESHOLD},
    stats::{Change, Since},
    transport::address,
    tx::Context,
};

pub fn get(reader: &mut Reader, request: &GetOverview) -> Result<Overview> {
    let only =
        request.only.as_ref().map(|names| names.split(',').filter_map(|name| name.parse().ok()).collect());
    overview(reader, only.as_ref())
}

/// With `only`, it has just those sources and destinations, and no routes.
fn overview(reader: &mut Reader, only: Option<&BTreeSet<Name>>) -> Result<Overview> {
    let Reader { context, parts, .. } = *reader;
    let (config, counters, built_in) = (context.config(), &parts.counters, Name::built_in_source());
    reader.monitor.activity.recall(&context.store)?;
    let is_wanted = |name: &Name| only.is_none_or(|names| names.contains(name));
    let sources = config.sources.iter().map(|(name, source)| (name, Some(source))).chain([(&built_in, None)]);
    let destinations = config.destinations.iter().filter(|(name, _)| is_wanted(name));
    let removed = counters
        .destinations()
        .filter(|(name, it)| it.deliveries.failed > 0 && !config.destinations.contains_key(*name));
    let is_nearly_full = parts.retention.is_nearly_full();
    let mut overview = Overview {
        now: context.now,
        server: ServerStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: context.host.kind,
            hubs: context.host.hubs,
            unreachable_hubs: Vec::new(),
            events_by_hub: vec![counters.stored_events(None)],
            allow_private: context.host.allow_private,
            config_version: context.settings.switches.config_version,
            retention: config.retention(),
            storage_bytes: context.store.size()?,
            storage_limit_bytes: context.storage_limit(),
            storage_nearly_full: is_nearly_full,
            largest_backlog: is_nearly_full.then(|| counters.largest_backlog()).flatten(),
            failed_at_removed_destinations: removed.map(|(_, it)| it.deliveries.failed).sum(),
            concern: None,
            usage: reader.monitor.usage,
        },
        sources: sources
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, it)| source_status(reader, name, it))
            .collect(),
        destinations: destinations
            .map(|(name, it)| destination_status(reader, name, it))
            .collect::<Result<_>>()?,
        // The routes can be most of a config, and the merged overview needs them once.
        routes: if only.is_none() && context.host.is_leader() { config.routes.clone() } else { Vec::new() },
        deliveries: counters.deliveries(None),
        jobs: parts.jobs.running().cloned().collect(),
    };
    assess(&mut overview);
    Ok(overview)
}

fn source_status(
    Reader { context, parts, monitor }: &Reader,
    name: &Name,
    config: Option<&SourceConfig>,
) -> SourceStatus {
    let never_counted = Default::default();
    let (counters, refusals) =
        (parts.counters.source(name).unwrap_or(&never_counted), parts.refusals.of(name));
    let previous = config.and_then(|config| config.previous_secret.as_ref()).map(Fingerprint::of);
    let previous_match =
        counters.previous_matched.as_ref().filter(|(secret, _)| Some(secret) == previous.as_ref());
    SourceStatus {
        name: name.clone(),
        scheme: config.map(|config| config.scheme),
        key: config.and_then(|config| config.key.clone()),
        received: counters.received,
        stored: counters.stored,
        repeats: counters.repeats,
        reused_ids: counters.reused_ids,
        refused: refusals.total,
        recheckable: refusals.kept,
        last_event_at: counters.last_event_at,
        last_refused_at: refusals.last_at,
        secret_matched_at: config.and(counters.matched_at),
        has_previous_secret: previous.is_some(),
        previous_secret_matched_at: previous_match.map(|(_, at)| *at),
        expect_every: config.and_then(|config| config.expect_every),
        silent: parts.alerts.is_silent(context, name),
        concern: None,
        activity: monitor.activity.received(name),
    }
}

fn destination_status(
    reader: &mut Reader,
    name: &Name,
    config: &DestinationConfig,
) -> Result<DestinationStatus> {
    let Reader { context, parts: Parts { queue, counters, .. }, monitor } = reader;
    let (counters, breaker) = (counters.destination(name), queue.breaker(name));
    let target = match address::masked(config) {
        Some(url) => Target::Address { url, headers: config.headers.keys().cloned().collect() },
        None if config.simulated => Target::Simulated {
            mode: context.settings.mode(name),
            applied: counters.applied,
            repeats: counters.repeats,
        },
        None => Target::Unset,
    };
    Ok(DestinationStatus {
        name: name.clone(),
        target,
        policy: config.policy(),
        health: Health::Healthy,
        concern: None,
        urgent: false,
        paused: queue.pause(context, name),
        failures_in_a_row: breaker.map_or(0, Breaker::failures_in_a_row),
        failure_threshold: FAILURE_THRESHOLD,
        down_since: breaker.and_then(Breaker::down_since),
        breaker_probe_at: queue.probe_at(context, name),
        deliveries: counters.deliveries,
        in_flight: queue.tries_in_flight_to(name),
        tries: counters.tries,
        failed_tries: counters.failed_tries,
        oldest_waiting_at: if counters.deliveries.waiting > 0 {
            monitor.oldest_waiting_at(context, name)?
        } else {
            None
        },
        answer_p50_ms: monitor.activity.answer_time_ms(name, 50),
        answer_p99_ms: monitor.activity.answer_time_ms(name, 99),
        previous_secret_until: context.settings.overlap(name, context.now).map(|overlap| overlap.until),
        activity: monitor.activity.delivered(name),
    })
}

/// The sources and destinations whose status can change while nothing happens.
fn changing_with_time<'a>(parts: &'a Parts, context: &'a Context) -> impl Iterator<Item = Name> + 'a {
    let waiting =
        parts.counters.destinations().filter(|(_, it)| it.deliveries.waiting > 0).map(|(name, _)| name);
    let overlaps = context.settings.switches.overlaps.iter();
    let overlap_just_ended =
        overlaps.filter(|(_, it)| it.until <= context.now && context.now < it.until + REFUSAL_IS_RECENT_FOR);
    let just_refused = context.config().sources.keys().filter(|name| {
        parts.refusals.of(name).last_at.is_some_and(|at| context.now < at + REFUSAL_IS_RECENT_FOR * 2)
    });
    waiting.chain(overlap_just_ended.map(|(name, _)| name)).chain(just_refused).cloned()
}

pub fn changes(reader: &mut Reader, poll: &PollChanges) -> Result<Changes> {
    let Reader { context, parts, .. } = *reader;
    if poll.only_changed {
        reader.monitor.feed.refresh(context.now, changing_with_time(parts, context));
    }
    let Since { rows, has_all_rows, statuses } = reader.monitor.feed.since(poll.cursor.as_deref());
    let (mut event_ids, mut delivery_ids, mut sent_again) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for row in rows {
        match row {
            Change::Event(id) => event_ids.insert(id),
            Change::Delivery(id) => delivery_ids.insert(id) | event_ids.insert(id.event),
            Change::SentAgain(id) => sent_again.insert(id),
        };
    }
    let is_too_much = event_ids.len().max(delivery_ids.len()) > limits::CHANGED_ROWS;
    let only = statuses.filter(|_| poll.only_changed);
    let mut changes = Changes {
        cursor: reader.monitor.cursor(),
        gap: !has_all_rows || is_too_much,
        overview: overview(reader, only.as_ref())?,
        partial: only.is_some(),
        events: Vec::new(),
        deliveries: Vec::new(),
        sent_again: sent_again.into_iter().collect(),
    };
    for id in event_ids.into_iter().filter(|_| !is_too_much) {
        let Some(event) = context.store.event(id)?.filter(|event| event.kept != Kept::IdOnly) else {
            continue;
        };
        for delivery in
            context.store.deliveries_of(id)?.into_iter().filter(|it| delivery_ids.contains(&it.id))
        {
            changes.deliveries.push(deliveries::show(parts, context, delivery, &event)?);
        }
        changes.events.push(events::show(context, event)?);
    }
    Ok(changes)
}
