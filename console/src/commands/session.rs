//! What the commands that talk to a server have in common.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use switchboard_shared::{
    HubNumber, Name,
    api::{Endpoint, GetOverview},
    limits::PAGE_ITEMS,
    model::{DestinationStatus, Done, Overview, SourceStatus},
};
use tokio::time::{Instant, sleep};

use crate::{
    client::{Client, ClientError, Paged},
    exit::Exit,
    output::{self, Format, Row, Table},
    text,
};

const ROWS_ON_A_TERMINAL: u64 = 50;

pub struct Session {
    pub client: Client,
    pub format: Format,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Paging {
    /// Print at most this many [default: 50 in a table on a terminal, otherwise all]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print all, also on a terminal
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

/// How long a request is repeated while the server is away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    ThroughARestart,
    Endless,
}

impl Session {
    pub async fn overview(&self) -> Result<Overview> {
        Ok(self.client.call(&GetOverview::default()).await?)
    }

    /// Makes a request, and prints the server's sentence about it.
    pub async fn act(&self, request: &impl Endpoint<Reply = Done>) -> Result<()> {
        let done = self.client.call(request).await?;
        self.format.say(&done, &done.message);
        Ok(())
    }

    /// Goes on past a request that is refused, and fails as the last such one did.
    pub async fn act_on_each<E: Endpoint<Reply = Done>>(
        &self,
        requests: impl Iterator<Item = E>,
    ) -> Result<()> {
        let mut failure = None;
        for request in requests {
            let Err(error) = self.act(&request).await else { continue };
            let concerns_all = matches!(Exit::of(&error), Exit::Unreachable | Exit::Denied);
            if let Some(earlier) = failure.replace(error) {
                output::remark(format_args!("error: {earlier}"));
            }
            if concerns_all {
                break;
            }
        }
        failure.map_or(Ok(()), Err)
    }

    pub async fn print_document(&self, request: &impl Endpoint) -> Result<()> {
        output::document(&String::from_utf8_lossy(&self.client.bytes(request).await?));
        Ok(())
    }

    /// Prints a list as its pages arrive.
    pub async fn list<P: Paged<Item: Row>>(
        &self,
        mut request: P,
        paging: Paging,
        plural: &str,
    ) -> Result<()> {
        let is_capped = output::is_terminal() && !self.format.json && !paging.all;
        let limit = paging.limit.unwrap_or(if is_capped { ROWS_ON_A_TERMINAL } else { u64::MAX });
        // Ages and countdowns go by the server's clock.
        let now = if self.format.json { text::now() } else { self.overview().await?.now };
        let mut table = Table::new(self.format, now);
        let (mut cursor, mut printed, mut missing) = (None, 0, BTreeSet::new());
        loop {
            request.turn_to(cursor, (limit - printed).min(PAGE_ITEMS.into()) as u32);
            let page = self.client.call(&request).await?;
            table.print(&page.items);
            printed += page.items.len() as u64;
            missing.extend(page.unreachable_hubs);
            cursor = page.next;
            if cursor.is_none() || printed >= limit || output::is_closed() {
                break;
            }
        }
        if printed == 0 && !self.format.json {
            output::remark(format_args!("No {plural}."));
        } else if printed >= limit && cursor.is_some() && paging.limit.is_none() {
            output::remark(format_args!("These are the first {limit}. Pass --all or --limit for more."));
        }
        require_every_hub(missing)
    }

    /// Remarks on a filter's names that the server does not know, since a typo would match nothing.
    /// It is no error, because what a removed source or destination left behind can still be listed.
    pub async fn check_names(&self, source: Option<&Name>, destination: Option<&Name>) -> Result<()> {
        if source.or(destination).is_none() {
            return Ok(());
        }
        let overview = self.overview().await?;
        let unknown_source = source.and_then(|name| source_in(&overview, name).err());
        let unknown_destination = destination.and_then(|name| destination_in(&overview, name).err());
        unknown_source.into_iter().chain(unknown_destination).for_each(output::remark);
        Ok(())
    }

    /// Repeats a request while the server is away, and says when it goes and when it is back.
    pub async fn persist<T>(
        &self,
        patience: Patience,
        request: impl AsyncFn(&Client) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut lost_at: Option<Instant> = None;
        loop {
            let result = request(&self.client).await;
            let away = lost_at.map(|lost_at| lost_at.elapsed());
            let may_wait = patience == Patience::Endless || away < Some(Duration::from_secs(60));
            match (&result, away) {
                (Err(error), None) if error.is_passing() => {
                    output::remark(format_args!("Disconnected, and trying again. {error}"));
                    lost_at = Some(Instant::now());
                }
                (Err(error), Some(away)) if error.is_passing() && may_wait => {
                    sleep((away / 2).clamp(Duration::from_millis(100), Duration::from_secs(10))).await;
                }
                (Ok(_), Some(away)) => {
                    output::remark(format_args!("Connected again after {}.", text::duration(away)));
                    return result;
                }
                _ => return result,
            }
        }
    }
}

pub fn require_every_hub(missing: impl IntoIterator<Item = HubNumber>) -> Result<()> {
    let hubs: Vec<_> = missing.into_iter().map(|hub| format!("hub {hub}")).collect();
    if hubs.is_empty() {
        return Ok(());
    }
    Err(Exit::Unreachable.because(format!("This is partial: {} did not answer. Try again.", hubs.join(", "))))
}

pub fn source_in<'a>(overview: &'a Overview, name: &Name) -> Result<&'a SourceStatus> {
    named(&overview.sources, |source| &source.name, name, "source")
}

pub fn destination_in<'a>(overview: &'a Overview, name: &Name) -> Result<&'a DestinationStatus> {
    named(&overview.destinations, |destination| &destination.name, name, "destination")
}

fn named<'a, T>(items: &'a [T], name_of: fn(&T) -> &Name, name: &Name, kind: &str) -> Result<&'a T> {
    items.iter().find(|item| name_of(item) == name).ok_or_else(|| {
        let hint = text::suggestion(name, items.iter().map(|item| &**name_of(item)));
        Exit::NotFound.because(format!(
            "The server has no {kind} named {name}.{hint} `switchboard {kind}s list` shows them all."
        ))
    })
}
