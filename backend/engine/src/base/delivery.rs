//! A delivery, its states, and the transitions between them. Nothing here touches storage.

use std::time::Duration;

use switchboard_shared::{
    DeliveryId, IdempotencyKey, Name, Timestamp,
    model::{DeliveryStatus, Mark, Outcome, Try},
};

/// A delivery fails when this many of its tries in a row were interrupted: it may be what crashes the server.
const INTERRUPTIONS_BEFORE_FAILING: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// Waits for its next try, which may start at `due`.
    Scheduled {
        due: Timestamp,
    },
    /// Waits until an earlier delivery with the same ordering key has finished.
    Blocked,
    /// A try began at `started`. If no result is recorded by `until`, the try counts as interrupted.
    Leased {
        started: Timestamp,
        until: Timestamp,
    },
    /// Waits for a person to resend or cancel it.
    Failed,
    Delivered,
    /// `try_started` is set until the try that was in flight at the cancellation has a result.
    Cancelled {
        try_started: Option<Timestamp>,
    },
}

impl State {
    /// What users see.
    pub fn status(self) -> DeliveryStatus {
        match self {
            Self::Scheduled { .. } | Self::Blocked | Self::Leased { .. } => DeliveryStatus::Waiting,
            Self::Failed => DeliveryStatus::Failed,
            Self::Delivered => DeliveryStatus::Delivered,
            Self::Cancelled { .. } => DeliveryStatus::Cancelled,
        }
    }

    /// When the queue next has to look at the delivery: to start a try, or to find its lease expired.
    pub fn due(self) -> Option<Timestamp> {
        match self {
            Self::Scheduled { due } | Self::Leased { until: due, .. } => Some(due),
            Self::Blocked | Self::Failed | Self::Delivered | Self::Cancelled { .. } => None,
        }
    }

    /// The start of the try that has no result yet.
    pub fn try_started(self) -> Option<Timestamp> {
        match self {
            Self::Leased { started, .. } => Some(started),
            Self::Cancelled { try_started } => try_started,
            Self::Scheduled { .. } | Self::Blocked | Self::Failed | Self::Delivered => None,
        }
    }
}

/// What follows a try that has a result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AfterTry {
    Delivered,
    /// With `is_counted`, the try has used up a step of the retry schedule.
    Retry {
        at: Timestamp,
        is_counted: bool,
    },
    /// The try was the schedule's last.
    OutOfTries,
}

/// The part of a delivery that only its transitions change.
#[derive(Debug, Clone, PartialEq)]
pub struct Progress {
    pub state: State,
    /// How many tries have begun.
    pub tries: u32,
    /// How many steps of the retry schedule are used up.
    pub counted_tries: u32,
    /// How many tries in a row were interrupted.
    pub interruptions: u32,
    /// How often a person has restarted it.
    pub resends: u32,
    /// Whether it has no body to send, because a filter, template or key failed. A resend routes it again.
    pub is_misrouted: bool,
    /// Why it failed or was cancelled, where no try explains that.
    pub note: Option<String>,
}

impl Progress {
    /// Of a delivery that nothing has happened to yet.
    pub fn untried(state: State) -> Self {
        Self {
            state,
            tries: 0,
            counted_tries: 0,
            interruptions: 0,
            resends: 0,
            is_misrouted: false,
            note: None,
        }
    }
}

/// One event on its way to one destination.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub id: DeliveryId,
    pub destination: Name,
    pub idempotency_key: IdempotencyKey,
    /// Its event's source and ordering key. At an ordered destination, deliveries that share it go one at a time.
    pub ordering_key: Option<String>,
    pub is_replay: bool,
    /// Whether a template made a body for it, which is sent in place of the event's.
    pub is_templated: bool,
    /// Whether part of its stored row could not be read. It is never sent like that.
    pub is_damaged: bool,
    pub marks: Marks,
    pub last_try: Option<Try>,
    pub overflow: Overflow,
    progress: Progress,
}

/// The store's note of which of a delivery's texts it keeps outside the delivery's row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Overflow {
    /// How much of the row a templated body takes.
    pub inline_body_bytes: usize,
    /// The row in `texts` that holds the latest try's answer.
    pub answer: Option<i64>,
}

