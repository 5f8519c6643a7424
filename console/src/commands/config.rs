//! `switchboard init`, `plan`, `apply` and `config`

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use switchboard_shared::{
    api::{ApplyConfig, Endpoint, GetConfig, PlanConfig},
    model::{ChangeKind, Plan, lagging_notice},
};

use super::session::Session;
use crate::{
    client::ClientError,
    config_file::{self, ConfigFile},
    exit::Exit,
    output::{self, Consent, Format, Tone},
    text,
};

#[derive(clap::Args)]
pub struct FileArg {
    /// The config file
    #[arg(value_name = "FILE", default_value = "switchboard.toml")]
    path: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  switchboard init\n  switchboard init staging.toml")]
pub struct InitArgs {
    #[command(flatten)]
    file: FileArg,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  switchboard plan switchboard.toml\n  switchboard plan --check")]
pub struct PlanArgs {
    #[command(flatten)]
    file: FileArg,
    /// Exit with 1 if the server differs from the file
    #[arg(long)]
    check: bool,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  switchboard apply switchboard.toml\n  switchboard apply switchboard.toml --yes"
)]
pub struct ApplyArgs {
    #[command(flatten)]
    file: FileArg,
    #[command(flatten)]
    consent: Consent,
    /// Cancel the waiting deliveries that would have nowhere to go
    #[arg(long)]
    discard_waiting: bool,
}

pub fn init(format: Format, InitArgs { file: FileArg { path } }: InitArgs) -> Result<()> {
    let name = path.display().to_string();
    match File::create_new(&path).and_then(|mut file| file.write_all(config_file::STARTER.as_bytes())) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            return Err(Exit::Conflict.because(format!("{name} exists. Remove it, or name another file.")));
        }
        written => written.with_context(|| format!("Cannot write {name}"))?,
    }
    let next = format!("Wrote {name}. Edit it, then run `switchboard apply {name}`.");
    format.say(&serde_json::json!({ "file": name }), next);
    Ok(())
}

pub async fn print(session: &Session) -> Result<()> {
    let current = session.client.call(&GetConfig {}).await?;
    let file = config_file::render(&current.config)?;
    session.format.show(&current, |_| {
        output::document(&format!("# <stored> stands for a value that the server keeps.\n\n{file}"));
    });
    Ok(())
}

pub async fn plan(session: &Session, args: PlanArgs) -> Result<()> {
    let file = ConfigFile::load(&args.file.path)?;
    let plan = submit(session, &file, &PlanConfig { config: file.config.clone() }).await?;
    session.format.show(&plan, |plan| show(session, &file, plan));
    if args.check && !plan.changes.is_empty() {
        return Err(Exit::Failed.because("The server differs from the file."));
    }
    Ok(())
}

pub async fn apply(session: &Session, args: ApplyArgs) -> Result<()> {
    let file = ConfigFile::load(&args.file.path)?;
    let plan = submit(session, &file, &PlanConfig { config: file.config.clone() }).await?;
    // Nobody is asked about a plan that they were not shown.
    if !(session.format.json && args.consent.yes) {
        session.format.show(&plan, |plan| show(session, &file, plan));
    }
    if !plan.stranded.is_empty() && !args.discard_waiting {
        return Err(Exit::Conflict.because(
            "Nothing was changed, because waiting deliveries would have nowhere to go. Let them finish, or \
             pass --discard-waiting to cancel them.",
        ));
    }
    if !plan.changes.is_empty() {
        let changes = text::count(plan.changes.len() as u64, "change");
        args.consent.to(&format!("apply {changes} to {}", session.client.url()))?;
    }
    let (config, version) = (file.config.clone(), Some(plan.version));
    let applied =
        submit(session, &file, &ApplyConfig { config, version, discard_waiting: args.discard_waiting })
            .await?;
    session.format.show(&applied, |applied| {
        if !applied.changes.is_empty() {
            output::line(format_args!("Applied. The config is at version {}.", applied.version));
        }
        for job in &applied.jobs {
            output::line(format_args!("Started {} to {}.", job.id, text::task(&job.task)));
        }
        lagging_notice(&applied.lagging_hubs).into_iter().for_each(output::remark);
    });
    Ok(())
}

/// Sends a config, and puts the server's objections at their lines in the file.
async fn submit<E: Endpoint>(session: &Session, file: &ConfigFile, request: &E) -> Result<E::Reply> {
    session.client.call(request).await.map_err(|error| match error {
        ClientError::Refused(refusal) if !refusal.problems.is_empty() => file.refused_for(&refusal.problems),
        other => other.into(),
    })
}

fn show(session: &Session, file: &ConfigFile, plan: &Plan) {
    for change in &plan.changes {
        let (tone, sign) = match change.kind {
            ChangeKind::Add => (Tone::Good, '+'),
            ChangeKind::Change => (Tone::Warning, '~'),
            ChangeKind::Remove => (Tone::Bad, '-'),
        };
        output::line_of(&[tone.on(format!("{sign} {}", change.subject))]);
        change.details.iter().for_each(|detail| output::lines(&textwrap::indent(detail, "    ")));
    }
    if !plan.impact.is_empty() {
        output::line("");
        output::line(format_args!("Over the latest {}:", text::count(plan.events_checked, "event")));
    }
    for impact in &plan.impact {
        let (gained, lost) = (text::number(impact.gained), text::number(impact.lost));
        output::line(format_args!("  {} would gain {gained} and lose {lost}", impact.destination));
        if let Some(error) = &impact.first_error {
            output::line(format_args!("    {} would fail: {error}", text::number(impact.errors)));
        }
    }
    let stranded = plan.stranded.iter().map(|stranded| {
        let waiting = text::count(stranded.waiting, "waiting delivery");
        format!("{waiting} to {} would have nowhere to go.", stranded.destination)
    });
    for warning in plan.warnings.iter().map(|warning| file.locate(warning)).chain(stranded) {
        output::line_of(&[Tone::Warning.on("!"), warning.into()]);
    }
    let count = |kind| plan.changes.iter().filter(|change| change.kind == kind).count();
    let url = session.client.url();
    match [ChangeKind::Add, ChangeKind::Change, ChangeKind::Remove].map(count) {
        [0, 0, 0] => output::line(format_args!("No changes: {url} matches the file.")),
        [add, change, remove] => {
            output::lines(&format!("\n{add} to add, {change} to change, {remove} to remove on {url}."))
        }
    }
}
