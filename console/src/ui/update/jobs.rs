//! Bulk work: the count, the yes, the progress and the end.

use switchboard_shared::{
    api::{CountTask, GetJob, StartJob, StopJob},
    model::{Count, DeliveryFilter, Job, JobState, Task},
};

use super::Step;
use crate::{
    text,
    ui::{
        effect::Request,
        message::{Answer, Message},
        state::{Bulk, Dialog, Tone},
    },
};

impl Step<'_> {
    pub(super) fn resend_all(&mut self) {
        let filter = match self.state.selected_destination() {
            Some(destination) => {
                DeliveryFilter { destination: Some(destination.name.clone()), ..Default::default() }
            }
            None => self.state.deliveries.query.filter.clone(),
        };
        self.propose(Task::Resend { filter });
    }

    pub(super) fn cancel_all(&mut self) {
        self.propose(Task::Cancel { filter: self.state.deliveries.query.filter.clone() });
    }

    pub(super) fn recheck(&mut self) {
        self.propose(Task::Recheck {
            source: self.state.selected_source().map(|source| source.name.clone()),
        });
    }

    /// Opens the question, and starts counting what the task would take.
    pub(super) fn propose(&mut self, task: Task) {
        self.state.dialog = Some(Dialog::Bulk(Bulk { task, counted: 0, complete: false }));
        self.state.jobs.count_ticket += 1;
        self.count_from(None);
    }

    fn count_from(&mut self, cursor: Option<String>) {
        let Some(Dialog::Bulk(bulk)) = &self.state.dialog else { return };
        let number = self.state.jobs.count_ticket;
        let reply = move |answer| Message::Counted(number, answer);
        self.ask(&CountTask { task: bulk.task.clone(), cursor }, reply);
    }

    pub(super) fn take_count(&mut self, answer: Answer<Count>) {
        let Some(Dialog::Bulk(mut bulk)) = self.state.dialog.take_if(|open| matches!(open, Dialog::Bulk(_)))
        else {
            return;
        };
        let Some(Count { count, next }) = self.unless_failed(answer) else { return };
        bulk.counted += count;
        bulk.complete = next.is_none();
        if bulk.complete && bulk.counted == 0 {
            return self.say(
                Tone::Neutral,
                format!("Nothing matches, so there is no need to {}.", text::task(&bulk.task)),
            );
        }
        let complete = bulk.complete;
        self.state.dialog = Some(Dialog::Bulk(bulk));
        if !complete {
            self.count_from(next);
        }
    }

    pub(super) fn start_job(&mut self, bulk: Bulk) {
        if !bulk.complete {
            self.say(Tone::Neutral, "Still counting. Say yes once you have seen how many.");
            self.state.dialog = Some(Dialog::Bulk(bulk));
            return;
        }
        let start = StartJob { task: bulk.task, expected: Some(bulk.counted), id: None };
        self.begin("Starting", Request::json(&start, Message::Job));
    }

    pub(super) fn stop_job(&mut self) {
        if let Some(job) = self.state.overview.as_ref().and_then(|overview| overview.jobs.first()) {
            self.begin("Stopping", Request::json(&StopJob { id: job.id }, Message::Job));
        }
    }

    pub(super) fn take_job(&mut self, answer: Answer<Job>) {
        let Some(job) = self.unless_failed(answer) else { return self.state.jobs.watched.clear() };
        match job.state {
            // A short job can end before any poll has shown it, so a new one is looked up once.
            JobState::Running if self.state.jobs.watched.insert(job.id) => self.watch_jobs(),
            JobState::Running => {}
            JobState::Stopped | JobState::Done => {
                self.state.jobs.watched.remove(&job.id);
                let end = if job.state == JobState::Done { "Done" } else { "Stopped" };
                let (tone, note) = job
                    .note
                    .as_deref()
                    .map_or((Tone::Good, "".into()), |note| (Tone::Bad, text::clean(note)));
                self.say(tone, format!("{end}: {}. {note}", text::progress(&job)).trim_end());
            }
        }
    }

    /// Looks up the jobs that the overview no longer shows, to say how they ended.
    pub(super) fn watch_jobs(&mut self) {
        let running: Vec<_> =
            self.state.overview.iter().flat_map(|overview| &overview.jobs).map(|job| job.id).collect();
        self.state.jobs.watched.extend(&running);
        for id in self.state.jobs.watched.clone().into_iter().filter(|id| !running.contains(id)) {
            self.ask(&GetJob { id }, Message::Job);
        }
    }
}
