//! Starting, watching and stopping jobs.

use switchboard_shared::{
    JobId,
    api::{ErrorCode, ListJobs, StartJob},
    model::{Job, JobState, Page, Task},
};

use super::newest;
use crate::{
    Hub,
    error::{Result, refuse},
    hub::Recipients,
    store::JobRow,
};

const MOST_RUNNING: usize = 20;

impl Hub {
    pub(super) fn list_jobs(&self, list: &ListJobs) -> Result<Page<Job>> {
        newest(list.cursor, list.limit, |span, limit| {
            Ok(self.store.jobs(span, limit)?.into_iter().map(|row| row.job).collect())
        })
    }

    pub(super) fn find_job(&self, id: JobId) -> Result<JobRow> {
        self.store.job(id)?.map_or_else(|| refuse(ErrorCode::NotFound, format!("There is no job {id}.")), Ok)
    }

    pub(super) fn start_checked_job(&mut self, StartJob { task, expected, id }: StartJob) -> Result<Job> {
        if let Some(started) = id.map(|id| self.store.job(id)).transpose()?.flatten() {
            return Ok(started.job);
        }
        // With an id, hub 0 has checked it and logged it.
        match id {
            Some(id) if self.host.is_leader() => return self.find_job(id).map(|row| row.job),
            Some(_) => return self.start_job(task, expected, id),
            None => {}
        }
        if self.jobs.len() >= MOST_RUNNING {
            return refuse(
                ErrorCode::Conflict,
                format!("{MOST_RUNNING} jobs are running already. Wait for one, or stop it."),
            );
        }
        match &task {
            Task::Replay { to, raw, .. } => {
                Recipients::new(to.as_ref(), *raw)?;
                to.iter().try_for_each(|name| self.check_receives(name))?;
            }
            Task::Recheck { source: Some(name) } => drop(self.source_config(name)?),
            _ => {}
        }
        let job = self.start_job(task, expected, id)?;
        self.log(format!("Started {}: {}.", job.id, describe(&job.task)?))?;
        Ok(job)
    }

    pub(super) fn stop_job(&mut self, id: JobId) -> Result<Job> {
        let mut row = self.find_job(id)?;
        if row.job.state == JobState::Running {
            row.job.state = JobState::Stopped;
            self.store.save_job(&row)?;
            self.jobs.retain(|running| running.row.job.id != id);
            self.changes.touch();
            if self.host.is_leader() {
                self.log(format!("Stopped {id}."))?;
            }
        }
        Ok(row.job)
    }
}

/// Such as "resend, destination erp, status failed".
fn describe(task: &Task) -> Result<String> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(task)?)?;
    let action = fields.remove("action").unwrap_or_default();
    if let Some(serde_json::Value::Object(filter)) = fields.remove("filter") {
        fields.extend(filter);
    }
    let conditions = fields.iter().filter_map(|(name, value)| match value.as_bool() {
        Some(is_set) => is_set.then(|| format!(", {name}")),
        None => Some(format!(", {name} {}", value.as_str()?)),
    });
    Ok(action.as_str().map(str::to_owned).into_iter().chain(conditions).collect())
}
