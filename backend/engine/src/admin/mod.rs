//! The admin API, as one hub answers it.

mod config;
mod deliveries;
mod events;
mod export;
mod import;
mod jobs;
mod needle;
mod overview;
pub mod search;
mod switches;

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use switchboard_shared::{
    ActionId, Cursor, Timestamp,
    api::{Call, ErrorCode},
    limits,
    model::{Action, Done, Listed, Order, Page},
};

pub use config::check_apply;

use crate::{
    Hub, Response,
    error::{Result, refuse},
    front::{metrics, openapi},
    store::Span,
};

/// The pause before each further page of a search, while webhooks are coming in.
const SEARCH_PAUSE: Duration = Duration::from_millis(3);

/// How long a host has to wait before it passes a call to [`Hub::admin`].
pub struct Hold {
    pub time: Duration,
    /// Whether the wait ends early when [`Hub::version`] rises.
    pub ends_on_change: bool,
}

impl Hub {
    pub fn hold(&self, call: &Call) -> Option<Hold> {
        let goes_on_searching = match call {
            Call::PollChanges(poll) => {
                let wanted = poll
                    .wait_seconds
                    .map_or(limits::POLL_HOLD, |seconds| Duration::from_secs(seconds.into()));
                let hold = Hold { time: wanted.min(limits::POLL_HOLD), ends_on_change: true };
                return (poll.cursor == Some(self.changes.cursor()) && !wanted.is_zero()).then_some(hold);
            }
            Call::ListEvents(list) => list.cursor.is_some(),
            Call::ListDeliveries(list) => list.cursor.is_some(),
            Call::CountEvents(count) => count.cursor.is_some(),
            Call::CountDeliveries(count) => count.cursor.is_some(),
            _ => false,
        };
        // Page after page with no pause, a search would be in the way of every step that a try takes.
        (goes_on_searching && self.is_taking_webhooks())
            .then_some(Hold { time: SEARCH_PAUSE, ends_on_change: false })
    }

    /// The caller has checked the token. `body` matters only to an import.
    pub fn admin(&mut self, now: Timestamp, call: Call, body: Bytes) -> Response {
        self.set_now(now);
        self.refresh().and_then(|()| self.answer(call, body)).unwrap_or_else(Response::from)
    }

    fn answer(&mut self, call: Call, body: Bytes) -> Result<Response> {
        fn json(reply: Result<impl Serialize>) -> Result<Response> {
            reply.map(|reply| Response::json(&reply))
        }
        match call {
            Call::GetOverview(_) => json(self.overview()),
            Call::PollChanges(poll) => json(self.changes_since(poll.cursor.as_deref())),
            Call::GetMetrics(_) => Ok(metrics(&self.overview()?)),
            Call::GetOpenApi(_) => Ok(openapi()),

            Call::ListDeliveries(list) => json(self.list_deliveries(&list)),
            Call::CountDeliveries(count) => json(self.count_deliveries(&count)),
            Call::GetDelivery(get) => json(self.delivery_detail(get.id)),
            Call::ResendDelivery(resend) => json(self.write(|hub| hub.resend_one(&resend))),
            Call::CancelDelivery(cancel) => json(self.write(|hub| hub.cancel_one(cancel.id))),
            Call::ListLedger(list) => json(self.list_ledger(&list)),

            Call::ListEvents(list) => json(self.list_events(&list)),
            Call::CountEvents(count) => json(self.count_events(&count)),
            Call::FollowEvents(follow) => json(self.follow_events(&follow)),
            Call::GetEvent(get) => json(self.event_detail(get.id)),
            Call::GetEventBody(get) => self.event_body(get.id),
            Call::ReplayEvent(replay) => json(self.write(|hub| hub.replay_one(&replay))),
            Call::EraseEvent(erase) => json(self.write(|hub| hub.erase_one(erase.id))),
            Call::ListRefusals(list) => json(newest(list.cursor, list.limit, |span, limit| {
                self.store.refusals(list.source.as_ref(), span, limit)
            })),
            Call::GetRefusal(get) => json(self.refusal_detail(get.id)),

            Call::ListJobs(list) => json(self.list_jobs(&list)),
            Call::StartJob(start) => json(self.write(|hub| hub.start_checked_job(start))),
            Call::GetJob(get) => json(self.find_job(get.id).map(|row| row.job)),
            Call::StopJob(stop) => json(self.write(|hub| hub.stop_job(stop.id))),

            Call::GetConfig(_) => json(Ok(self.current_config())),
            Call::PlanConfig(plan) => json(self.plan(plan.config)),
            Call::ApplyConfig(apply) => json(self.write(|hub| hub.apply(apply))),

            Call::RevealSource(reveal) => json(self.reveal_source(&reveal.name)),
            Call::RotateSourceSecret(rotate) => json(self.write(|hub| hub.rotate_source(rotate))),
            Call::RetireSourceSecret(retire) => {
                json(self.write(|hub| hub.retire_source_secret(&retire.name)))
            }
            Call::RevealDestination(reveal) => json(self.reveal_destination(&reveal.name)),
            Call::RotateDestinationSecret(rotate) => json(self.write(|hub| hub.rotate_destination(rotate))),
            Call::SetAddress(set) => json(self.write(|hub| hub.set_address(set))),
            Call::SetMode(set) => json(self.write(|hub| hub.set_mode(&set))),
            Call::PauseDestination(pause) => json(self.write(|hub| hub.pause(&pause.name))),
            Call::ResumeDestination(resume) => json(self.write(|hub| hub.resume(&resume.name))),
            Call::TestDestination(test) => json(self.write(|hub| hub.test_destination(&test.name))),

            Call::ListActions(list) => {
                json(newest(list.cursor, list.limit, |span, limit| self.store.actions(span, limit)))
            }
            Call::Export(export) => self.export(export.cursor),
            Call::Import(_) => json(self.write(|hub| hub.import(body))),
        }
    }

    /// Adds to the log of operators' actions. `text` must hold no secret.
    fn log(&mut self, text: String) -> Result<()> {
        let action = Action { id: ActionId(self.next_serial()), at: self.now, text };
        self.changes.touch();
        // With the clock's reading saved, a restart can tell if the clock was set back since this action.
        self.tally.must_save();
        self.store.insert_action(&action, self.tally.clock.trusted())
    }

    /// Logs a change, and tells the operator in the same words.
    fn done(&mut self, message: String) -> Result<Done> {
        self.log(message.clone())?;
        Ok(Done { changed: true, message })
    }
}

fn unchanged(message: String) -> Result<Done> {
    Ok(Done { changed: false, message })
}

fn not_found<T>(id: impl std::fmt::Display) -> Result<T> {
    refuse(
        ErrorCode::NotFound,
        format!("There is no {id}. Check the id; finished events go after the retention time."),
    )
}

pub fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(50).clamp(1, limits::PAGE_ITEMS) as usize
}

/// A page of a list that needs no filtering.
fn newest<T: Listed>(
    cursor: Option<Cursor>,
    limit: Option<u32>,
    read: impl FnOnce(Span, usize) -> Result<Vec<T>>,
) -> Result<Page<T>> {
    let limit = page_size(limit);
    let mut items = read(Span::all(Order::Newest).past(cursor), limit + 1)?;
    let has_more = items.len() > limit;
    items.truncate(limit);
    let next = items.last().filter(|_| has_more).map(Listed::cursor);
    Ok(Page::new(items, next))
}
