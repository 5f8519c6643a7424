//! Making one answer of several hubs' answers.

use std::collections::BTreeMap;

use switchboard_shared::{
    Cursor, HubNumber,
    api::{ApiError, ErrorCode},
    model::{
        Changes, DestinationStatus, Job, JobState, Listed, Order, Overview, Page, Plan, SourceStatus, Target,
        Usage,
    },
};

use crate::earliest;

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

fn into_one<T>(items: Vec<T>, fold: impl Fn(&mut T, T)) -> Result<T, ApiError> {
    by_key(items, |_| (), fold)
        .pop()
        .ok_or_else(|| ErrorCode::Unavailable.because("No hub answered. Try again."))
}

/// A hub that stopped early may have more just past its cursor, so nothing beyond that can be shown yet.
pub fn pages<T: Listed>(pages: Vec<Page<T>>, order: Order, limit: usize) -> Page<T> {
    let compare = |a: &Cursor, b: &Cursor| if order == Order::Oldest { a.cmp(b) } else { b.cmp(a) };
    let frontier = pages.iter().filter_map(|page| page.next).min_by(compare);
    let mut items: Vec<_> = pages.into_iter().flat_map(|page| page.items).collect();
    items.retain(|item| frontier.is_none_or(|frontier| compare(&item.cursor(), &frontier).is_le()));
    items.sort_by(|a, b| compare(&a.cursor(), &b.cursor()));
    let is_cut = items.len() > limit;
    items.truncate(limit);
    let next = if is_cut { items.last().map(Listed::cursor) } else { frontier };
    Page::new(items, next)
}

pub fn jobs(parts: impl IntoIterator<Item = Job>) -> Vec<Job> {
    by_key(
        parts,
        |job| job.id,
        |job, part| {
            job.seen += part.seen;
            job.changed += part.changed;
            if job.state == JobState::Done || part.state == JobState::Running {
                job.state = part.state;
            }
        },
    )
}

pub fn job_pages(parts: Vec<Page<Job>>, unreachable_hubs: Vec<HubNumber>) -> Page<Job> {
    let all = pages(parts, Order::Newest, usize::MAX);
    Page { items: jobs(all.items), next: all.next, unreachable_hubs }
}

pub fn plans(plans: Vec<Plan>) -> Result<Plan, ApiError> {
    into_one(plans, |plan, part| {
        plan.events_checked += part.events_checked;
        plan.impact = by_key(
            plan.impact.drain(..).chain(part.impact),
            |it| it.destination.clone(),
            |impact, part| {
                impact.gained += part.gained;
                impact.lost += part.lost;
                impact.errors += part.errors;
                impact.first_error = impact.first_error.take().or(part.first_error);
            },
        );
        let stranded = plan.stranded.drain(..).chain(part.stranded);
        plan.stranded = by_key(stranded, |it| it.destination.clone(), |it, part| it.waiting += part.waiting);
    })
}

pub fn changes(
    parts: Vec<Changes>,
    cursor: String,
    unreachable: Vec<HubNumber>,
) -> Result<Changes, ApiError> {
    let mut changes = into_one(parts, |changes, part| {
        changes.gap |= part.gap;
        changes.events.extend(part.events);
        changes.deliveries.extend(part.deliveries);
        changes.sent_again.extend(part.sent_again);
        add_overview(&mut changes.overview, part.overview);
    })?;
    changes.events.sort_by_key(|event| event.id);
    changes.deliveries.sort_by_key(|delivery| delivery.id);
    changes.overview.server.unreachable_hubs = unreachable;
    Ok(Changes { cursor, ..changes })
}

pub fn overviews(parts: Vec<Overview>, unreachable: Vec<HubNumber>) -> Result<Overview, ApiError> {
    let mut overview = into_one(parts, add_overview)?;
    overview.server.unreachable_hubs = unreachable;
    Ok(overview)
}

fn add_overview(all: &mut Overview, part: Overview) {
    let (server, other) = (&mut all.server, part.server);
    server.events_by_hub.extend(other.events_by_hub);
    server.storage_bytes += other.storage_bytes;
    server.storage_limit_bytes =
        server.storage_limit_bytes.zip(other.storage_limit_bytes).map(|(a, b)| a.saturating_add(b));
    server.storage_nearly_full |= other.storage_nearly_full;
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
