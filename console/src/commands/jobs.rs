//! `switchboard jobs`, and the way that every bulk action runs: a count, a question, then progress.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use switchboard_shared::{
    JobId, Name,
    api::{GetJob, ListJobs, StartJob, StopJob},
    model::{Job, JobState, Task},
};

use super::session::{Paging, Patience, Session};
use crate::{
    exit::Exit,
    output::{self, Consent},
    signals, text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List jobs, newest first
    #[command(after_help = "Examples:\n  switchboard jobs list")]
    List(Paging),
    /// Show how far a job has come
    #[command(after_help = "Examples:\n  switchboard jobs show job_75e2a1c40000")]
    Show { id: JobId },
    /// Follow a job until it ends
    #[command(after_help = "Examples:\n  switchboard jobs wait job_75e2a1c40000")]
    Wait { id: JobId },
    /// Stop a job; what it has done stays done
    #[command(after_help = "Examples:\n  switchboard jobs stop\n  switchboard jobs stop job_75e2a1c40000")]
    Stop {
        /// The job [default: the only one that is running]
        id: Option<JobId>,
    },
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Bulk {
    #[command(flatten)]
    pub consent: Consent,
    /// Start the job and return, without following it
    #[arg(long)]
    no_wait: bool,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List(paging) => return session.list(ListJobs::default(), paging, "jobs").await,
            Self::Wait { id } => return follow(session, session.client.call(&GetJob { id }).await?).await,
            Self::Show { id } => report(session, &session.client.call(&GetJob { id }).await?),
            Self::Stop { id } => {
                let id = match id {
                    Some(id) => id,
                    None => only_running(session).await?,
                };
                report(session, &session.client.call(&StopJob { id }).await?);
            }
        }
        Ok(())
    }
}

async fn only_running(session: &Session) -> Result<JobId> {
    match session.overview().await?.jobs.as_slice() {
        [] => {
            Err(Exit::NotFound.because("No job is running. `switchboard jobs list` shows the earlier ones."))
        }
        [job] => Ok(job.id),
        _ => Err(Exit::Usage.because("Several jobs are running. Give an id from `switchboard jobs list`.")),
    }
}

pub async fn start(session: &Session, task: Task, bulk: Bulk) -> Result<()> {
    let expected = session.client.count_task(&task).await?;
    let found = format!("Found {} on {}", text::count(expected, text::noun(&task)), session.client.url());
    if expected == 0 {
        output::remark(format_args!("{found}, so there is nothing to do."));
        // No job is made, but a script reads the same fields as from one.
        let nothing = json!({
            "id": null, "task": task, "state": JobState::Done, "started_at": null,
            "expected": 0, "seen": 0, "changed": 0, "skipped": 0, "note": null,
        });
        session.format.show(&nothing, |_| {});
        return Ok(());
    }
    output::remark(format_args!("{found}."));
    let action = match &task {
        Task::Replay { to: Some(name), raw: true, .. } => announce_raw(expected, name),
        Task::Replay { to: Some(name), .. } => {
            output::remark(format_args!(
                "Those that the routes give to {name} go there under new keys, also if it already has them."
            ));
            text::task(&task)
        }
        _ => text::task(&task),
    };
    bulk.consent.to(&action)?;
    let job = session.client.call(&StartJob { task, expected: Some(expected), id: None }).await?;
    if bulk.no_wait {
        report(session, &job);
        return Ok(());
    }
    follow(session, job).await
}

/// Says what a raw replay discloses, also where nothing is asked, and gives the action to ask about.
pub fn announce_raw(events: u64, destination: &Name) -> String {
    let bodies = format!("{} raw {}", text::number(events), if events == 1 { "body" } else { "bodies" });
    output::remark(format_args!(
        "{destination} would get {bodies}, whatever its routes, filters and templates say."
    ));
    format!("send {bodies} to {destination}")
}

async fn follow(session: &Session, job: Job) -> Result<()> {
    let id = job.id;
    let job = tokio::select! {
        ended = until_ended(session, job) => ended?,
        () = signals::stop_requested_unless_detached()? => {
            let message = format!("The job goes on at the server. `switchboard jobs stop {id}` stops it.");
            return Err(Exit::Interrupted.because(message));
        }
    };
    report(session, &job);
    if job.state == JobState::Stopped {
        return Err(Exit::Failed.because("The job was stopped before it was through."));
    }
    if job.skipped > 0 {
        return Err(Exit::Failed
            .because(format!("The job had to skip {}.", text::count(job.skipped, text::noun(&job.task)))));
    }
    if matches!(job.task, Task::Resend { .. }) && job.changed < job.seen {
        output::remark(
            "The others are on their way already, have no body or address, or still fail in their route. \
             `switchboard deliveries resend ID` says which.",
        );
    }
    if matches!(job.task, Task::Replay { to: None, .. }) && job.changed == 0 {
        output::remark(
            "The routes name no destination that lacks these events. `--to NAME` sends them to one again.",
        );
    }
    if let Task::Replay { to: Some(name), raw: false, .. } = &job.task
        && job.changed < job.seen
    {
        output::remark(format_args!("The others are erased, are alerts, or have no route to {name}."));
    }
    Ok(())
}

async fn until_ended(session: &Session, mut job: Job) -> Result<Job> {
    let bar = output::progress_bar(job.expected.unwrap_or_default());
    let mut pause = Duration::from_millis(10);
    while job.state == JobState::Running {
        bar.set_position(job.seen);
        bar.set_message(text::progress(&job));
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
        let request = GetJob { id: job.id };
        job = session.persist(Patience::ThroughARestart, async |client| client.call(&request).await).await?;
    }
    Ok(job)
}

fn report(session: &Session, job: &Job) {
    let (task, progress) = (text::task(&job.task), text::progress(job));
    let note = job.note.as_deref().map(|note| format!(" {}", text::clean(note))).unwrap_or_default();
    session.format.say(job, format_args!("{} ({task}) is {}: {progress}.{note}", job.id, job.state));
}
