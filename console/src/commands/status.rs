//! `switchboard status`

use anyhow::Result;
use switchboard_shared::model::{DestinationConcern, Overview, SourceConcern};

use super::session::{Session, require_every_hub};
use crate::{
    concern::{Concern, Trouble, concerns},
    exit::Exit,
    output::{self, Table, Tone},
    text,
};

#[derive(Default, clap::Args)]
#[command(after_help = "Examples:\n  switchboard status\n  switchboard status --check --json")]
pub struct Args {
    /// Exit with 1 if anything needs a person
    #[arg(long)]
    check: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let overview = session.overview().await?;
    let concerns = concerns(&overview, overview.now);
    session.format.show(&overview, |overview| show(session, overview, &concerns));
    require_every_hub(overview.server.unreachable_hubs.clone())?;
    let is_news =
        |concern: &&Concern| matches!(concern.trouble, Trouble::Source(_, SourceConcern::RecentRefusals));
    let needs: Vec<_> = concerns.iter().filter(|concern| !is_news(concern)).map(describe).collect();
    if args.check && !needs.is_empty() {
        return Err(Exit::Failed.because(format!("A person is needed. {}", needs.join(" "))));
    }
    Ok(())
}

fn show(session: &Session, overview: &Overview, concerns: &[Concern]) {
    let server = &overview.server;
    let hubs = if server.hubs > 1 { format!(", {} hubs", server.hubs) } else { String::new() };
    let limit =
        server.storage_limit_bytes.map(|limit| format!(" of {}", text::size(limit))).unwrap_or_default();
    let events = text::count(server.events_by_hub.iter().sum(), "event");
    output::fields([
        (
            "Server",
            format!("{}, version {}, {} host{hubs}", session.client.url(), server.version, server.host),
        ),
        (
            "Storage",
            format!("{events} in {}{limit}, kept for {}", text::size(server.storage_bytes), server.retention),
        ),
        ("Deliveries", text::tally(overview.deliveries)),
    ]);
    let table = || Table::new(session.format, overview.now);
    table().print_below(&overview.sources);
    table().print_below(&overview.destinations);
    table().print_below(&overview.jobs);
    if !concerns.is_empty() {
        output::line("");
    }
    for concern in concerns {
        output::line_of(&[Tone::Warning.on("!"), describe(concern).into()]);
    }
}

/// With the command that deals with it.
fn describe(Concern { trouble, text, .. }: &Concern) -> String {
    match *trouble {
        Trouble::Destination(name, trouble) => {
            let (verb, command) = match trouble {
                DestinationConcern::Paused => ("Run", format!("destinations resume {name}")),
                DestinationConcern::SwitchedOff => ("Run", format!("destinations set {name} healthy")),
                DestinationConcern::NoAddress => {
                    ("Run", format!("destinations address {name} URL --retry patient"))
                }
                DestinationConcern::Failed => {
                    ("Run", format!("deliveries resend --status failed --destination {name}"))
                }
                DestinationConcern::Down | DestinationConcern::Overdue => {
                    ("See", format!("deliveries list --destination {name}"))
                }
            };
            format!("{name} {text}. {verb} `switchboard {command}`.")
        }
        Trouble::Source(name, SourceConcern::Silent) => {
            format!("{name} {text}. Check its tool against `switchboard sources show {name}`.")
        }
        Trouble::Source(name, _) => {
            format!("{name} {text}. See `switchboard refusals list --source {name}`.")
        }
        Trouble::StorageNearlyFull(None) => format!("{text}. Raise `storage_limit` to keep them."),
        Trouble::StorageNearlyFull(Some(name)) => format!(
            "{text}. Get {name} working and resend what failed, run `switchboard deliveries cancel --destination {name}`, \
             or raise `storage_limit`."
        ),
        Trouble::FailedAtRemovedDestinations => {
            format!("{text}. See `switchboard deliveries list --status failed`.")
        }
    }
}
