//! What needs a person. The console and `status` each add their own way of dealing with it.

use std::time::Duration;

use switchboard_shared::{
    Name, Timestamp,
    config::{Policy, Retry},
    model::{DestinationStatus, Mode, Overview, SourceStatus, Target},
};

use crate::text::{age, ago, count, number};

/// How long a refusal stays news while the source's other requests pass.
const RECENT: Duration = Duration::from_secs(5 * 60);

pub struct Concern<'a> {
    pub trouble: Trouble<'a>,
    /// Whether events are not arriving, and will not without a person.
    pub urgent: bool,
    /// It goes on from the name of the destination or source, if there is one.
    pub text: String,
}

#[derive(Clone, Copy)]
pub enum Trouble<'a> {
    Destination(&'a Name, DestinationTrouble),
    Source(&'a Name, SourceTrouble),
    StorageNearlyFull,
    FailedAtRemovedDestinations,
}

#[derive(Clone, Copy)]
pub enum DestinationTrouble {
    Paused,
    SwitchedOff,
    Down,
    NoAddress,
    Failed,
    Overdue,
}

#[derive(Clone, Copy)]
pub enum SourceTrouble {
    /// Signed requests are refused, and nothing has passed since.
    LockedOut,
    Silent,
    /// Strangers are refused all the time, so this is only news.
    RecentRefusals,
}

/// At most one for each destination and source and one for the server, the urgent ones first.
pub fn concerns(overview: &Overview, now: Timestamp) -> Vec<Concern<'_>> {
    let destinations = overview.destinations.iter().filter_map(|each| of_destination(each, now));
    let sources = overview.sources.iter().filter_map(|each| of_source(each, now));
    let mut concerns: Vec<_> = destinations.chain(sources).chain(of_server(overview)).collect();
    concerns.sort_by_key(|concern| !concern.urgent);
    concerns
}

fn of_destination(destination: &DestinationStatus, now: Timestamp) -> Option<Concern<'_>> {
    let counts = destination.deliveries;
    let owed = [(counts.waiting, "waiting"), (counts.failed, "failed")].into_iter().filter(|(n, _)| *n > 0);
    let owed: String = owed.map(|(n, what)| format!(", {} {what}", number(n))).collect();
    let waited = destination.oldest_waiting_at.map_or(Duration::ZERO, |at| now.since(at));
    let (trouble, text) = if let Some(pause) = destination.paused {
        (DestinationTrouble::Paused, format!("is paused {pause}{owed}"))
    } else if destination.target.mode() == Some(Mode::Off) {
        (DestinationTrouble::SwitchedOff, format!("is switched off{owed}"))
    } else if let (Some(since), Target::Address { .. }) = (destination.down_since, &destination.target) {
        (DestinationTrouble::Down, format!("has been down for {}{owed}", age(now.since(since))))
    } else if destination.target == Target::Unset && !owed.is_empty() {
        (DestinationTrouble::NoAddress, format!("has no address{owed}"))
    } else if counts.failed > 0 {
        (DestinationTrouble::Failed, format!("has {}", count(counts.failed, "failed delivery")))
    } else if destination.in_flight == 0
        && destination.activity.per_minute(now) == 0
        && destination.failures_in_a_row == 0
        && waited > whole_schedule(&destination.policy)
    {
        (DestinationTrouble::Overdue, format!("is overdue{owed}, the oldest for {}", age(waited)))
    } else {
        return None;
    };
    let urgent = counts.failed > 0 || destination.down_since.is_some();
    Some(Concern { trouble: Trouble::Destination(&destination.name, trouble), urgent, text })
}

/// The longest that all of a delivery's tries and pauses can take.
fn whole_schedule(policy: &Policy) -> Duration {
    let tries = policy.retry.tries();
    let pauses: Duration = (1..tries).filter_map(|used| policy.retry.pause_after(used)).sum();
    pauses.mul_f64(1.0 + Retry::JITTER) + policy.timeout.0 * tries
}

fn of_source(source: &SourceStatus, now: Timestamp) -> Option<Concern<'_>> {
    let refused = format!(
        "had {} refused, the last {}",
        count(source.refused, "request"),
        ago(source.last_refused_at, now)
    );
    let (trouble, text) = if source.recheckable > 0 && source.last_refused_at > source.last_event_at {
        (SourceTrouble::LockedOut, refused)
    } else if source.silent {
        (SourceTrouble::Silent, format!("is silent: its last event was {}", ago(source.last_event_at, now)))
    } else if source.last_refused_at.is_some_and(|at| now.since(at) < RECENT) {
        (SourceTrouble::RecentRefusals, refused)
    } else {
        return None;
    };
    Some(Concern { trouble: Trouble::Source(&source.name, trouble), urgent: false, text })
}

fn of_server(overview: &Overview) -> Option<Concern<'_>> {
    let listed: u64 = overview.destinations.iter().map(|destination| destination.deliveries.failed).sum();
    let (trouble, text) = match overview.deliveries.failed.saturating_sub(listed) {
        _ if overview.server.storage_nearly_full => (
            Trouble::StorageNearlyFull,
            "Storage is nearly full, so finished bodies are being erased".to_owned(),
        ),
        0 => return None,
        failed => (
            Trouble::FailedAtRemovedDestinations,
            format!("Removed destinations have {}", count(failed, "failed delivery")),
        ),
    };
    Some(Concern { trouble, urgent: false, text })
}
