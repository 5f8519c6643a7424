//! Whether a destination is down, and the circuit breaker that can hold its queue meanwhile.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    DeliveryId, Timestamp,
    model::{Outcome, Try},
};

use super::{Hub, alerts::Topic, clock::SetBack, finish::describe};
use crate::{setup::Destination, store::DeliveryRow};

/// When this many deliveries fail in a row, their destination is down and the breaker opens.
pub const FAILURE_THRESHOLD: u32 = 5;
/// A quiet or ordered destination may never get that many. It is down once it has only failed for this long,
/// but its queue is not held, because the fault may lie with those few deliveries.
const LONGEST_FAILING: Duration = Duration::from_secs(120);
const FIRST_PROBE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(60);

/// What a try tells of its destination.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Well,
    Unwell,
    /// It objects to this payload, which says nothing about the next.
    AboutThePayload,
    /// It answered 410, and its policy is to pause on that.
    Gone,
}

impl Sign {
    pub fn of(ended: &Try, destination: Option<&Destination>) -> Self {
        match ended.status {
            _ if ended.outcome == Outcome::Delivered => Self::Well,
            Some(400 | 409 | 413 | 415 | 422) => Self::AboutThePayload,
            Some(410) if destination.is_some_and(|destination| destination.policy.pause_on_gone) => {
                Self::Gone
            }
            _ => Self::Unwell,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub failures_in_a_row: u32,
    /// The latest of them, because a few payloads that always fail must not make their destination look down.
    failed: Vec<DeliveryId>,
    failing_since: Option<Timestamp>,
    pub down_since: Option<Timestamp>,
    /// When the pause before the next probe began, and its length.
    probe_pause: (Timestamp, Duration),
    failed_probes: u32,
    /// Whether it answered 410, and no pause in the settings says so yet.
    pub is_gone: bool,
    was_announced_down: bool,
}

impl Health {
    pub fn probe_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (since, pause) = self.probe_pause;
        self.is_breaker_open().then(|| since.pause_ends(pause, now))
    }

    fn is_breaker_open(&self) -> bool {
        self.failures_in_a_row >= FAILURE_THRESHOLD
    }

    /// For when nothing waits any more, so that a failure next week does not count from today. True if that is news.
    pub fn stop_timing_failures(&mut self) -> bool {
        self.failing_since.take().is_some()
    }

    pub fn follow(&mut self, step: SetBack) {
        let times =
            self.failing_since.iter_mut().chain(&mut self.down_since).chain([&mut self.probe_pause.0]);
        times.for_each(|time| step.correct(time));
    }

    pub fn probe_at_once(&mut self) {
        (self.probe_pause, self.failed_probes, self.is_gone) = (Default::default(), 0, false);
    }

    fn fail(&mut self, delivery: DeliveryId, was_probe: bool, retry_after: Option<Duration>, now: Timestamp) {
        let was_open = self.is_breaker_open();
        if !self.failed.contains(&delivery) {
            self.failed.insert(0, delivery);
            self.failed.truncate(FAILURE_THRESHOLD as usize);
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        }
        let failing_since = *self.failing_since.get_or_insert(now);
        if self.is_breaker_open() || now.since(failing_since) >= LONGEST_FAILING {
            self.down_since.get_or_insert(failing_since);
        }
        if was_probe {
            self.failed_probes += 1;
        } else if was_open || !self.is_breaker_open() {
            return;
        }
        let pause = (FIRST_PROBE_PAUSE * (1 << self.failed_probes.min(8))).min(LONGEST_PROBE_PAUSE);
        self.probe_pause = (now, pause.max(retry_after.unwrap_or_default()));
    }
}

impl Hub {
    pub(super) fn observe(
        &mut self,
        delivery: &DeliveryRow,
        ended: &Try,
        sign: Sign,
        retry_after: Option<Duration>,
        was_probe: bool,
    ) {
        let name = &delivery.destination;
        let may_alert = sign == Sign::Unwell && self.may_alert_about(delivery);
        let health = &mut self.tally.destination(name).health;
        let before = health.clone();
        let mut alert = None;
        match sign {
            Sign::Well => {
                *health = Health { is_gone: health.is_gone, ..Health::default() };
                alert = before.was_announced_down.then_some(Topic::Recovered);
            }
            Sign::Unwell => {
                health.fail(delivery.id, was_probe, retry_after, self.now);
                if health.down_since.is_some() && !health.was_announced_down && may_alert {
                    health.was_announced_down = true;
                    alert = Some(Topic::Down);
                }
            }
            Sign::Gone if !health.is_gone => {
                (health.is_gone, health.was_announced_down) = (true, true);
                alert = Some(Topic::Gone);
            }
            Sign::Gone | Sign::AboutThePayload => {}
        }
        if *health != before {
            self.tally.must_save();
        }
        if let Some(topic) = alert {
            self.raise(topic, name, 1, &describe(ended));
        }
    }
}
