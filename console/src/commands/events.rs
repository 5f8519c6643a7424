//! `switchboard events`

use anyhow::Result;
use switchboard_shared::{
    EventId, Name, Timestamp,
    api::{EraseEvent, GetEvent, GetEventBody, ListEvents, ReplayEvent},
    model::{EventDetail, EventFilter, Task},
};

use super::{
    filters::{EventFlags, Sorting, not_blank},
    jobs::{self, Bulk},
    session::{Paging, Session},
};
use crate::{
    exit::Exit,
    output::{self, Consent, Table},
    payload, text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List or search events, newest first
    #[command(
        visible_alias = "search",
        after_help = "Examples:
  switchboard events list --source shop --type 'orders/*' --since 1d
  switchboard events search 820982911946154508
  switchboard events list --sender-id evt_1Nq8 --json"
    )]
    List {
        /// The same as --text
        #[arg(value_name = "TEXT", conflicts_with = "text", value_parser = not_blank)]
        sought: Option<String>,
        #[command(flatten)]
        sorting: Sorting,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        filter: EventFlags,
    },
    /// Count events
    #[command(after_help = "Examples:\n  switchboard events count --source payments --since 2027-01-01")]
    Count(EventFlags),
    /// Show an event with its headers and deliveries
    #[command(after_help = "Examples:\n  switchboard events show ev_75e2a1c40000")]
    Show { id: EventId },
    /// Print an event's body
    ///
    /// A file or a pipe gets the exact bytes. A terminal gets the text, with control characters spelled out.
    #[command(after_help = "Examples:
  switchboard events body ev_75e2a1c40000 | jq .
  switchboard events body ev_75e2a1c40000 > body.bin")]
    Body {
        id: EventId,
        /// Write to a pipe even if the body holds control characters or is not text
        #[arg(long)]
        raw: bool,
    },
    /// Make new deliveries of stored events, with new keys
    ///
    /// Today's routes decide where they go, and a destination that already has a delivery of an event is
    /// skipped. With --to, that destination alone gets what its routes give it. With a filter it counts first, asks, and then runs on the server.
    #[command(after_help = "Examples:
  switchboard events replay ev_75e2a1c40000
  switchboard events replay --source shop --since 30d --to new-erp
  switchboard events replay ev_75e2a1c40000 --to debugger --raw")]
    #[command(override_usage = "switchboard events replay <ID>... [--to DESTINATION [--raw]]
       switchboard events replay <FILTER, such as --since 2h, or --all> [--to DESTINATION [--raw]] [--yes]")]
    Replay {
        /// The events, unless a filter or --all chooses them
        #[arg(value_name = "ID", required_unless_present = "filter", conflicts_with = "filter")]
        ids: Vec<EventId>,
        /// Deliver only what its routes give this destination, even if it already has the event
        #[arg(long, value_name = "DESTINATION")]
        to: Option<Name>,
        /// Ignore that destination's routes, filters and templates, and send it the bodies as they were received
        #[arg(long, requires = "to")]
        raw: bool,
        /// Take every stored event
        #[arg(long, group = "filter")]
        all: bool,
        #[command(flatten)]
        bulk: Bulk,
        #[command(flatten)]
        filter: EventFlags,
    },
    /// Erase events' bodies and headers for good
    #[command(after_help = "Examples:\n  switchboard events erase ev_75e2a1c40000")]
    Erase {
        #[arg(value_name = "ID", required = true)]
        ids: Vec<EventId>,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { sought, sorting, paging, filter } => {
                let mut filter = checked(session, filter).await?;
                filter.text = filter.text.or(sought);
                session
                    .list(
                        ListEvents { filter, order: sorting.order(), ..Default::default() },
                        paging,
                        "events",
                    )
                    .await
            }
            Self::Count(filter) => {
                let count = session.client.count_events(&checked(session, filter).await?).await?;
                session.format.say(&serde_json::json!({ "count": count }), count);
                Ok(())
            }
            Self::Show { id } => {
                let detail = session.client.call(&GetEvent { id }).await?;
                let now = session.overview().await?.now;
                session.format.show(&detail, |detail| show(session, detail, now));
                Ok(())
            }
            Self::Body { id, raw } => print_body(session, id, raw).await,
            Self::Replay { ids, to, raw, bulk, filter, .. } if ids.is_empty() => {
                jobs::start(session, Task::Replay { filter: checked(session, filter).await?, to, raw }, bulk)
                    .await
            }
            Self::Replay { ids, to, raw, bulk, .. } => {
                if let Some(name) = to.as_ref().filter(|_| raw) {
                    bulk.consent.to(&jobs::announce_raw(ids.len() as u64, name))?;
                }
                session.act_on_each(ids.into_iter().map(|id| ReplayEvent { id, to: to.clone(), raw })).await
            }
            Self::Erase { ids, consent } => {
                consent.to(&format!("erase {} for good", text::count(ids.len() as u64, "event")))?;
                session.act_on_each(ids.into_iter().map(|id| EraseEvent { id })).await
            }
        }
    }
}

async fn checked(session: &Session, flags: EventFlags) -> Result<EventFilter> {
    let filter = EventFilter::from(flags);
    session.check_names(filter.source.as_ref(), None).await?;
    Ok(filter)
}

fn show(session: &Session, detail: &EventDetail, now: Timestamp) {
    let event = &detail.event;
    let body = if event.erased {
        "erased".to_owned()
    } else {
        format!("see `switchboard events body {}`", event.id)
    };
    output::fields([
        ("Event", event.id.to_string()),
        ("Source", event.source.to_string()),
        ("Type", event.event_type.clone()),
        ("Sender's id", event.sender_id.clone()),
        ("Order key", event.key.clone().unwrap_or_default()),
        ("Received", text::date_and_time(event.received_at)),
        ("Body", format!("{}, {body}", text::size(event.size))),
        ("Fields", detail.unreadable.as_ref().map(|cause| format!("none. {cause}")).unwrap_or_default()),
        ("Query", detail.query.clone()),
        (
            "Deliveries",
            if event.unrouted { "none: no route matched".to_owned() } else { text::tally(event.deliveries) },
        ),
    ]);
    output::headers(&detail.headers);
    Table::new(session.format, now).print_below(&detail.deliveries);
}

async fn print_body(session: &Session, id: EventId, raw: bool) -> Result<()> {
    let body = session.client.bytes(&GetEventBody { id }).await?;
    if output::is_terminal() {
        let headers = session.client.call(&GetEvent { id }).await?.headers;
        output::lines(&String::from_utf8_lossy(&payload::readable(&headers, &body)));
    } else if raw || output::is_file() || str::from_utf8(&body).is_ok_and(output::is_harmless) {
        output::exact(&body);
    } else {
        return Err(Exit::Usage.because(
            "This body holds control characters or is not text, and a pipe may end at a terminal. Redirect it \
             to a file, or pass --raw.",
        ));
    }
    Ok(())
}