impl Delivery {
    pub fn new(
        id: DeliveryId,
        destination: Name,
        idempotency_key: IdempotencyKey,
        progress: Progress,
    ) -> Self {
        Self {
            id,
            destination,
            idempotency_key,
            ordering_key: None,
            is_replay: false,
            is_templated: false,
            is_damaged: false,
            marks: Marks::default(),
            last_try: None,
            overflow: Overflow::default(),
            progress,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn state(&self) -> State {
        self.progress.state
    }

    pub fn status(&self) -> DeliveryStatus {
        self.state().status()
    }

    /// Scheduled or Blocked to Scheduled.
    pub fn schedule(&mut self, due: Timestamp) {
        debug_assert!(matches!(self.state(), State::Scheduled { .. } | State::Blocked), "{self:?}");
        self.progress.state = State::Scheduled { due };
    }

    /// Scheduled or Blocked to Blocked.
    pub fn block(&mut self) {
        debug_assert!(matches!(self.state(), State::Scheduled { .. } | State::Blocked), "{self:?}");
        self.progress.state = State::Blocked;
    }

    /// Scheduled to Leased: a try begins.
    pub fn lease(&mut self, now: Timestamp, until: Timestamp) {
        debug_assert!(matches!(self.state(), State::Scheduled { due } if due <= now), "{self:?}");
        self.progress.state = State::Leased { started: now, until };
        self.progress.tries = self.progress.tries.saturating_add(1);
    }

    /// Leased to Leased, for a try that is known to be in flight still.
    pub fn extend_lease(&mut self, until: Timestamp) {
        debug_assert!(matches!(self.state(), State::Leased { .. }), "{self:?}");
        if let State::Leased { started, .. } = self.state() {
            self.progress.state = State::Leased { started, until };
        }
    }

    /// Leased to Scheduled, for a try that was certainly not sent. That try leaves no trace.
    pub fn return_lease(&mut self, due: Timestamp) {
        debug_assert!(self.state().try_started().is_some(), "{self:?}");
        self.progress.tries = self.progress.tries.saturating_sub(1);
        self.progress.state = match self.state() {
            State::Cancelled { .. } => State::Cancelled { try_started: None },
            _ => State::Scheduled { due },
        };
    }

    /// Leased to Delivered, Scheduled or Failed. A cancelled delivery stays cancelled, unless its try succeeded.
    pub fn end_try(&mut self, after: AfterTry) {
        debug_assert!(self.state().try_started().is_some(), "{self:?}");
        let (state, is_counted) = match (self.state(), after) {
            (_, AfterTry::Delivered) => (State::Delivered, false),
            (State::Cancelled { .. }, _) => (State::Cancelled { try_started: None }, false),
            (_, AfterTry::Retry { at, is_counted }) => (State::Scheduled { due: at }, is_counted),
            (_, AfterTry::OutOfTries) => (State::Failed, true),
        };
        let progress = &mut self.progress;
        (progress.state, progress.interruptions) = (state, 0);
        progress.counted_tries = progress.counted_tries.saturating_add(is_counted.into());
    }

    /// Leased to Scheduled, for a lease that expired with no result. The pause doubles each time, and in the end the
    /// delivery fails. Gives the record of the interrupted try.
    pub fn interrupt(&mut self, now: Timestamp) -> Option<Try> {
        debug_assert!(matches!(self.state(), State::Leased { .. }), "{self:?}");
        let interrupted = self.unended_try()?;
        let interruptions = self.progress.interruptions.saturating_add(1);
        self.progress.interruptions = interruptions;
        if interruptions < INTERRUPTIONS_BEFORE_FAILING {
            self.progress.state =
                State::Scheduled { due: now + Duration::from_secs((1 << interruptions) - 2) };
        } else {
            self.fail(format!(
                "Its last {INTERRUPTIONS_BEFORE_FAILING} tries were all interrupted, so it may be what stops the server."
            ));
        }
        Some(Try { next_at: self.state().due(), ..interrupted })
    }

    /// Any unfinished state to Failed, for a cause that no try explains.
    pub fn fail(&mut self, note: String) {
        debug_assert!(!self.status().is_finished(), "{self:?}");
        (self.progress.state, self.progress.note) = (State::Failed, Some(note));
    }

    /// Like [`Delivery::fail`], for a delivery that has to be routed again before it can be sent.
    pub fn fail_as_misrouted(&mut self, note: String) {
        self.progress.is_misrouted = true;
        self.fail(note);
    }

    /// Any unfinished state to Cancelled. A try in flight is not stopped.
    pub fn cancel(&mut self, note: &str) {
        debug_assert!(!self.status().is_finished(), "{self:?}");
        self.progress.state = State::Cancelled { try_started: self.state().try_started() };
        self.progress.note = Some(note.to_owned());
    }

    /// Failed, Delivered or Cancelled to Scheduled, with a fresh retry schedule. If a cancelled try may still be in
    /// flight, the delivery is Leased again until `lease_ends`, so that two tries never overlap.
    pub fn restart(&mut self, now: Timestamp, lease_ends: Timestamp) {
        debug_assert!(self.status() != DeliveryStatus::Waiting, "{self:?}");
        let state = match self.state().try_started() {
            Some(started) => State::Leased { started, until: lease_ends },
            None => State::Scheduled { due: now },
        };
        let (tries, resends) = (self.progress.tries, self.progress.resends.saturating_add(1));
        self.progress = Progress { tries, resends, ..Progress::untried(state) };
    }

    /// The try that has no result, as it is shown once nobody waits for one.
    pub fn unended_try(&self) -> Option<Try> {
        Some(Try {
            number: self.progress.tries,
            started_at: self.state().try_started()?,
            took_ms: 0,
            outcome: Outcome::Interrupted,
            status: None,
            answer: "the server stopped before this try ended".into(),
            counted: false,
            next_at: self.state().due(),
        })
    }
}

/// How a delivery's latest tries ended, a letter each, so that a list of deliveries needs no other table.
#[derive(Debug, Clone, Default)]
pub struct Marks(pub String);

impl Marks {
    /// One fewer than the API shows, which adds the try in flight.
    const KEPT: usize = 23;

    pub fn push(&mut self, ended: &Try) {
        if self.0.len() >= Self::KEPT {
            self.0.remove(0);
        }
        self.0.push(match (ended.outcome, ended.counted) {
            (Outcome::Delivered, _) => 'd',
            (_, true) => 'f',
            (_, false) => 'u',
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = Mark> {
        self.0.bytes().map(|letter| match letter {
            b'd' => Mark::Delivered,
            b'f' => Mark::Failed,
            _ => Mark::Uncounted,
        })
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::{EventId, Serial};

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_seconds(seconds)
    }

    fn leased() -> Delivery {
        let id = DeliveryId { event: EventId(Serial::MIN), number: 1 };
        let progress = Progress::untried(State::Scheduled { due: at(0) });
        let mut delivery = Delivery::new(id, "erp".parse().unwrap(), IdempotencyKey(1), progress);
        delivery.lease(at(1), at(5));
        delivery
    }

    #[test]
    fn only_a_counted_failure_uses_up_the_schedule() {
        for (after, state, counted_tries) in [
            (AfterTry::Delivered, State::Delivered, 0),
            (AfterTry::Retry { at: at(9), is_counted: true }, State::Scheduled { due: at(9) }, 1),
            (AfterTry::Retry { at: at(9), is_counted: false }, State::Scheduled { due: at(9) }, 0),
            (AfterTry::OutOfTries, State::Failed, 1),
        ] {
            let mut delivery = leased();
            delivery.end_try(after);
            assert_eq!(
                *delivery.progress(),
                Progress { tries: 1, counted_tries, ..Progress::untried(state) }
            );
        }
    }

    #[test]
    fn a_try_that_was_not_sent_leaves_no_trace() {
        let mut delivery = leased();
        delivery.return_lease(at(2));
        assert_eq!(*delivery.progress(), Progress::untried(State::Scheduled { due: at(2) }));
    }

    #[test]
    fn a_delivery_cancelled_in_flight_stays_cancelled_unless_it_arrives() {
        let cancelled = State::Cancelled { try_started: None };
        for (after, state) in [
            (AfterTry::Delivered, State::Delivered),
            (AfterTry::Retry { at: at(9), is_counted: true }, cancelled),
            (AfterTry::OutOfTries, cancelled),
        ] {
            let mut delivery = leased();
            delivery.cancel("no");
            assert_eq!(delivery.state().try_started(), Some(at(1)));
            delivery.end_try(after);
            assert_eq!(delivery.state(), state);
        }
    }

    #[test]
    fn a_restart_waits_for_a_cancelled_try() {
        let mut delivery = leased();
        delivery.cancel("no");
        delivery.restart(at(2), at(5));
        assert_eq!(delivery.state(), State::Leased { started: at(1), until: at(5) });

        delivery.end_try(AfterTry::OutOfTries);
        delivery.restart(at(7), at(99));
        let fresh = Progress { tries: 1, resends: 2, ..Progress::untried(State::Scheduled { due: at(7) }) };
        assert_eq!(*delivery.progress(), fresh);
    }

    #[test]
    fn interruptions_back_off_and_then_fail() {
        let (mut delivery, mut now, mut pauses) = (leased(), at(5), Vec::new());
        while let Some(due) = delivery.interrupt(now).unwrap().next_at {
            pauses.push(due.since(now).as_secs());
            now = due;
            delivery.lease(now, now);
        }
        assert_eq!(pauses, [0, 2, 6, 14, 30, 62, 126]);
        assert_eq!((delivery.state(), delivery.progress().counted_tries), (State::Failed, 0));
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic = "Leased"]
    fn a_leased_delivery_cannot_be_leased_again() {
        leased().lease(at(2), at(6));
    }
}
