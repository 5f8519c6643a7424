//! Where one walk through the events, from the oldest, has got to.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{EventId, Timestamp};

use crate::base::earliest;

/// A walk that passed many unfinished events may have to pass them all again, so it waits this much longer for each.
const PAUSE_PER_UNFINISHED: Duration = Duration::from_millis(2);

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
pub struct Sweep {
    /// The first event that it still has to look at.
    from: Option<EventId>,
    /// When it last caught up, or the epoch during a walk. It then pauses, so that it works in batches.
    rested_at: Timestamp,
    /// Where the next walk begins. If it went back at once, it would never get through a backlog that is draining.
    again_from: Option<EventId>,
    /// How many unfinished events its latest walk passed.
    unfinished: u32,
    /// The event that its latest step stopped at, and when that was received.
    stopped_at: Option<(EventId, Timestamp)>,
}

impl Sweep {
    pub fn is_walking(&self) -> bool {
        self.from.is_some() && self.rested_at == Timestamp::EPOCH
    }

    /// The first event that it has to look at, with its time of receipt if that is known.
    pub fn earliest(&self) -> Option<(EventId, Option<Timestamp>)> {
        let id = earliest(self.from, self.again_from)?;
        Some((id, self.stopped_at.filter(|(stopped_at, _)| *stopped_at == id).map(|(_, at)| at)))
    }

    /// For an event that is new, or that may have just finished after the sweep passed it.
    pub fn revisit(&mut self, id: EventId) {
        if self.from.is_none_or(|from| id < from) {
            let place = if self.is_walking() { &mut self.again_from } else { &mut self.from };
            *place = earliest(*place, Some(id));
        }
    }

    /// For events that have to be `age` old: a tenth of that is soon enough to look again.
    pub fn pause_ends(&self, age: Duration, now: Timestamp) -> Timestamp {
        let pause = age / 10 + PAUSE_PER_UNFINISHED * self.unfinished;
        self.rested_at.pause_ends(pause.clamp(Duration::from_secs(1), Duration::from_secs(3600)), now)
    }

    pub fn end_pause(&mut self) {
        self.rested_at = Timestamp::EPOCH;
    }

    /// Gives the first event of the step.
    pub fn begin_step(&mut self) -> Option<EventId> {
        if !self.is_walking() {
            self.unfinished = 0;
        }
        self.from
    }

    pub fn pass_unfinished(&mut self) {
        self.unfinished = self.unfinished.saturating_add(1);
    }

    pub fn revisit_in_next_walk(&mut self, id: EventId) {
        self.again_from = earliest(self.again_from, Some(id));
    }

    /// `next` is the first event that the step did not look at, with its time of receipt.
    pub fn end_step(&mut self, next: Option<(EventId, Timestamp)>, caught_up_at: Option<Timestamp>) {
        (self.from, self.stopped_at, self.rested_at) = (next.map(|(id, _)| id), next, Timestamp::EPOCH);
        if let Some(now) = caught_up_at {
            (self.from, self.rested_at) = (earliest(self.from, self.again_from.take()), now);
        }
        debug_assert!(self.from.is_some() || self.again_from.is_none(), "a sweep would forget an event");
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::Serial;

    use super::*;

    fn event(number: i64) -> EventId {
        EventId(Serial::new(number))
    }

    #[test]
    fn an_event_that_finishes_behind_a_walk_is_left_for_the_next() {
        let (mut sweep, now) = (Sweep::default(), Timestamp::from_seconds(100));
        sweep.revisit(event(1));
        assert_eq!(sweep.begin_step(), Some(event(1)));
        sweep.end_step(Some((event(50), now)), None);

        sweep.revisit(event(7));
        assert_eq!(sweep.begin_step(), Some(event(50)));
        sweep.end_step(None, Some(now));
        assert_eq!(sweep.pause_ends(Duration::from_secs(600), now), now + Duration::from_secs(60));
        assert_eq!(sweep.begin_step(), Some(event(7)));
    }
}
