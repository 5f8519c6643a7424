//! The admin API, as one hub answers it. There is a file for each resource.

mod assess;
mod config;
mod deliveries;
mod events;
mod impact;
mod jobs;
mod metrics;
mod monitor;
mod overview;
mod secrets;
mod switches;

use std::time::Duration;

pub use assess::assess;
use bytes::Bytes;
pub use config::check_apply;
pub use metrics::metrics;
pub use monitor::Monitor;
use serde::Serialize;
use serde_json::{Map, Value};
use switchboard_shared::{
    ActionId, Cursor, HubNumber,
    api::{self, Call, ErrorCode},
    limits,
    model::{Action, Done, Listed, Order, Page, lagging_notice},
};

use crate::{
    archive,
    base::{Response, Result, refuse},
    parts::Parts,
    store::Span,
    tx::{Context, Fact, Tx},
};

/// The pause before each further page of a search, while webhooks are coming in.
const SEARCH_PAUSE: Duration = Duration::from_millis(3);

/// How long a host has to wait before it passes a call to [`crate::Hub::admin`].
pub struct Hold {
    /// The longest wait.
    pub time: Duration,
    /// Whether the wait ends early when [`crate::Hub::version`] rises.
    pub ends_on_change: bool,
}

pub fn hold(context: &Context, monitor: &Monitor, call: &Call) -> Option<Hold> {
    let goes_on_searching = match call {
        Call::PollChanges(poll) => {
            let wanted =
                poll.wait_seconds.map_or(limits::POLL_HOLD, |seconds| Duration::from_secs(seconds.into()));
            let hold = Hold { time: wanted.min(limits::POLL_HOLD), ends_on_change: true };
            return (poll.cursor == Some(monitor.cursor()) && !wanted.is_zero()).then_some(hold);
        }
        Call::ListEvents(list) => list.cursor.is_some(),
        Call::ListDeliveries(list) => list.cursor.is_some(),
        Call::CountEvents(count) => count.cursor.is_some(),
        Call::CountDeliveries(count) => count.cursor.is_some(),
        Call::CountTask(count) => count.cursor.is_some(),
        _ => false,
    };
    // With no pause between its pages, a search would delay every commit.
    (goes_on_searching && context.is_taking_webhooks())
        .then_some(Hold { time: SEARCH_PAUSE, ends_on_change: false })
}

/// What a call that changes nothing may use.
pub struct Reader<'a> {
    pub context: &'a Context,
    pub parts: &'a Parts,
    pub monitor: &'a mut Monitor,
}

type Read = Box<dyn FnOnce(Reader) -> Result<Response>>;
type Write = Box<dyn FnOnce(&mut Parts, &mut Tx) -> Result<Response>>;

/// How to answer a call.
pub enum Handler {
    Read(Read),
    /// It needs a transaction.
    Write(Write),
}

fn read<T: Serialize>(answer: impl FnOnce(&Parts, &Context) -> Result<T> + 'static) -> Handler {
    Handler::Read(Box::new(|reader| answer(reader.parts, reader.context).map(|reply| Response::json(&reply))))
}

fn read_raw(answer: impl FnOnce(Reader) -> Result<Response> + 'static) -> Handler {
    Handler::Read(Box::new(answer))
}

fn write<T: Serialize>(answer: impl FnOnce(&mut Parts, &mut Tx) -> Result<T> + 'static) -> Handler {
    Handler::Write(Box::new(|parts, tx| answer(parts, tx).map(|reply| Response::json(&reply))))
}

