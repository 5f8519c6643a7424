//! `switchboard destinations`

use std::time::Duration;

use anyhow::Result;
use switchboard_shared::{
    Name, Period, Secret, Timestamp,
    api::{
        GetDelivery, ListLedger, PauseDestination, PollChanges, ResumeDestination, RevealDestination,
        RotateDestinationSecret, SetAddress, SetMode, TestDestination,
    },
    config::{Retry, RouteSource},
    model::{Delivery, DeliveryStatus, DestinationStatus, Mode, Target, Wait},
};
use tokio::time::{Instant, sleep};

use super::{
    filters::one_of,
    secrets::{NewSecret, WhichSecret},
    session::{Paging, Session, destination_in},
};
use crate::{
    client::Client,
    exit::Exit,
    output::{self, Table},
    text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the destinations
    #[command(after_help = "Examples:\n  switchboard destinations list")]
    List,
    /// Show a destination's state, backlog and policy
    #[command(after_help = "Examples:\n  switchboard destinations show warehouse")]
    Show { name: Name },
    /// Hold deliveries without using up their tries
    #[command(
        after_help = "Examples:\n  switchboard destinations pause erp\n  switchboard destinations pause --all"
    )]
    Pause(Chosen),
    /// End a pause; if the breaker holds the queue, probe at once
    #[command(after_help = "Examples:\n  switchboard destinations resume erp")]
    Resume(Chosen),
    /// Flip a simulated destination's switch
    #[command(after_help = "Examples:\n  switchboard destinations set warehouse off")]
    Set {
        name: Name,
        #[arg(value_parser = one_of::<Mode>())]
        mode: Mode,
    },
    /// Add a destination that gets the events of the sources you name
    #[command(after_help = "Examples:
  switchboard destinations add erp https://erp.example.com/hooks --source shop,payments --retry patient
  switchboard destinations add archive https://archive.example.com/hooks --source '*' --retry patient")]
    Add {
        name: Name,
        /// Its address, or - to read that from standard input
        #[arg(value_name = "ADDRESS")]
        address: Secret,
        /// A source whose events it gets, or * for all; repeat it, or use commas [default: ask]
        #[arg(long = "source", value_name = "NAME", value_delimiter = ',')]
        sources: Vec<RouteSource>,
        /// patient, quick, or pauses such as 1s,5m [default: patient]
        #[arg(long, value_name = "SCHEDULE")]
        retry: Option<Retry>,
    },
    /// Set a destination's address, or print all of it
    #[command(after_help = "Examples:
  switchboard destinations address your-endpoint https://example.com/hooks --retry patient")]
    Address {
        name: Name,
        /// The new address, or - to read it from standard input
        address: Option<Secret>,
        /// Also set its retries: patient, quick, or pauses such as 1s,5m
        #[arg(long, value_name = "SCHEDULE", requires = "address")]
        retry: Option<Retry>,
    },
    /// Deliver a test event, and show the answer
    #[command(after_help = "Examples:\n  switchboard destinations test your-endpoint")]
    Test { name: Name },
    /// List what a simulated destination applied, newest first
    #[command(after_help = "Examples:\n  switchboard destinations ledger accounting")]
    Ledger {
        name: Name,
        #[command(flatten)]
        paging: Paging,
    },
    /// Print the secret that a destination's deliveries are signed with
    #[command(after_help = "Examples:\n  switchboard destinations secret your-endpoint")]
    Secret {
        name: Name,
        #[command(flatten)]
        which: WhichSecret,
    },
    /// Give a destination a new secret; deliveries carry both signatures for a while
    #[command(after_help = "Examples:\n  switchboard destinations rotate erp --overlap 7d")]
    Rotate {
        name: Name,
        /// How long deliveries are also signed with the old secret [default: 24h]
        #[arg(long, value_name = "PERIOD")]
        overlap: Option<Period>,
        #[command(flatten)]
        new: NewSecret,
    },
}

