//! Making one answer of several hubs' answers.

use std::collections::BTreeMap;

use switchboard_shared::{
    Cursor, limits,
    model::{
        Changes, DestinationStatus, Job, JobState, Listed, Order, Overview, Page, Plan, SourceStatus, Target,
        Usage,
    },
};

use crate::base::earliest;

/// Folds each later item into the first with the same key.
fn by_key<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
    fold: impl Fn(&mut T, T),
) -> Vec<T> {
    let (mut merged, mut positions) = (Vec::new(), BTreeMap::new());
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(first) => fold(first, item),
            None => merged.push(item),
        }
    }
    merged
}

/// A hub that stopped early may have more just past its cursor, so nothing beyond that can be shown yet.
pub fn add_page<T: Listed>(all: &mut Page<T>, part: Page<T>, order: Order, limit: usize) {
    let compare = |a: &Cursor, b: &Cursor| if order == Order::Oldest { a.cmp(b) } else { b.cmp(a) };
    let (frontier, items) = (all.next.into_iter().chain(part.next).min_by(compare), &mut all.items);
    items.extend(part.items);
    items.retain(|item| frontier.is_none_or(|frontier| compare(&item.cursor(), &frontier).is_le()));
    items.sort_by(|a, b| compare(&a.cursor(), &b.cursor()));
    let is_cut = items.len() > limit;
    items.truncate(limit);
    all.next = if is_cut { items.last().map(Listed::cursor) } else { frontier };
}

pub fn jobs(parts: impl IntoIterator<Item = Job>) -> Vec<Job> {
    by_key(parts, |job| job.id, add_job)
}

pub fn add_job(all: &mut Job, part: Job) {
    all.seen += part.seen;
    all.changed += part.changed;
    all.skipped += part.skipped;
    all.note = all.note.take().or(part.note);
    if all.state == JobState::Done || part.state == JobState::Running {
        all.state = part.state;
    }
}

pub fn add_plan(all: &mut Plan, part: Plan) {
    all.events_checked += part.events_checked;
    all.impact = by_key(
        all.impact.drain(..).chain(part.impact),
        |it| it.destination.clone(),
        |impact, part| {
            impact.gained += part.gained;
            impact.lost += part.lost;
            impact.errors += part.errors;
            impact.first_error = impact.first_error.take().or(part.first_error);
        },
    );
    let stranded = all.stranded.drain(..).chain(part.stranded);
    all.stranded = by_key(stranded, |it| it.destination.clone(), |it, part| it.waiting += part.waiting);
}

pub fn add_changes(all: &mut Changes, part: Changes) {
    all.gap |= part.gap;
    all.events.extend(part.events);
    all.deliveries.extend(part.deliveries);
    if all.events.len().max(all.deliveries.len()) > 4 * limits::CHANGED_ROWS {
        (all.gap, all.events, all.deliveries) = (true, Vec::new(), Vec::new());
    }
    all.sent_again.extend(part.sent_again);
    add_overview(&mut all.overview, part.overview);
}

pub fn add_overview(all: &mut Overview, part: Overview) {
    let (server, other) = (&mut all.server, part.server);
    server.events_by_hub.extend(other.events_by_hub);
    server.storage_bytes += other.storage_bytes;
    server.storage_limit_bytes =
        server.storage_limit_bytes.zip(other.storage_limit_bytes).map(|(a, b)| a.saturating_add(b));
    server.storage_nearly_full |= other.storage_nearly_full;
    let backlogs = server.largest_backlog.take().into_iter().chain(other.largest_backlog);
    let backlogs = by_key(backlogs, |it| it.destination.clone(), |it, part| it.deliveries += part.deliveries);
    server.largest_backlog = backlogs.into_iter().max_by_key(|backlog| backlog.deliveries);
    server.failed_at_removed_destinations += other.failed_at_removed_destinations;
    server.usage = server.usage.zip(other.usage).map(|(a, b)| Usage {
        requests: a.requests + b.requests,
        alarms: a.alarms + b.alarms,
        rows_read: a.rows_read + b.rows_read,
        rows_written: a.rows_written + b.rows_written,
        courier_calls: a.courier_calls + b.courier_calls,
        memory_bytes: a.memory_bytes.max(b.memory_bytes),
    });
    all.deliveries += part.deliveries;
    all.sources = by_key(all.sources.drain(..).chain(part.sources), |it| it.name.clone(), add_source);
    all.destinations =
        by_key(all.destinations.drain(..).chain(part.destinations), |it| it.name.clone(), add_destination);
    all.jobs = jobs(all.jobs.drain(..).chain(part.jobs));
}

fn add_source(all: &mut SourceStatus, part: SourceStatus) {
    all.received += part.received;
    all.stored += part.stored;
    all.repeats += part.repeats;
    all.reused_ids += part.reused_ids;
    all.refused += part.refused;
    all.recheckable += part.recheckable;
    all.last_event_at = all.last_event_at.max(part.last_event_at);
    all.last_refused_at = all.last_refused_at.max(part.last_refused_at);
    all.secret_matched_at = all.secret_matched_at.max(part.secret_matched_at);
    all.previous_secret_matched_at = all.previous_secret_matched_at.max(part.previous_secret_matched_at);
    all.activity.merge(&part.activity);
}

fn add_destination(all: &mut DestinationStatus, part: DestinationStatus) {
    if let (
        Target::Simulated { applied, repeats, .. },
        Target::Simulated { applied: more, repeats: again, .. },
    ) = (&mut all.target, part.target)
    {
        *applied += more;
        *repeats += again;
    }
    all.paused = all.paused.or(part.paused);
    all.failures_in_a_row = all.failures_in_a_row.max(part.failures_in_a_row);
    all.down_since = earliest(all.down_since, part.down_since);
    all.breaker_probe_at = earliest(all.breaker_probe_at, part.breaker_probe_at);
    all.deliveries += part.deliveries;
    all.in_flight += part.in_flight;
    all.tries += part.tries;
    all.failed_tries += part.failed_tries;
    all.oldest_waiting_at = earliest(all.oldest_waiting_at, part.oldest_waiting_at);
    all.answer_p50_ms = all.answer_p50_ms.max(part.answer_p50_ms);
    all.answer_p99_ms = all.answer_p99_ms.max(part.answer_p99_ms);
    all.activity.merge(&part.activity);
}
