use serde::{Deserialize, Serialize};
use switchboard_shared::{
    Cursor, JobId, Serial,
    model::{Job, JobState},
};

use super::{
    Span, Store,
    column::{Columns, Json},
};
use crate::error::Result;

const JOBS_KEPT: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRow {
    pub job: Job,
    /// The last item it has been through.
    pub cursor: Option<Cursor>,
    /// The latest serial when it started. What came later is not its business.
    pub end: Serial,
}

fn read(row: &mut Columns) -> Result<JobRow> {
    Ok(row.next::<Json<JobRow>>()?.0)
}

impl Store {
    pub fn save_job(&self, row: &JobRow) -> Result<()> {
        let running = row.job.state == JobState::Running;
        self.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?)", params![row.job.id, running, Json(row)])
            .map(drop)
    }

    pub fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.one("SELECT job FROM jobs WHERE id = ?", params![id], read)
    }

    /// Newest first.
    pub fn jobs(&self, span: Span, limit: usize) -> Result<Vec<JobRow>> {
        self.all(
            "SELECT job FROM jobs WHERE id < ? ORDER BY id DESC LIMIT +?",
            params![span.before.serial, limit],
            read,
        )
    }

    pub fn running_jobs(&self) -> Result<Vec<JobRow>> {
        self.all("SELECT job FROM jobs WHERE running ORDER BY id", &[], read)
    }

    pub fn forget_old_jobs(&self) -> Result<()> {
        let statement = "DELETE FROM jobs WHERE NOT running AND id <= (SELECT id FROM jobs ORDER BY id DESC LIMIT 1 OFFSET ?)";
        self.execute(statement, params![JOBS_KEPT]).map(drop)
    }
}