#[derive(clap::Args)]
pub struct Chosen {
    #[arg(value_name = "NAME", required_unless_present = "all")]
    names: Vec<Name>,
    /// Every destination
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Chosen {
    async fn names(self, session: &Session) -> Result<impl Iterator<Item = Name> + use<>> {
        let mut names = self.names;
        if self.all {
            names.extend(
                session.overview().await?.destinations.into_iter().map(|destination| destination.name),
            );
        }
        Ok(names.into_iter())
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        let client = &session.client;
        match self {
            Self::List => {
                let overview = session.overview().await?;
                Table::new(session.format, overview.now).print(&overview.destinations);
            }
            Self::Show { name } => {
                let overview = session.overview().await?;
                session.format.show(destination_in(&overview, &name)?, |found| show(found, overview.now));
            }
            Self::Pause(chosen) => {
                session
                    .act_on_each(chosen.names(session).await?.map(|name| PauseDestination { name }))
                    .await?;
            }
            Self::Resume(chosen) => {
                session
                    .act_on_each(chosen.names(session).await?.map(|name| ResumeDestination { name }))
                    .await?;
            }
            Self::Set { name, mode } => session.act(&SetMode { name, mode }).await?,
            Self::Add { name, address, mut sources, retry } => {
                if sources.is_empty() {
                    sources = ask_for_sources(session, &name).await?;
                }
                set_address(session, SetAddress { name, url: address, create: true, sources, retry }).await?;
            }
            Self::Address { name, address: Some(address), retry } => {
                set_address(session, SetAddress { retry, ..SetAddress::new(name, address) }).await?
            }
            Self::Address { name, address: None, .. } => {
                let url = match destination_in(&session.overview().await?, &name)?.target {
                    Target::Address { .. } => {
                        client.call(&RevealDestination { name: name.clone() }).await?.url
                    }
                    Target::Simulated { .. } | Target::Unset => None,
                };
                let url = url.ok_or_else(|| Exit::NotFound.because(format!("{name} has no address.")))?;
                session.format.say(&serde_json::json!({ "url": url }), url.expose());
            }
            Self::Test { name } => test(session, name).await?,
            Self::Ledger { name, paging } => {
                session.list(ListLedger { name, cursor: None, limit: None }, paging, "entries").await?;
            }
            Self::Secret { name, which } => {
                which.print(session, &client.call(&RevealDestination { name }).await?)?
            }
            Self::Rotate { name, overlap, new } => {
                let revealed =
                    client.call(&RotateDestinationSecret { name, secret: new.read()?, overlap }).await?;
                new.print(session, &revealed);
                if let Some(until) = revealed.previous_until.map(text::date_and_time) {
                    output::remark(format_args!(
                        "Deliveries are also signed with the old secret until {until}."
                    ));
                }
            }
        }
        Ok(())
    }
}

async fn ask_for_sources(session: &Session, name: &Name) -> Result<Vec<RouteSource>> {
    let known = text::source_names(&session.overview().await?.sources);
    let question = format!("Which sources' events should {name} get? Name some of {known}, or * for all:");
    let Some(answer) = output::ask(&question)? else {
        return Err(Exit::Usage.because(format!(
            "Nothing was added. Say which sources' events {name} gets with --source: some of {known}, or '*' for all."
        )));
    };
    text::parse_sources(&answer).map_err(|error| Exit::Usage.because(format!("Nothing was added. {error}")))
}

async fn set_address(session: &Session, mut request: SetAddress) -> Result<()> {
    if request.url.expose() == "-" {
        request.url = output::read_secret("address")?;
    }
    session.act(&request).await?;
    let name = &request.name;
    if request.retry.is_none()
        && destination_in(&session.overview().await?, name)?.policy.retry == Retry::Quick
    {
        output::remark(format_args!(
            "{name} retries for only about a minute. For three days, run this again with --retry patient."
        ));
    }
    Ok(())
}

async fn test(session: &Session, name: Name) -> Result<()> {
    let delivery = session.client.call(&TestDestination { name: name.clone() }).await?;
    let delivery = after_its_first_try(&session.client, delivery).await?;
    let result = match &delivery.last_try {
        Some(tried) => format!("{name}: {}, in {}", text::answer(tried), text::millis(tried.took_ms)),
        None => format!("{name} was not tried: {}", text::outlook(&delivery, text::now())),
    };
    session.format.say(&delivery, result);
    if delivery.status != DeliveryStatus::Delivered {
        let id = delivery.id;
        return Err(Exit::Failed
            .because(format!("The test has not arrived. `switchboard deliveries show {id}` follows it.")));
    }
    Ok(())
}

/// Also returns once the delivery is held, since that can last for days. A rate gets a moment.
async fn after_its_first_try(client: &Client, mut delivery: Delivery) -> Result<Delivery> {
    let (began, mut poll) = (Instant::now(), PollChanges { only_changed: true, ..PollChanges::default() });
    let goes_soon = |wait: &Wait| match wait {
        Wait::InFlight { .. } | Wait::Queued { .. } => true,
        Wait::Rate => began.elapsed() < Duration::from_secs(5),
        _ => false,
    };
    while delivery.last_try.is_none() && delivery.wait.as_ref().is_some_and(goes_soon) {
        poll.wait_seconds = (delivery.wait == Some(Wait::Rate)).then_some(1);
        if poll.cursor.is_some() {
            // A busy server answers every poll at once, so they thin out as the try goes on.
            sleep((began.elapsed() / 8).min(Duration::from_millis(500))).await;
        }
        // The cursor is older than the look, so a try that ends after the look ends the next poll.
        poll.cursor = Some(client.call(&poll).await?.cursor);
        delivery = client.call(&GetDelivery { id: delivery.id }).await?.delivery;
    }
    Ok(delivery)
}

fn show(destination: &DestinationStatus, now: Timestamp) {
    let DestinationStatus { policy, failures_in_a_row, failure_threshold, .. } = destination;
    let time = |time: Option<Timestamp>| time.map(text::date_and_time).unwrap_or_default();
    let either = |is_on, on: &str, off: &str| if is_on { on } else { off }.to_owned();
    let (address, headers, ledger) = match &destination.target {
        Target::Simulated { mode, applied, repeats } => {
            let ledger =
                format!("{} applied, {} ignored", text::number(*applied), text::count(*repeats, "repeat"));
            (format!("simulated, {mode}"), String::new(), ledger)
        }
        Target::Address { url, headers } => (url.clone(), headers.join(", "), String::new()),
        Target::Unset => Default::default(),
    };
    let answers = destination.answer_p50_ms.zip(destination.answer_p99_ms);
    let answers = answers.map(|(p50, p99)| format!("p50 {}, p99 {}", text::millis(p50), text::millis(p99)));
    output::fields([
        ("Destination", destination.name.to_string()),
        ("State", text::destination_state(destination)),
        ("Address", address),
        ("Extra headers", headers),
        ("Deliveries", text::tally(destination.deliveries)),
        ("Oldest waiting", time(destination.oldest_waiting_at)),
        ("Per minute", text::number(destination.activity.per_minute(now))),
        ("Ledger", ledger),
        (
            "Tries",
            format!("{}, {} failed", text::number(destination.tries), text::number(destination.failed_tries)),
        ),
        ("Answers", answers.unwrap_or_default()),
        ("Failures in a row", format!("{failures_in_a_row}; down at {failure_threshold}")),
        ("Down since", time(destination.down_since)),
        ("Next probe", time(destination.breaker_probe_at)),
        ("Retry", format!("{}, {}", policy.retry, text::count(policy.retry.tries().into(), "try"))),
        ("Breaker", either(policy.breaker, "holds the queue while it is down", "off")),
        ("Retry-After", either(policy.retry_after, "honoured", "ignored")),
        ("On 410", either(policy.pause_on_gone, "pauses", "retries")),
        ("Timeout", policy.timeout.to_string()),
        ("Concurrency", format!("{}, {} in flight", policy.concurrency, destination.in_flight)),
        ("Rate", policy.rate.map(|rate| rate.to_string()).unwrap_or_default()),
        ("Order", if policy.ordered { "kept for each key" } else { "" }.to_owned()),
        ("Old secret until", time(destination.previous_secret_until)),
    ]);
}
