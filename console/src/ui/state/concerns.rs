//! What needs a person, and the action that deals with it.

use std::time::Duration;

use switchboard_shared::{
    Timestamp,
    config::Policy,
    model::{DestinationStatus, Mode, Overview, SourceStatus, Target},
};

use super::{Node, Screen, State};
use crate::{
    text::{age, ago, count, number, title},
    ui::keys::Action,
};

/// How long a refusal stays news while the source's other requests pass.
const RECENT: Duration = Duration::from_secs(5 * 60);

pub struct Concern {
    pub about: Option<Node>,
    /// Whether events are not arriving, and will not without a person.
    pub urgent: bool,
    pub text: String,
    pub action: Action,
    pub remedy: &'static str,
}

impl State {
    /// At most one for each node and one for the server, the urgent ones first.
    pub fn concerns(&self) -> Vec<Concern> {
        let Some(overview) = &self.overview else { return Vec::new() };
        let now = self.as_of();
        let destinations = overview.destinations.iter().filter_map(|each| of_destination(each, now));
        let sources = overview.sources.iter().filter_map(|each| of_source(each, now));
        let mut concerns: Vec<_> = destinations.chain(sources).chain(of_server(overview)).collect();
        concerns.sort_by_key(|concern| !concern.urgent);
        concerns
    }
}

fn of_destination(destination: &DestinationStatus, now: Timestamp) -> Option<Concern> {
    let counts = destination.deliveries;
    let owed = [(counts.waiting, "waiting"), (counts.failed, "failed")].into_iter().filter(|(n, _)| *n > 0);
    let owed: String = owed.map(|(n, what)| format!(", {} {what}", number(n))).collect();
    let waited = destination.oldest_waiting_at.map_or(Duration::ZERO, |at| now.since(at));
    let (text, action, remedy) = if let Some(pause) = destination.paused {
        (format!("is paused {pause}{owed}"), Action::Resume, "resume")
    } else if destination.target.mode() == Some(Mode::Off) {
        (format!("is switched off{owed}"), Action::Switch(Mode::Healthy), "switch on")
    } else if let (Some(since), Target::Address { .. }) = (destination.down_since, &destination.target) {
        (format!("has been down for {}{owed}", age(now.since(since))), Action::Test, "test it")
    } else if destination.target == Target::Unset && !owed.is_empty() {
        (format!("has no address{owed}"), Action::EditAddress, "set one")
    } else if counts.failed > 0 {
        (format!("has {}", count(counts.failed, "failed delivery")), Action::ResendAll, "resend")
    } else if destination.in_flight == 0
        && destination.activity.per_minute(now) == 0
        && destination.failures_in_a_row == 0
        && waited > whole_schedule(&destination.policy)
    {
        (format!("is overdue{owed}, the oldest for {}", age(waited)), Action::Open, "see why")
    } else {
        return None;
    };
    let urgent = counts.failed > 0 || destination.down_since.is_some();
    let text = format!("{} {text}", title(&destination.name));
    Some(Concern { about: Some(Node::Destination(destination.name.clone())), urgent, text, action, remedy })
}

/// The longest that all of a delivery's tries and pauses can take.
fn whole_schedule(policy: &Policy) -> Duration {
    let tries = policy.retry.tries();
    let pauses: Duration = (1..tries).filter_map(|used| policy.retry.pause_after(used)).sum();
    pauses * 6 / 5 + policy.timeout.0 * tries
}

fn of_source(source: &SourceStatus, now: Timestamp) -> Option<Concern> {
    let locked_out = source.recheckable > 0 && source.last_refused_at > source.last_event_at;
    let (text, action, remedy) =
        if locked_out || source.last_refused_at.is_some_and(|at| now.since(at) < RECENT) {
            let last = ago(source.last_refused_at, now);
            let text = format!("had {} refused, the last {last}", count(source.refused, "request"));
            (text, Action::Show(Screen::Server), "see why")
        } else if source.silent {
            let text = format!("is silent: its last event was {}", ago(source.last_event_at, now));
            (text, Action::Open, "see its set-up")
        } else {
            return None;
        };
    let text = format!("{} {text}", title(&source.name));
    Some(Concern { about: Some(Node::Source(source.name.clone())), urgent: false, text, action, remedy })
}

fn of_server(overview: &Overview) -> Option<Concern> {
    let listed: u64 = overview.destinations.iter().map(|destination| destination.deliveries.failed).sum();
    let (text, screen) = match overview.deliveries.failed.saturating_sub(listed) {
        _ if overview.server.storage_nearly_full => {
            ("Storage is nearly full, so finished bodies are being erased".to_owned(), Screen::Server)
        }
        0 => return None,
        failed => {
            (format!("Removed destinations have {}", count(failed, "failed delivery")), Screen::Deliveries)
        }
    };
    Some(Concern { about: None, urgent: false, text, action: Action::Show(screen), remedy: "look" })
}
