//! Bulk work, a small step at a time.

use std::{collections::BTreeMap, time::Duration};

use switchboard_shared::{
    Cursor, JobId, Name, Timestamp,
    model::{DeliveryFilter, DeliveryStatus, EventFilter, HostKind, Job, JobState, Order, Task},
};

use super::{Hub, Recipients, Resent, is_backfilled};
use crate::{
    admin::search::Found,
    error::Result,
    store::{JobRow, Span},
};

const ITEMS_PER_STEP: usize = 100;
/// The step while webhooks are coming in.
const ITEMS_PER_POLITE_STEP: usize = 6;
/// A step that has read this many bytes of bodies ends early.
const BYTES_PER_STEP: usize = 2 << 20;

pub struct RunningJob {
    pub row: JobRow,
    /// How many deliveries the last step made due for each destination.
    fed: BTreeMap<Name, u32>,
    fed_at: Timestamp,
}

impl RunningJob {
    pub fn new(row: JobRow) -> Self {
        Self { row, fed: BTreeMap::new(), fed_at: Timestamp::EPOCH }
    }
}

/// What a job did with one item.
#[derive(Default)]
struct Worked {
    changed: bool,
    fed: Vec<Name>,
    bytes_read: usize,
}

impl Hub {
    pub(crate) fn start_job(&mut self, task: Task, expected: Option<u64>, id: Option<JobId>) -> Result<Job> {
        let end = self.next_serial();
        let id = id.unwrap_or(JobId(end));
        let job =
            Job { id, task, state: JobState::Running, started_at: self.now, expected, seen: 0, changed: 0 };
        let row = JobRow { job: job.clone(), cursor: None, end };
        self.store.forget_old_jobs()?;
        self.store.save_job(&row)?;
        self.jobs.push_back(RunningJob::new(row));
        self.changes.touch();
        Ok(job)
    }

    /// A job goes on once what it fed has been claimed, so new events never queue behind more than one step.
    fn is_hungry(&self, job: &RunningJob) -> bool {
        if self.awaits_other_hubs(job) {
            return false;
        }
        job.fed.keys().all(|name| {
            let (Some(destination), Some(lane)) = (self.rules.destinations.get(name), self.lanes.get(name))
            else {
                return true;
            };
            let is_held = self.is_paused(name, destination) || self.probe_at(name, destination).is_some();
            is_held || lane.next_due.is_none_or(|due| due > job.fed_at)
        })
    }

    /// A re-check goes on, or ends, only once what it has handed to other hubs has arrived there.
    fn awaits_other_hubs(&self, job: &RunningJob) -> bool {
        matches!(job.row.job.task, Task::Recheck { .. }) && !self.tally.misplaced.is_empty()
    }

    pub(super) fn next_job_step(&self) -> Option<Timestamp> {
        // Either leaves about nine tenths of the host's time to the webhooks.
        let polite_pause = Duration::from_millis(match self.host.kind {
            HostKind::Local => 4,
            HostKind::Edge => 16,
        });
        let pause = if self.is_taking_webhooks() { polite_pause } else { Duration::ZERO };
        self.jobs
            .iter()
            .filter(|job| self.is_hungry(job))
            .map(|job| job.fed_at.pause_ends(pause, self.now))
            .min()
    }

    fn items_per_step(&self) -> usize {
        if self.is_taking_webhooks() { ITEMS_PER_POLITE_STEP } else { ITEMS_PER_STEP }
    }

    pub(super) fn step_a_job(&mut self) -> Result<()> {
        let position = self.jobs.iter().position(|job| self.is_hungry(job));
        let Some(job) = position.and_then(|position| self.jobs.remove(position)) else { return Ok(()) };
        let mut job = RunningJob { fed_at: self.now, ..RunningJob::new(job.row) };
        // Cancelling the first of a line would release the next, which could be sent before its own turn came.
        let order =
            if matches!(job.row.job.task, Task::Cancel { .. }) { Order::Newest } else { Order::Oldest };
        let span = Span::all(order).up_to(job.row.end).past(job.row.cursor);
        match job.row.job.task.clone() {
            Task::Resend { mut filter } => {
                filter.status.get_or_insert(DeliveryStatus::Failed);
                self.step_resend(&mut job, &filter, span)?;
            }
            Task::Cancel { filter } => self.step_cancel(&mut job, &filter, span)?,
            Task::Replay { filter, to, raw } => {
                self.step_replay(&mut job, &filter, Recipients::new(to.as_ref(), raw)?, span)?
            }
            Task::Recheck { source } => self.step_recheck(&mut job, source.as_ref(), span)?,
        }
        self.store.save_job(&job.row)?;
        if job.row.job.state == JobState::Running {
            self.jobs.push_back(job);
        }
        self.changes.touch();
        Ok(())
    }

