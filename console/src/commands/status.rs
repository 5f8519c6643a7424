//! `switchboard status`

use anyhow::Result;
use switchboard_shared::model::Overview;

use super::session::{Session, require_every_hub};
use crate::{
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
    let concerns = concerns(&overview);
    session.format.show(&overview, |overview| show(session, overview, &concerns));
    require_every_hub(overview.server.unreachable_hubs)?;
    if args.check && !concerns.is_empty() {
        return Err(Exit::Failed.because(format!("A person is needed. {}", concerns.join(" "))));
    }
    Ok(())
}

fn show(session: &Session, overview: &Overview, concerns: &[String]) {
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
        output::line_of(&[Tone::Warning.on("!"), concern.into()]);
    }
}

/// What needs a person, each with the command that deals with it.
fn concerns(overview: &Overview) -> Vec<String> {
    let ago = |time| text::ago(time, overview.now);
    let mut concerns = Vec::new();
    if overview.deliveries.failed > 0 {
        let failed = text::count(overview.deliveries.failed, "delivery");
        concerns.push(format!("{failed} failed. Run `switchboard deliveries resend --status failed`."));
    }
    for destination in &overview.destinations {
        let name = &destination.name;
        if let Some(pause) = destination.paused {
            concerns.push(format!("{name} is paused {pause}. Run `switchboard destinations resume {name}`."));
        } else if destination.down_since.is_some() {
            let when = ago(destination.down_since);
            concerns.push(format!(
                "{name} went down {when}. See `switchboard deliveries list --destination {name}`."
            ));
        }
    }
    for source in &overview.sources {
        let name = &source.name;
        // Strangers are refused all the time. It matters once nothing else gets in.
        if source.last_refused_at > source.last_event_at {
            let when = ago(source.last_refused_at);
            concerns.push(format!(
                "{name} refused its last request, {when}. See `switchboard refusals list --source {name}`."
            ));
        }
        if source.silent {
            concerns
                .push(format!("{name} is silent. Check its tool against `switchboard sources show {name}`."));
        }
    }
    if overview.server.storage_nearly_full {
        concerns.push(
            "Storage is nearly full, so old bodies are erased. Raise `storage_limit` or lower `retention`."
                .to_owned(),
        );
    }
    concerns
}