pub fn handler(call: Call, body: Bytes) -> Handler {
    match call {
        Call::GetOverview(get) => {
            read_raw(move |mut reader| Ok(Response::json(&overview::get(&mut reader, &get)?)))
        }
        Call::PollChanges(poll) => {
            read_raw(move |mut reader| Ok(Response::json(&overview::changes(&mut reader, &poll)?)))
        }
        Call::GetMetrics(_) => {
            read_raw(|mut reader| Ok(metrics(&overview::get(&mut reader, &api::GetOverview::default())?)))
        }
        Call::GetOpenApi(_) => {
            read_raw(|_| Ok(Response::bytes(Response::JSON, include_str!("../../../../docs/openapi.json"))))
        }

        Call::ListDeliveries(list) => read(move |parts, context| deliveries::list(parts, context, &list)),
        Call::CountDeliveries(it) => read(move |parts, context| {
            parts.search(context).count_deliveries(&it.filter, it.cursor.as_deref())
        }),
        Call::GetDelivery(get) => read(move |parts, context| deliveries::detail(parts, context, get.id)),
        Call::ResendDelivery(resend) => write(move |parts, tx| deliveries::resend(parts, tx, &resend)),
        Call::CancelDelivery(cancel) => write(move |parts, tx| deliveries::cancel(parts, tx, cancel.id)),
        Call::ListLedger(list) => read(move |_, context| deliveries::ledger(context, &list)),

        Call::ListEvents(list) => read(move |parts, context| events::list(parts, context, &list)),
        Call::CountEvents(it) => {
            read(move |parts, context| parts.search(context).count_events(&it.filter, it.cursor.as_deref()))
        }
        Call::FollowEvents(follow) => read(move |parts, context| events::follow(parts, context, &follow)),
        Call::GetEvent(get) => read(move |parts, context| events::detail(parts, context, get.id)),
        Call::GetEventBody(get) => read_raw(move |reader| events::body(reader.context, get.id)),
        Call::ReplayEvent(replay) => write(move |parts, tx| events::replay(parts, tx, &replay)),
        Call::EraseEvent(erase) => write(move |parts, tx| events::erase(parts, tx, erase.id)),
        Call::ListRefusals(list) => read(move |_, context| {
            newest(list.cursor, list.limit, |span, limit| {
                context.store.refusals(list.source.as_ref(), span, limit)
            })
        }),
        Call::GetRefusal(get) => read(move |_, context| events::refusal(context, get.id)),

        Call::ListJobs(list) => read(move |_, context| jobs::list(context, &list)),
        Call::CountTask(count) => read(move |parts, context| jobs::count(parts, context, &count)),
        Call::StartJob(start) => write(|parts, tx| jobs::start(parts, tx, start)),
        Call::GetJob(get) => read(move |_, context| jobs::find(context, get.id)),
        Call::StopJob(stop) => write(move |parts, tx| jobs::stop(parts, tx, stop.id)),

        Call::GetConfig(_) => read(|_, context| Ok(config::current(context))),
        Call::PlanConfig(plan) => read(move |parts, context| config::plan(parts, context, &plan.config)),
        Call::ApplyConfig(apply) => write(|parts, tx| config::apply(parts, tx, apply)),

        Call::RevealSource(reveal) => read(move |_, context| secrets::reveal_source(context, &reveal.name)),
        Call::RotateSourceSecret(rotate) => write(|parts, tx| secrets::rotate_source(parts, tx, rotate)),
        Call::RetireSourceSecret(retire) => write(move |_, tx| secrets::retire_source(tx, &retire.name)),
        Call::RevealDestination(reveal) => {
            read(move |_, context| secrets::reveal_destination(context, &reveal.name))
        }
        Call::RotateDestinationSecret(rotate) => {
            write(|parts, tx| secrets::rotate_destination(parts, tx, rotate))
        }
        Call::SetAddress(set) => write(|parts, tx| switches::set_address(parts, tx, set)),
        Call::SetMode(set) => write(move |_, tx| switches::set_mode(tx, &set)),
        Call::PauseDestination(pause) => write(move |_, tx| switches::pause(tx, &pause.name)),
        Call::ResumeDestination(resume) => write(move |parts, tx| switches::resume(parts, tx, &resume.name)),
        Call::TestDestination(test) => write(move |parts, tx| switches::test(parts, tx, &test.name)),

        Call::ListActions(list) => read(move |_, context| {
            newest(list.cursor, list.limit, |span, limit| context.store.actions(span, limit))
        }),
        Call::Export(export) => read_raw(move |reader| archive::export(reader.context, export.cursor)),
        Call::Import(_) => write(|parts, tx| config::import(parts, tx, body)),
    }
}

/// Whether a call's figures must not be lower after a restart, so that counts kept in memory have to be saved first.
pub fn needs_saved_counts(call: &Call) -> bool {
    matches!(call, Call::GetMetrics(_) | Call::GetOverview(api::GetOverview { saved: true, .. }))
}

/// Adds `lagging_hubs` to a successful answer, and says so in its message if it has one.
pub fn with_lagging_hubs(response: Response, hubs: Vec<HubNumber>) -> Response {
    let (Some(notice), Ok(mut fields)) = (lagging_notice(&hubs), response.parse::<Map<String, Value>>())
    else {
        return response;
    };
    if let Some(Value::String(message)) = fields.get_mut("message") {
        *message = format!("{message} {notice}");
    }
    fields.insert("lagging_hubs".into(), hubs.iter().map(|hub| hub.0).collect());
    Response::json(&fields)
}

/// Adds to the log of operators' actions. `text` must hold no secret.
fn log(tx: &mut Tx, text: String) -> Result<()> {
    let action = Action { id: ActionId(tx.next_serial()), at: tx.now, text };
    tx.record(Fact::ActionLogged);
    tx.store.insert_action(&action, tx.clock().trusted())
}

/// Logs a change, and tells the operator in the same words.
fn done(tx: &mut Tx, message: String) -> Result<Done> {
    log(tx, message.clone())?;
    Ok(Done::changed(message))
}

fn unchanged(message: String) -> Result<Done> {
    Ok(Done { changed: false, message, lagging_hubs: Vec::new() })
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
