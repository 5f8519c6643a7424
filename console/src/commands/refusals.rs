//! `switchboard refusals`

use anyhow::Result;
use switchboard_shared::{
    Name, RefusalId,
    api::{GetRefusal, ListRefusals},
    model::{RefusalDetail, Task},
};

use super::{
    jobs::{self, Bulk},
    session::{Paging, Session},
};
use crate::{output, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List refused requests, newest first, each with its likely cause; `show` has all of it
    #[command(after_help = "Examples:\n  switchboard refusals list --source payments")]
    List {
        /// Only those sent to this source
        #[arg(long, value_name = "NAME")]
        source: Option<Name>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a refused request with its headers and the start of its body
    #[command(after_help = "Examples:\n  switchboard refusals show rf_75e2a1c40000")]
    Show { id: RefusalId },
    /// After correcting a secret, admit the kept requests that now verify
    #[command(after_help = "Examples:\n  switchboard refusals recheck --source code")]
    Recheck {
        /// Only those sent to this source
        #[arg(long, value_name = "NAME")]
        source: Option<Name>,
        #[command(flatten)]
        bulk: Bulk,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { source, paging } => {
                session.check_names(source.as_ref(), None).await?;
                session.list(ListRefusals { source, ..Default::default() }, paging, "refusals").await
            }
            Self::Show { id } => {
                session.format.show(&session.client.call(&GetRefusal { id }).await?, show);
                Ok(())
            }
            Self::Recheck { source, bulk } => jobs::start(session, Task::Recheck { source }, bulk).await,
        }
    }
}

fn show(RefusalDetail { refusal, headers, body }: &RefusalDetail) {
    let fate = match refusal.admitted_as {
        Some(event) => format!("admitted as {event}"),
        None if refusal.kept => "kept, so `switchboard refusals recheck` can admit it".to_owned(),
        None => "not kept".to_owned(),
    };
    output::fields([
        ("Refusal", refusal.id.to_string()),
        ("Source", refusal.source.to_string()),
        ("Arrived", text::date_and_time(refusal.at)),
        ("Reason", refusal.reason.to_string()),
        ("Diagnosis", refusal.diagnosis.clone()),
        ("Body", format!("{}, {fate}", text::size(refusal.size))),
    ]);
    output::headers(headers);
    if !body.is_empty() {
        output::lines(&format!("\n{body}"));
    }
}
