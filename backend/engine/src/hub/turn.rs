//! The group commit: what arrived during one commit goes into the next.

use std::{slice, time::Duration};

use switchboard_shared::Timestamp;

use super::Hub;
use crate::{
    Arrival, Response,
    error::{Error, Result},
    front::Hint,
    outbound::{Dispatch, Report},
};

/// How long to leave storage alone after it failed, so that a full disk does not spin the loop.
const REST: Duration = Duration::from_secs(1);

/// When a chore is next due, and one step of it.
type Chore = (fn(&Hub) -> Option<Timestamp>, fn(&mut Hub) -> Result<()>);

const CHORES: [Chore; 5] = [
    (Hub::next_sweep, Hub::sweep),
    (Hub::next_refusal_expiry, Hub::expire_refusals),
    (Hub::next_silence, Hub::notice_silence),
    (Hub::next_alert, Hub::send_alerts),
    (Hub::next_job_step, Hub::step_a_job),
];

#[derive(Default)]
pub struct Group {
    pub arrivals: Vec<Arrival>,
    pub reports: Vec<Report>,
    /// Whether tries may start. On the edge that is only while the alarm handler runs.
    pub may_send: bool,
}

impl Group {
    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.reports.is_empty()
    }
}

/// What a committed group gives the host to do.
#[derive(Default)]
pub struct Turn {
    /// One for each arrival, in order.
    pub answers: Vec<Answer>,
    pub dispatches: Vec<Dispatch>,
    /// Something for the host's log.
    pub fault: Option<Error>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub response: Response,
    /// For whoever stands in front of this hub.
    pub hint: Option<Hint>,
}

impl<T: Into<Response>> From<T> for Answer {
    fn from(response: T) -> Self {
        Self { response: response.into(), hint: None }
    }
}

#[derive(Default)]
pub(super) struct Resting {
    sending_until: Timestamp,
    chores_until: Timestamp,
}

impl Hub {
    pub fn turn(&mut self, now: Timestamp, group: Group) -> Turn {
        self.set_now(now);
        // A rest that ends further off than its length is left over from before the clock went back.
        for until in [&mut self.resting.sending_until, &mut self.resting.chores_until] {
            *until = (*until).min(now + REST);
        }
        let Group { arrivals, reports, may_send } = group;
        let sending = may_send && self.resting.sending_until <= now;
        let mut turn = Turn::default();
        if self.commit(&mut turn, &arrivals, &reports, sending).is_err() {
            self.commit_singly(&mut turn, &arrivals, &reports, sending);
        }
        if !arrivals.is_empty() {
            self.last_arrival_at = now;
        }
        turn
    }

    fn commit(
        &mut self,
        turn: &mut Turn,
        arrivals: &[Arrival],
        reports: &[Report],
        sending: bool,
    ) -> Result<()> {
        let answers = self.write(|hub| {
            reports.iter().try_for_each(|report| hub.finish_try(report))?;
            if sending {
                hub.answer_internal_tries()?;
                hub.claim_due()?;
            }
            let answers =
                arrivals.iter().map(|arrival| hub.admit(arrival, sending)).collect::<Result<Vec<_>>>()?;
            hub.watch_storage()?;
            Ok(answers)
        })?;
        turn.answers.extend(answers);
        turn.dispatches.append(&mut self.flights.take_unsent());
        Ok(())
    }

    /// One bad member must not fail its group.
    fn commit_singly(&mut self, turn: &mut Turn, arrivals: &[Arrival], reports: &[Report], sending: bool) {
        for report in reports {
            if let Err(fault) = self.commit(turn, &[], slice::from_ref(report), false) {
                // Its claim runs out, and the try is made again.
                self.lose_try(report.ticket);
                turn.fault = Some(fault);
            }
        }
        for arrival in arrivals {
            if let Err(fault) = self.commit(turn, slice::from_ref(arrival), &[], false) {
                turn.answers.push(fault.clone().into());
                turn.fault = Some(fault);
                self.unmeasured_bytes = u64::MAX;
            }
        }
        if sending && let Err(fault) = self.commit(turn, &[], &[], true) {
            self.resting.sending_until = self.now + REST;
            turn.fault = Some(fault);
        }
    }

    /// Does a step of retention, alerts and jobs, where one is due. Call it after each turn that may send,
    /// once the turn's answers are on their way. The error is for the host's log.
    pub fn do_chores(&mut self, now: Timestamp) -> Result<()> {
        self.set_now(now);
        let mut result = Ok(());
        if self.resting.chores_until <= now {
            // Each in its own transaction, so that one that keeps failing holds up nothing else.
            for (next, step) in CHORES {
                if next(self).is_some_and(|at| at <= now) {
                    result = self.write(step).and(result);
                }
            }
        }
        result.inspect_err(|_| self.resting.chores_until = now + REST)
    }

    fn next_chore(&self) -> Option<Timestamp> {
        CHORES.iter().filter_map(|(next, _)| next(self)).min()
    }

    /// While webhooks are coming in, searches and jobs take smaller steps, so that none waits long behind one.
    pub(crate) fn is_taking_webhooks(&self) -> bool {
        self.now < self.last_arrival_at.pause_ends(Duration::from_millis(250), self.now)
    }

    /// When the hub next needs a turn that may send. It can be in the past.
    ///
    /// Tries in flight are not counted: their reports bring turns of their own.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let Resting { sending_until, chores_until } = self.resting;
        if self.is_stale {
            return Some(self.now + REST);
        }
        if self.tally.clock.set_back().is_some() {
            return Some(sending_until.clamp(self.now, self.now + REST));
        }
        let sending = [self.next_claim(), self.flights.next_internal()].into_iter().flatten().min();
        let chore = self.next_chore().map(|at| at.max(chores_until));
        [sending.map(|at| at.max(sending_until)), chore, self.next_mail()].into_iter().flatten().min()
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.flights.bytes
    }

    /// Whether any try has begun and not ended.
    pub fn has_tries_in_flight(&self) -> bool {
        !self.flights.is_empty()
    }
}
