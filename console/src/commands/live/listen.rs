//! `switchboard listen`

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;
use switchboard_shared::{
    EventId, Timestamp,
    api::{ErrorCode, GetEvent, GetEventBody},
    model::{Event, EventDetail},
};
use tokio::time::{Instant, sleep};
use url::Url;

use super::{Follower, may_have_new_events, place::Place, signer::Signer};
use crate::{
    client,
    commands::{
        filters::{self, Kind, parse_time},
        session::{Patience, Session},
    },
    connection::parse_url,
    output::{self, Tone, cells},
    signals, text,
};

const BETWEEN_KNOCKS: Duration = Duration::from_millis(500);
/// How often a running program may hang up on one event before the next gets its turn.
const MOST_HANG_UPS: u32 = 3;

#[derive(clap::Args)]
#[command(group = filters::group(), after_help = "\
Each event goes out byte for byte with its sender's headers, signed again with the source's secret if the token \
may see it. While either end is away, new events wait. A later run with the same server, address and filter \
resumes where this one stopped. An event that a person resends or replays goes out again, but only while this is \
connected.

Examples:
  switchboard listen --to localhost:3000/webhooks --source payments
  switchboard listen --to 3000 --since 1h")]
pub struct Args {
    /// Where to post the events: an address, or a port on this machine
    #[arg(long, value_name = "URL", value_parser = parse_target)]
    to: Url,
    #[command(flatten)]
    kind: Kind,
    /// Start with the events received since this time, instead of resuming
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Start with the next event, instead of resuming
    #[arg(long, conflicts_with = "since")]
    from_now: bool,
}

fn parse_target(text: &str) -> Result<Url, String> {
    let port = text.trim_start_matches(':');
    match port.split('/').next().unwrap_or_default().parse::<u16>() {
        Ok(_) => parse_url(&format!("localhost:{port}")),
        Err(_) => parse_url(text),
    }
}

#[derive(Serialize)]
struct Forwarded<'a> {
    #[serde(flatten)]
    event: &'a Event,
    /// Null if there was no answer.
    status: Option<u16>,
    error: Option<String>,
    took_ms: u32,
}

struct Listener<'a> {
    follower: Follower<'a>,
    signer: Signer,
    http: reqwest::Client,
    target: Url,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    // Stopping at an await, it never stops between forwarding an event and saving its place.
    tokio::select! {
        failed = listen(session, args) => failed,
        () = signals::stop_requested_unless_detached()? => Ok(()),
    }
}

async fn listen(session: &Session, args: Args) -> Result<()> {
    let Args { to: target, kind, since, from_now } = args;
    let mut place = Place::load(&(session.client.url(), target.as_str(), &kind.source, &kind.event_type))?;
    let is_resuming = place.is_known() && since.is_none() && !from_now;
    if !is_resuming {
        place.start_anew(since);
    }
    let (follower, mut changes) = Follower::start(session, kind).await?;
    let mut listener =
        Listener { follower, signer: Signer::default(), http: client::http_client(&target)?, target };
    listener.signer.follow_config(changes.overview.server.config_version);
    if !place.is_known() {
        place.turn_to(listener.follower.feed(None, None).await?.cursor)?;
    }
    let how = if is_resuming { ", from where the last run stopped" } else { "" };
    output::remark(format_args!(
        "Forwarding {} to {}{how}. Ctrl-C stops.",
        session.client.url(),
        listener.shown_target()
    ));

    loop {
        let mut more = may_have_new_events(&changes);
        while more {
            let feed = listener.follower.feed(place.cursor.clone(), place.since).await;
            let feed = feed.context("Cannot read on from here. Pass --from-now to start anew")?;
            for event in &feed.events {
                if !place.forwarded.contains(&event.id) {
                    listener.forward(event.id).await?;
                    place.pass(event.id)?;
                }
            }
            more = feed.more;
            place.turn_to(feed.cursor)?;
        }
        for &id in &changes.sent_again {
            listener.forward(id).await?;
        }
        changes = listener.follower.next_changes().await?;
        listener.signer.follow_config(changes.overview.server.config_version);
    }
}

