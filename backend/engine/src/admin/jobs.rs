//! Starting, watching and stopping jobs.

use switchboard_shared::{
    JobId,
    api::{CountTask, ErrorCode, ListJobs, StartJob},
    model::{Count, Job, Page, Task},
};

use super::{
    config::{check_receives, source_config},
    log, newest,
};
use crate::{
    base::{Result, refuse},
    jobs,
    parts::Parts,
    redelivery::Recipients,
    tx::{Context, Tx},
};

const MOST_RUNNING: usize = 20;

pub fn list(context: &Context, list: &ListJobs) -> Result<Page<Job>> {
    newest(list.cursor, list.limit, |span, limit| {
        Ok(context.store.jobs(span, limit)?.into_iter().map(|row| row.job).collect())
    })
}

pub fn find(context: &Context, id: JobId) -> Result<Job> {
    context
        .store
        .job(id)?
        .map_or_else(|| refuse(ErrorCode::NotFound, format!("There is no job {id}.")), |row| Ok(row.job))
}

/// Refuses a task that names a source or destination that it cannot use.
fn check(context: &Context, task: &Task) -> Result<()> {
    match task {
        Task::Replay { to, raw, .. } => {
            Recipients::new(to.as_ref(), *raw)?;
            to.iter().try_for_each(|name| check_receives(context, name))
        }
        Task::Recheck { source: Some(name) } => source_config(context, name).map(drop),
        _ => Ok(()),
    }
}

pub fn count(parts: &Parts, context: &Context, CountTask { task, cursor }: &CountTask) -> Result<Count> {
    check(context, task)?;
    jobs::count(parts.search(context), &parts.refusals, task, cursor.as_deref())
}

pub fn start(parts: &mut Parts, tx: &mut Tx, StartJob { task, expected, id }: StartJob) -> Result<Job> {
    // With an id, this is one hub's part of a job that hub 0 has checked, logged and started.
    if let Some(id) = id {
        let is_new_here = !tx.host.is_leader() && tx.store.job(id)?.is_none();
        return if is_new_here { parts.jobs.start(tx, task, expected, Some(id)) } else { find(tx, id) };
    }
    if parts.jobs.running().count() >= MOST_RUNNING {
        return refuse(
            ErrorCode::Conflict,
            format!("{MOST_RUNNING} jobs are running already. Wait for one, or stop it."),
        );
    }
    check(tx, &task)?;
    let job = parts.jobs.start(tx, task, expected, None)?;
    log(tx, format!("Started {}: {}.", job.id, describe(&job.task)?))?;
    Ok(job)
}

pub fn stop(parts: &mut Parts, tx: &mut Tx, id: JobId) -> Result<Job> {
    if parts.jobs.stop(tx, id, None)? && tx.host.is_leader() {
        log(tx, format!("Stopped {id}."))?;
    }
    find(tx, id)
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
