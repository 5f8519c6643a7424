//! Moving the schedule with a clock that was set back, so that every pause keeps the length it had left.

use switchboard_shared::Timestamp;

use super::Hub;
use crate::error::Result;

impl Hub {
    /// Takes the time that the host gave with a call.
    pub(crate) fn set_now(&mut self, now: Timestamp) {
        self.now = now;
        if let Some(step) = self.tally.clock.read(now, self.last_serial) {
            self.flights.follow(step);
            self.post.follow(step);
        }
    }

    /// Corrects what is stored. It is part of every transaction until one has committed.
    pub(super) fn follow_set_back(&mut self) -> Result<()> {
        let Some(step) = self.tally.clock.set_back() else { return Ok(()) };
        for (name, destination) in &mut self.tally.destinations {
            self.store.bring_forward(name, step.by, step.to)?;
            destination.health.follow(step);
            destination.held_lines.values_mut().for_each(|until| step.correct(until));
        }
        for source in self.tally.sources.values_mut() {
            let times = [&mut source.last_event_at, &mut source.heard_at, &mut source.silent_since];
            times.into_iter().flatten().for_each(|time| step.correct(time));
            source.refused.follow(step);
        }
        self.tally.alerts.follow(step);
        self.tally.oldest_refusal_at = self.tally.oldest_refusal_at.map(|at| at.min(step.to));
        self.tally.must_save();
        self.changes.invalidate();
        self.load_lanes()
    }
}