impl Listener<'_> {
    async fn forward(&mut self, id: EventId) -> Result<()> {
        let session = self.follower.session;
        let (about, bytes) = (GetEvent { id }, GetEventBody { id });
        let fetch =
            async |client: &client::Client| tokio::try_join!(client.call(&about), client.bytes(&bytes));
        match session.persist(Patience::Endless, fetch).await {
            Ok((detail, body)) if self.wants(&detail.event) => self.post(&detail, body).await,
            Ok(_) => Ok(()),
            Err(error) if matches!(error.code(), Some(ErrorCode::NotFound | ErrorCode::Conflict)) => {
                output::remark(format_args!("Skipped {id}. {error}"));
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// As with a route from `*`, the server's own alerts come only when they are asked for.
    fn wants(&self, event: &Event) -> bool {
        let is_asked_for = !event.source.is_built_in_source() || self.follower.kind.source.is_some();
        is_asked_for && self.follower.wants(&event.source, &event.event_type)
    }

    /// Without the parts that may hold a password.
    fn shown_target(&self) -> String {
        format!("{}{}", self.target.origin().ascii_serialization(), self.target.path())
    }

    /// Whether the program is there, and not only a proxy that holds its port. The method is made up, so
    /// that the program's HTTP library refuses it before a handler can trip over it.
    async fn is_running(&self) -> Result<bool> {
        Ok(self.http.request(Method::from_bytes(b"PING")?, self.target.join("/")?).send().await.is_ok())
    }

    /// Tries until the program answers, whatever it says, or until the event is clearly what makes it hang up.
    async fn post(&mut self, detail: &EventDetail, body: bytes::Bytes) -> Result<()> {
        let session = self.follower.session;
        let (mut is_retry, mut hang_ups) = (false, 0);
        let (answer, took) = loop {
            // Asked beforehand, because afterwards a program that the event crashed looks like one that is away.
            let was_running = is_retry && self.is_running().await?;
            let headers = self.signer.headers(session, detail, &body).await?;
            let request =
                client::with_headers(self.http.post(self.target.clone()), &headers).body(body.clone());
            let began = Instant::now();
            let error = match request.send().await {
                // A program that is silent for long has the event, and may be halted in a debugger.
                Err(error) if error.is_connect() || error.is_request() && !error.is_timeout() => error,
                answer => break (answer, began.elapsed()),
            };
            hang_ups += u32::from(was_running && !error.is_connect());
            if hang_ups == MOST_HANG_UPS {
                let id = detail.event.id;
                output::remark(format_args!(
                    "Gave up on {id}: the program runs, but hangs up on it each time."
                ));
                break (Err(error), began.elapsed());
            }
            if !is_retry {
                let (target, cause) = (self.shown_target(), client::root_cause(&error));
                output::remark(format_args!("No answer from {target}: {cause}. Events wait for it."));
            }
            is_retry = true;
            sleep(BETWEEN_KNOCKS).await;
        };
        let (verdict, status, error) = match answer.map(|response| response.status()) {
            Ok(status) if status.is_success() => (Tone::Good.on(status), Some(status.as_u16()), None),
            Ok(status) => (Tone::Bad.on(status), Some(status.as_u16()), None),
            Err(error) => (Tone::Bad.on(client::root_cause(&error)), None, Some(client::root_cause(&error))),
        };
        let event = &detail.event;
        session.format.show(&Forwarded { event, status, error, took_ms: took.as_millis() as u32 }, |_| {
            let (time, what) =
                (text::time_of_day(text::now()), format!("{} {}", event.source, event.event_type));
            output::line_of(&cells![time, event.id, what, verdict, text::duration(took)]);
        });
        Ok(())
    }
}
