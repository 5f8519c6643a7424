//! The server's concerns, in words. The console and `status` each add their own way of dealing with them.

use switchboard_shared::{
    Name, Timestamp,
    model::{
        Backlog, DestinationConcern, DestinationStatus, Overview, ServerConcern, ServerStatus, SourceConcern,
        SourceStatus,
    },
};

use crate::text::{age, ago, count, number};

pub struct Concern<'a> {
    pub trouble: Trouble<'a>,
    pub urgent: bool,
    /// It goes on from the name of the destination or source, if there is one.
    pub text: String,
}

#[derive(Clone, Copy)]
pub enum Trouble<'a> {
    Destination(&'a Name, DestinationConcern),
    Source(&'a Name, SourceConcern),
    /// With the destination whose backlog cannot be erased, if there is one.
    StorageNearlyFull(Option<&'a Name>),
    FailedAtRemovedDestinations,
}

/// At most one for each destination and source and one for the server, the urgent ones first.
pub fn concerns(overview: &Overview, now: Timestamp) -> Vec<Concern<'_>> {
    let destinations = overview.destinations.iter().filter_map(|each| of_destination(each, now));
    let sources = overview.sources.iter().filter_map(|each| of_source(each, now));
    let mut concerns: Vec<_> = destinations.chain(sources).chain(of_server(&overview.server)).collect();
    concerns.sort_by_key(|concern| !concern.urgent);
    concerns
}

fn of_destination(destination: &DestinationStatus, now: Timestamp) -> Option<Concern<'_>> {
    let (concern, counts) = (destination.concern?, destination.deliveries);
    let owed = [(counts.waiting, "waiting"), (counts.failed, "failed")].into_iter().filter(|(n, _)| *n > 0);
    let owed: String = owed.map(|(n, what)| format!(", {} {what}", number(n))).collect();
    let age_of = |time: Option<Timestamp>| age(now.since(time.unwrap_or(now)));
    let text = match concern {
        DestinationConcern::Paused => format!("is paused {}{owed}", destination.paused?),
        DestinationConcern::SwitchedOff => format!("is switched off{owed}"),
        DestinationConcern::Down => format!("has been down for {}{owed}", age_of(destination.down_since)),
        DestinationConcern::NoAddress => format!("has no address{owed}"),
        DestinationConcern::Failed => format!("has {}", count(counts.failed, "failed delivery")),
        DestinationConcern::Overdue => {
            format!("is overdue{owed}, the oldest for {}", age_of(destination.oldest_waiting_at))
        }
    };
    Some(Concern {
        trouble: Trouble::Destination(&destination.name, concern),
        urgent: destination.urgent,
        text,
    })
}

fn of_source(source: &SourceStatus, now: Timestamp) -> Option<Concern<'_>> {
    let concern = source.concern?;
    let text = match concern {
        SourceConcern::Silent => format!("is silent: its last event was {}", ago(source.last_event_at, now)),
        SourceConcern::LockedOut | SourceConcern::RecentRefusals => {
            format!(
                "had {} refused, the last {}",
                count(source.refused, "request"),
                ago(source.last_refused_at, now)
            )
        }
    };
    Some(Concern { trouble: Trouble::Source(&source.name, concern), urgent: false, text })
}

fn of_server(server: &ServerStatus) -> Option<Concern<'_>> {
    let (trouble, text) = match (server.concern?, &server.largest_backlog) {
        (ServerConcern::StorageNearlyFull, Some(Backlog { destination, deliveries })) => (
            Trouble::StorageNearlyFull(Some(destination)),
            format!(
                "Storage is nearly full, and {destination}'s backlog of {} cannot be erased",
                number(*deliveries)
            ),
        ),
        (ServerConcern::StorageNearlyFull, None) => (
            Trouble::StorageNearlyFull(None),
            "Storage is nearly full, so finished bodies are being erased".to_owned(),
        ),
        (ServerConcern::FailedAtRemovedDestinations, _) => (
            Trouble::FailedAtRemovedDestinations,
            format!(
                "Removed destinations have {}",
                count(server.failed_at_removed_destinations, "failed delivery")
            ),
        ),
    };
    Some(Concern { trouble, urgent: false, text })
}
