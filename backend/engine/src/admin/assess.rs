//! Each destination's health, and what needs a person. With several hubs this is judged on their merged figures.

use std::time::Duration;

use switchboard_shared::{
    Timestamp,
    config::{Policy, Retry},
    model::{
        DestinationConcern, DestinationStatus, Health, Mode, Overview, ServerConcern, ServerStatus,
        SourceConcern, SourceStatus, Target,
    },
};

/// How long a refusal stays news while the source's other requests pass.
pub(super) const REFUSAL_IS_RECENT_FOR: Duration = Duration::from_secs(5 * 60);

/// Fills in every `health`, `concern` and `urgent` of an overview from its figures.
pub fn assess(overview: &mut Overview) {
    for destination in &mut overview.destinations {
        destination.health = health(destination);
        destination.concern = of_destination(destination, overview.now);
        destination.urgent = destination.deliveries.failed > 0 || destination.down_since.is_some();
    }
    for source in &mut overview.sources {
        source.concern = of_source(source, overview.now);
    }
    overview.server.concern = of_server(&overview.server);
}

fn health(destination: &DestinationStatus) -> Health {
    match destination.target {
        _ if destination.paused.is_some() => Health::Paused,
        Target::Unset => Health::NoAddress,
        Target::Simulated { mode: Mode::Healthy, .. } => Health::Healthy,
        Target::Simulated { mode: Mode::Off, .. } => Health::SwitchedOff,
        Target::Simulated { mode: Mode::Slow | Mode::FailTwice, .. } => Health::Failing,
        Target::Address { .. } if destination.down_since.is_some() => Health::Down,
        Target::Address { .. } if destination.failures_in_a_row > 0 => Health::Failing,
        Target::Address { .. } => Health::Healthy,
    }
}

fn of_destination(destination: &DestinationStatus, now: Timestamp) -> Option<DestinationConcern> {
    let counts = destination.deliveries;
    let is_idle = destination.in_flight == 0
        && destination.activity.per_minute(now) == 0
        && destination.failures_in_a_row == 0;
    let waited = destination.oldest_waiting_at.map_or(Duration::ZERO, |at| now.since(at));
    Some(match destination.health {
        Health::Paused => DestinationConcern::Paused,
        Health::SwitchedOff => DestinationConcern::SwitchedOff,
        Health::Down => DestinationConcern::Down,
        Health::NoAddress if counts.waiting + counts.failed > 0 => DestinationConcern::NoAddress,
        _ if counts.failed > 0 => DestinationConcern::Failed,
        _ if is_idle && waited > whole_schedule(&destination.policy) => DestinationConcern::Overdue,
        _ => return None,
    })
}

/// The longest that all of a delivery's tries and pauses can take.
fn whole_schedule(policy: &Policy) -> Duration {
    let tries = policy.retry.tries();
    let pauses: Duration = (1..tries).filter_map(|used| policy.retry.pause_after(used)).sum();
    pauses.mul_f64(1.0 + Retry::JITTER) + policy.timeout.0 * tries
}

fn of_source(source: &SourceStatus, now: Timestamp) -> Option<SourceConcern> {
    if source.recheckable > 0 && source.last_refused_at > source.last_event_at {
        Some(SourceConcern::LockedOut)
    } else if source.silent {
        Some(SourceConcern::Silent)
    } else {
        source
            .last_refused_at
            .filter(|at| now.since(*at) < REFUSAL_IS_RECENT_FOR)
            .map(|_| SourceConcern::RecentRefusals)
    }
}

fn of_server(server: &ServerStatus) -> Option<ServerConcern> {
    match server.failed_at_removed_destinations {
        _ if server.storage_nearly_full => Some(ServerConcern::StorageNearlyFull),
        0 => None,
        _ => Some(ServerConcern::FailedAtRemovedDestinations),
    }
}
