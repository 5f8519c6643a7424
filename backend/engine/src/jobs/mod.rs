//! Bulk work, a small step at a time. A job's row says how far it has come, so it survives a restart.

mod crash_guard;
mod scope;
mod step;

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

pub use scope::count;
pub use step::Step;
use switchboard_shared::{
    JobId, Name, Timestamp,
    model::{DeliveryFilter, DeliveryStatus, Job, JobState, Task},
};

use crate::{
    base::Result,
    intake::Refusals,
    queue::Queue,
    store::JobRow,
    tx::{Context, Fact, Tx},
};

const ITEMS_PER_STEP: usize = 100;

#[derive(Default)]
pub struct Jobs {
    /// They take turns, from the front.
    running: VecDeque<RunningJob>,
    /// Those whose next step needs no new count of attempts: see [`crash_guard`].
    guarded: BTreeSet<JobId>,
    last_stepped: Option<JobId>,
}

struct RunningJob {
    row: JobRow,
    stepped_at: Timestamp,
    /// The least time between that step and the next.
    pause: Duration,
    /// The destinations that the step scheduled deliveries for.
    scheduled_for: Vec<Name>,
}

impl RunningJob {
    fn new(row: JobRow) -> Self {
        Self { row, stepped_at: Timestamp::EPOCH, pause: Duration::ZERO, scheduled_for: Vec::new() }
    }

    /// `None` while it has to wait for something else than time.
    fn next_step_at(&self, context: &Context, queue: &Queue, refusals: &Refusals) -> Option<Timestamp> {
        // Backpressure: wait until the last step's deliveries have started, so that a new event never queues behind
        // more than one step.
        let is_behind = |name: &Name| {
            context.settings.destination(name).is_some()
                && !queue.is_held(context, name)
                && queue.has_due(name, self.stepped_at)
        };
        let while_busy =
            if context.is_taking_webhooks() { context.host.limits.job_pause } else { Duration::ZERO };
        let must_wait =
            self.scheduled_for.iter().any(is_behind) || awaits_handovers(&self.row.job.task, refusals);
        (!must_wait).then(|| self.stepped_at.pause_ends(self.pause.max(while_busy), context.now))
    }
}

/// A re-check goes on, or ends, only once other hubs have answered for what it handed over to them.
fn awaits_handovers(task: &Task, refusals: &Refusals) -> bool {
    matches!(task, Task::Recheck { .. }) && !refusals.handovers().is_empty()
}

impl Jobs {
    pub fn load(&mut self, context: &Context) -> Result<()> {
        self.running = context.store.running_jobs()?.into_iter().map(RunningJob::new).collect();
        Ok(())
    }

    /// A step that storage failed is no crash, so it is made again without a new count of attempts.
    pub fn roll_back(&mut self) {
        self.guarded.extend(self.last_stepped.take());
    }

    pub fn observe(&mut self, tx: &mut Tx, fact: &Fact) -> Result<()> {
        let Fact::DestinationRemoved { destination, discard_job } = fact else { return Ok(()) };
        let replays_to_it =
            |job: &&Job| matches!(&job.task, Task::Replay { to: Some(to), .. } if to == destination);
        for id in self.running().filter(replays_to_it).map(|job| job.id).collect::<Vec<_>>() {
            self.stop(tx, id, Some(format!("Stopped, because {destination} was removed.")))?;
        }
        if let Some(id) = *discard_job {
            let (status, destination) = (Some(DeliveryStatus::Waiting), Some(destination.clone()));
            self.start(
                tx,
                Task::Cancel { filter: DeliveryFilter { status, destination, ..Default::default() } },
                None,
                Some(id),
            )?;
        }
        Ok(())
    }

    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.running.iter().map(|running| &running.row.job)
    }

    /// With an `id`, this is one hub's part of a job that hub 0 has named.
    pub fn start(
        &mut self,
        tx: &mut Tx,
        task: Task,
        expected: Option<u64>,
        id: Option<JobId>,
    ) -> Result<Job> {
        let end = tx.next_serial();
        let (id, state, started_at) = (id.unwrap_or(JobId(end)), JobState::Running, tx.now);
        let job = Job { id, task, state, started_at, expected, seen: 0, changed: 0, skipped: 0, note: None };
        debug_assert!(self.running().all(|other| other.id != id), "{id} would run twice");
        let row = JobRow { job: job.clone(), cursor: None, end, attempts: 0, single_steps: 0 };
        tx.store.forget_old_jobs()?;
        save(tx, &row)?;
        self.running.push_back(RunningJob::new(row));
        self.guarded.insert(id);
        Ok(job)
    }

    /// False if it was not running.
    pub fn stop(&mut self, tx: &mut Tx, id: JobId, note: Option<String>) -> Result<bool> {
        let position = self.running.iter().position(|running| running.row.job.id == id);
        let Some(RunningJob { mut row, .. }) = position.and_then(|position| self.running.remove(position))
        else {
            return Ok(false);
        };
        (row.job.state, row.job.note) = (JobState::Stopped, note.or(row.job.note));
        self.guarded.remove(&id);
        save(tx, &row).map(|()| true)
    }

    pub fn next_step_at(&self, context: &Context, queue: &Queue, refusals: &Refusals) -> Option<Timestamp> {
        self.running.iter().filter_map(|job| job.next_step_at(context, queue, refusals)).min()
    }

    /// Takes one step of the first job that is ready for it.
    pub fn step(&mut self, mut step: Step) -> Result<()> {
        let now = step.tx.now;
        let is_ready = |job: &RunningJob| {
            job.next_step_at(step.tx, step.queue, step.refusals).is_some_and(|at| at <= now)
        };
        let position = self.running.iter().position(is_ready);
        let Some(RunningJob { row, .. }) = position.and_then(|position| self.running.remove(position)) else {
            return Ok(());
        };
        let mut job = RunningJob { stepped_at: now, ..RunningJob::new(row) };
        let id = job.row.job.id;
        self.last_stepped = Some(id);
        if self.guarded.insert(id) {
            crash_guard::count_attempt(&mut job.row);
            job.pause = crash_guard::PAUSE_AFTER_COUNTING;
        } else {
            job.scheduled_for = step.run(&mut job.row)?;
            if job.row.single_steps > 0 || job.row.job.state != JobState::Running {
                self.guarded.remove(&id);
            }
        }
        save(step.tx, &job.row)?;
        if job.row.job.state == JobState::Running {
            self.running.push_back(job);
        }
        Ok(())
    }
}

fn save(tx: &mut Tx, row: &JobRow) -> Result<()> {
    tx.record(Fact::JobChanged);
    tx.store.save_job(row)
}
