use serde::{Deserialize, Serialize};
use switchboard_shared::{
    Cursor, JobId, Serial,
    model::{Job, JobState},
};

use super::{
    Span, Store,
    column::{Columns, Json},
};
use crate::base::Result;

const JOBS_KEPT: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRow {
    pub job: Job,
    /// The last item that it has been through.
    pub cursor: Option<Cursor>,
    /// The latest serial when it started. It takes nothing that was stored later.
    pub end: Serial,
    /// How often a step was about to begin since one last committed. A step that crashes the server leaves it raised.
    #[serde(default)]
    pub attempts: u32,
    /// How many more items it takes one at a time, to find the one that crashed the server.
    #[serde(default)]
    pub single_steps: u32,
}

/// A damaged row reads as no job, so that it stops nothing else.
fn read(row: &mut Columns) -> Result<Option<JobRow>> {
    Ok(row.next_if_readable::<Json<JobRow>>()?.map(|Json(row)| row))
}

impl Store {
    pub fn save_job(&self, row: &JobRow) -> Result<()> {
        let running = row.job.state == JobState::Running;
        self.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?)", params![row.job.id, running, Json(row)])
            .map(drop)
    }

    pub fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.one("SELECT job FROM jobs WHERE id = ?", params![id], read).map(Option::flatten)
    }

    /// Newest first.
    pub fn jobs(&self, span: Span, limit: usize) -> Result<Vec<JobRow>> {
        let statement = "SELECT job FROM jobs WHERE id < ? ORDER BY id DESC LIMIT +?";
        Ok(self.all(statement, params![span.before.serial, limit], read)?.into_iter().flatten().collect())
    }

    pub fn running_jobs(&self) -> Result<Vec<JobRow>> {
        Ok(self
            .all("SELECT job FROM jobs WHERE running ORDER BY id", &[], read)?
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn forget_old_jobs(&self) -> Result<()> {
        let statement = "DELETE FROM jobs WHERE NOT running AND id <= (SELECT id FROM jobs ORDER BY id DESC LIMIT 1 OFFSET ?)";
        self.execute(statement, params![JOBS_KEPT]).map(drop)
    }
}
