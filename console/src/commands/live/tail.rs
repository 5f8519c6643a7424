//! `switchboard tail`

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use serde::Serialize;
use switchboard_shared::{
    DeliveryId, Name, Timestamp,
    api::GetDelivery,
    model::{Delivery, DeliveryStatus, Event, Outcome, Try},
};

use super::{Follower, may_have_new_events};
use crate::{
    commands::{
        filters::{self, Kind},
        rows::{answer_cell, status_cell},
        session::Session,
    },
    output::{self, Cell, Format, Tone, cells},
    text::{self, ended_at},
};

/// How long a printed try is remembered. A poll tells of a try's end well within this.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(group = filters::group(), after_help = "Examples:
  switchboard tail
  switchboard tail --source shop --type 'orders/*'
  switchboard tail --destination erp --json")]
pub struct Args {
    #[command(flatten)]
    kind: Kind,
    /// Only tries to this destination, and no events
    #[arg(long, value_name = "NAME")]
    destination: Option<Name>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Line<'a> {
    Event(&'a Event),
    Try {
        delivery: &'a Delivery,
        #[serde(flatten)]
        tried: &'a Try,
    },
}

/// Which tries have been printed, in bounded memory: a poll gives deliveries as they are, not what is new.
struct Printed {
    /// Tries that ended before this are old news.
    horizon: Timestamp,
    /// The number and end of each delivery's latest printed try since then.
    latest: HashMap<DeliveryId, (u32, Timestamp)>,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    session.check_names(None, args.destination.as_ref()).await?;
    let (mut follower, first) = Follower::start(session, args.kind).await?;
    let mut cursor = follower.feed(None, None).await?.cursor;
    let mut printed = Printed { horizon: first.overview.now, latest: HashMap::new() };
    output::remark(format_args!("Following {}. Ctrl-C stops.", session.client.url()));

    while !output::is_closed() {
        let changes = follower.next_changes().await?;
        let mut more = may_have_new_events(&changes) && args.destination.is_none();
        while more && !output::is_closed() {
            let feed = follower.feed(Some(cursor), None).await?;
            feed.events.iter().for_each(|event| Line::Event(event).print(session.format));
            (cursor, more) = (feed.cursor, feed.more);
        }
        if changes.gap {
            output::remark("Some tries may be missing here. `switchboard deliveries list` has them all.");
        }
        for delivery in &changes.deliveries {
            let is_wanted = args.destination.as_ref().is_none_or(|name| *name == delivery.destination);
            if is_wanted && follower.wants(&delivery.source, &delivery.event_type) {
                for tried in printed.new_tries(&follower, delivery).await? {
                    Line::Try { delivery, tried: &tried }.print(session.format);
                }
            }
        }
        printed.forget_before(changes.overview.now - MEMORY);
    }
    Ok(())
}

impl Printed {
    async fn new_tries(&mut self, follower: &Follower<'_>, delivery: &Delivery) -> Result<Vec<Try>> {
        let Some(last) = &delivery.last_try else { return Ok(Vec::new()) };
        let known = self.latest.get(&delivery.id).map(|(number, _)| *number);
        let known = known.or((delivery.received_at >= self.horizon).then_some(0));
        let mut tries = vec![last.clone()];
        if known.is_some_and(|known| last.number > known + 1) {
            // Several ended between two polls.
            tries = follower.call(&GetDelivery { id: delivery.id }).await?.tries;
        }
        tries.retain(|tried| {
            Some(tried.number) > known && tried.number <= last.number && ended_at(tried) >= self.horizon
        });
        self.latest.insert(delivery.id, (last.number, ended_at(last)));
        Ok(tries)
    }

    fn forget_before(&mut self, time: Timestamp) {
        self.horizon = self.horizon.max(time);
        self.latest.retain(|_, (_, ended)| *ended >= self.horizon);
    }
}

impl Line<'_> {
    fn print(&self, format: Format) {
        format.show(self, |line| match *line {
            Line::Event(event) => output::line_of(&cells![
                text::time_of_day(event.received_at),
                Tone::Heading.on(event.id),
                format!("{} {}", event.source, event.event_type),
                &event.sender_id,
                text::size(event.size),
                Tone::Warning.on(if event.unrouted { "unrouted" } else { "" }),
            ]),
            Line::Try { delivery, tried } => output::line_of(&cells![
                text::time_of_day(ended_at(tried)),
                delivery.id,
                format!("to {}, try {}", delivery.destination, tried.number),
                answer_cell(tried),
                text::millis(tried.took_ms),
                match text::pause_after(tried) {
                    Some(pause) => Cell::from(format!("retry in {}", text::duration(pause))),
                    None if tried.outcome == Outcome::Delivered => status_cell(DeliveryStatus::Delivered),
                    None => status_cell(delivery.status),
                },
            ]),
        });
    }
}
