//! The circuit breaker: whether a destination is down, and when to probe it while its queue is held.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{DeliveryId, Timestamp};

use crate::base::SetBack;

/// When this many different deliveries fail in a row, their destination is down and the breaker opens.
pub const FAILURE_THRESHOLD: u32 = 5;
/// A quiet or ordered destination may never get that many. It counts as down once it has only failed for this long,
/// but the breaker stays closed, because the fault may lie with those few deliveries.
const LONGEST_FAILING: Duration = Duration::from_secs(120);
const FIRST_PROBE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(60);

/// What a try's result says about its destination.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Evidence {
    Working,
    Failing,
    /// The destination objects to this payload, which says nothing about the next.
    BadPayload,
    /// It answered 410, and its policy is to pause on that.
    Gone,
}

impl Evidence {
    /// `status` is `None` if no answer came.
    pub fn of(status: Option<u16>, pauses_on_gone: bool) -> Self {
        match status {
            Some(200..300) => Self::Working,
            Some(400 | 409 | 413 | 415 | 422) => Self::BadPayload,
            Some(410) if pauses_on_gone => Self::Gone,
            _ => Self::Failing,
        }
    }
}

/// A try that failed in a way that counts against its destination.
pub struct Failure {
    pub delivery: DeliveryId,
    /// Whether the try began while the breaker was open.
    pub was_probe: bool,
    pub retry_after: Option<Duration>,
}

/// It is kept for every destination that has failed. It holds the queue only where the policy has `breaker` on.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breaker {
    failures_in_a_row: u32,
    /// The latest deliveries among those failures. A few payloads that always fail must count only once each.
    failed: Vec<DeliveryId>,
    failing_since: Option<Timestamp>,
    down_since: Option<Timestamp>,
    /// When the pause before the next probe began, and its length.
    probe_pause: (Timestamp, Duration),
    failed_probes: u32,
    /// Whether it answered 410. This holds the queue until hub 0 has turned it into a pause for all hubs.
    is_gone: bool,
}

impl Breaker {
    pub fn failures_in_a_row(&self) -> u32 {
        self.failures_in_a_row
    }

    pub fn down_since(&self) -> Option<Timestamp> {
        self.down_since
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone
    }

    /// When the next probe may start, if the breaker is open.
    pub(super) fn probe_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (since, pause) = self.probe_pause;
        self.is_open().then(|| since.pause_ends(pause, now))
    }

    fn is_open(&self) -> bool {
        self.failures_in_a_row >= FAILURE_THRESHOLD
    }

    pub(super) fn succeed(&mut self) {
        *self = Self { is_gone: self.is_gone, ..Self::default() };
    }

    pub(super) fn fail(&mut self, Failure { delivery, was_probe, retry_after }: Failure, now: Timestamp) {
        let was_open = self.is_open();
        if !self.failed.contains(&delivery) {
            self.failed.insert(0, delivery);
            self.failed.truncate(FAILURE_THRESHOLD as usize);
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        }
        let failing_since = *self.failing_since.get_or_insert(now);
        if self.is_open() || now.since(failing_since) >= LONGEST_FAILING {
            self.down_since.get_or_insert(failing_since);
        }
        // Tries that were in flight when the breaker opened do not lengthen its pause.
        if was_probe || self.is_open() && !was_open {
            self.failed_probes = self.failed_probes.saturating_add(was_probe.into());
            let pause = (FIRST_PROBE_PAUSE * (1 << self.failed_probes.min(8))).min(LONGEST_PROBE_PAUSE);
            self.probe_pause = (now, pause.max(retry_after.unwrap_or_default()));
        }
        debug_assert!(!self.is_open() || self.down_since.is_some(), "an open breaker's destination is down");
    }

    /// False if it was gone already.
    pub(super) fn mark_gone(&mut self) -> bool {
        !std::mem::replace(&mut self.is_gone, true)
    }

    /// For when a pause in the switches holds the queue.
    pub(super) fn hand_over_to_pause(&mut self) {
        self.is_gone = false;
    }

    pub(super) fn probe_at_once(&mut self) {
        (self.probe_pause, self.failed_probes, self.is_gone) = (Default::default(), 0, false);
    }

    pub(super) fn is_timing_failures(&self) -> bool {
        self.failing_since.is_some()
    }

    /// For when nothing waits any more, so that a failure next week is not timed from today.
    pub(super) fn stop_timing_failures(&mut self) {
        self.failing_since = None;
    }

    pub(super) fn follow(&mut self, step: SetBack) {
        let times =
            self.failing_since.iter_mut().chain(&mut self.down_since).chain([&mut self.probe_pause.0]);
        times.for_each(|time| step.correct(time));
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::{EventId, Serial};

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_seconds(seconds)
    }

    fn failure(number: u32, was_probe: bool) -> Failure {
        Failure { delivery: DeliveryId { event: EventId(Serial::MIN), number }, was_probe, retry_after: None }
    }

    fn open() -> Breaker {
        let mut breaker = Breaker::default();
        for number in 0..FAILURE_THRESHOLD {
            assert_eq!(breaker.probe_at(at(10)), None);
            breaker.fail(failure(number, false), at(10));
        }
        breaker
    }

    #[test]
    fn each_failed_probe_doubles_the_pause_and_a_success_closes_it() {
        let (mut breaker, mut now, mut pauses) = (open(), at(10), Vec::new());
        breaker.fail(failure(9, false), now);
        for _ in 0..8 {
            let probe_at = breaker.probe_at(now).unwrap();
            pauses.push(probe_at.since(now).as_secs());
            now = probe_at;
            breaker.fail(failure(1, true), now);
        }
        assert_eq!((pauses, breaker.down_since()), (vec![1, 2, 4, 8, 16, 32, 60, 60], Some(at(10))));
        breaker.succeed();
        assert!(breaker == Breaker::default());
    }

    #[test]
    fn one_payload_that_keeps_failing_never_opens_it() {
        let mut breaker = Breaker::default();
        (0..120).for_each(|second| breaker.fail(failure(1, false), at(second)));
        assert_eq!(breaker.down_since(), None);
        breaker.fail(failure(1, false), at(120));
        assert_eq!((breaker.down_since(), breaker.probe_at(at(120))), (Some(at(0)), None));
    }

    #[test]
    fn a_probe_waits_for_retry_after_unless_a_person_asks() {
        let mut breaker = open();
        breaker.fail(Failure { retry_after: Some(Duration::from_secs(600)), ..failure(1, true) }, at(11));
        assert_eq!(breaker.probe_at(at(11)), Some(at(611)));
        breaker.probe_at_once();
        assert!(breaker.probe_at(at(11)).unwrap() <= at(11));
    }
}