    fn step_resend(&mut self, job: &mut RunningJob, filter: &DeliveryFilter, span: Span) -> Result<()> {
        let found = self.find_deliveries(filter, span, self.items_per_step())?;
        self.work_through(
            job,
            found,
            |item| item.id.into(),
            |hub, item| {
                let Some(delivery) = hub.store.delivery(item.id)? else { return Ok(Worked::default()) };
                let bytes_read = if delivery.misrouted { item.event.size } else { 0 };
                let resent = hub.resend(delivery, &item.event)?;
                let fed = matches!(resent, Resent::Afresh | Resent::Sooner).then_some(item.destination);
                Ok(Worked { changed: resent.changed_anything(), fed: Vec::from_iter(fed), bytes_read })
            },
        )
    }

    fn step_cancel(&mut self, job: &mut RunningJob, filter: &DeliveryFilter, span: Span) -> Result<()> {
        let mut found = self.find_deliveries(filter, span, self.items_per_step())?;
        found.items.retain(|item| !item.status.is_finished());
        self.work_through(
            job,
            found,
            |item| item.id.into(),
            |hub, item| {
                let Some(delivery) = hub.store.delivery(item.id)? else { return Ok(Worked::default()) };
                Ok(Worked {
                    changed: hub.cancel(delivery, "Cancelled by an operator, in bulk.")?,
                    ..Worked::default()
                })
            },
        )
    }

    fn step_replay(
        &mut self,
        job: &mut RunningJob,
        filter: &EventFilter,
        recipients: Recipients,
        span: Span,
    ) -> Result<()> {
        let found = self.find_events(filter, span, self.items_per_step())?;
        self.work_through(
            job,
            found,
            |event| event.id.into(),
            |hub, event| {
                let is_meant = recipients == Recipients::Lacking || is_backfilled(&event, filter);
                let fed = if is_meant { hub.replay(&event, recipients)? } else { Vec::new() };
                Ok(Worked { changed: !fed.is_empty(), fed, bytes_read: event.size })
            },
        )
    }

    fn step_recheck(&mut self, job: &mut RunningJob, source: Option<&Name>, span: Span) -> Result<()> {
        let mut items = self.store.refusals(source, span, self.items_per_step())?;
        let next = items.get(self.items_per_step() - 1).map(|last| last.id.into());
        items.retain(|refusal| refusal.kept);
        self.work_through(
            job,
            Found { items, next },
            |refusal| refusal.id.into(),
            |hub, refusal| {
                Ok(Worked {
                    changed: hub.recheck(&refusal)?,
                    fed: Vec::new(),
                    bytes_read: refusal.size as usize,
                })
            },
        )
    }

    fn work_through<T>(
        &mut self,
        job: &mut RunningJob,
        found: Found<T>,
        cursor: impl Fn(&T) -> Cursor,
        mut work: impl FnMut(&mut Self, T) -> Result<Worked>,
    ) -> Result<()> {
        let mut bytes_read = 0;
        for item in found.items {
            job.row.cursor = Some(cursor(&item));
            let worked = work(self, item)?;
            job.row.job.seen += 1;
            job.row.job.changed += u64::from(worked.changed);
            bytes_read += worked.bytes_read;
            let mut is_sated = false;
            for name in worked.fed {
                let appetite = self.appetite(&name);
                let fed = job.fed.entry(name).or_default();
                *fed += 1;
                is_sated |= *fed >= appetite;
            }
            if is_sated || bytes_read >= BYTES_PER_STEP {
                return Ok(());
            }
        }
        job.row.cursor = found.next.or(job.row.cursor);
        if found.next.is_none() && !self.awaits_other_hubs(job) {
            job.row.job.state = JobState::Done;
        }
        Ok(())
    }

    /// About what a destination can start in one go.
    fn appetite(&self, name: &Name) -> u32 {
        let Some(destination) = self.rules.destinations.get(name).filter(|it| !self.is_paused(name, it))
        else {
            return u32::MAX;
        };
        let per_second = destination.policy.rate.map(|rate| rate.count / rate.per.0.as_secs().max(1) as u32);
        destination.policy.concurrency.min(per_second.map_or(u32::MAX, |rate| rate / 4)).max(1)
    }
}
