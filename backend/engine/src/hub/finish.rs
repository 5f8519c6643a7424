//! Recording how a try ended, and deciding what comes next.

use std::time::Duration;

use rand::RngExt;
use switchboard_shared::{
    config::Retry,
    limits,
    model::{DeliveryStatus, Outcome, Try},
};

use super::{Hub, claim::INTERRUPTIONS_BEFORE_RUNNING_ALONE, health::Sign, retry_after};
use crate::{
    error::Result,
    expr::Secrets,
    outbound::{Ending, Report, Ticket},
    setup::{Destination, Way},
    store::DeliveryRow,
};

/// Before a try that its host could not start in time is claimed again.
const RESTART_PAUSE: Duration = Duration::from_millis(250);
const INTERRUPTIONS_BEFORE_FAILING: u32 = 8;
const SHARED_TIME_PER_TIME_ALONE: u32 = 9;

impl Hub {
    pub(super) fn finish_try(&mut self, report: &Report) -> Result<()> {
        let Report { ticket, took, ending } = report;
        if matches!(ending, Ending::Lost) {
            self.lose_try(*ticket);
            return Ok(());
        }
        let mut flight = self.flights.end(*ticket);
        let stored = match flight.as_mut().and_then(|flight| flight.row.take()) {
            Some(row) => Some(row),
            None => self.store.delivery(ticket.delivery)?,
        };
        let Some(mut delivery) = stored.filter(|delivery| delivery.tries == ticket.number) else {
            return Ok(());
        };
        let Some(started_at) = delivery.started.take() else { return Ok(()) };
        if let Some(lane) = self.lanes.get_mut(&delivery.destination) {
            lane.experience.learn(ending, *took, self.now);
        }
        self.stop_holding_line(&delivery)?;
        let rules = self.rules.clone();
        let destination = rules.destinations.get(&delivery.destination);
        let secrets = &rules.settings.config.secrets;
        let (outcome, status, answer, retry_after) = match ending {
            Ending::Answered { status, retry_after, body } => {
                let outcome =
                    if (200..300).contains(status) { Outcome::Delivered } else { Outcome::Rejected };
                (outcome, Some(*status), readable(body, destination, secrets), retry_after.as_deref())
            }
            Ending::Failed { cause, detail } => {
                (*cause, None, readable(detail.as_bytes(), destination, secrets), None)
            }
            Ending::NotStarted | Ending::Lost => {
                delivery.tries -= 1;
                delivery.due = delivery.due.map(|_| self.now + RESTART_PAUSE);
                self.keep_time(&delivery, self.now + RESTART_PAUSE);
                return self.save(&delivery);
            }
        };
        let took_ms = took.as_millis() as u32;
        let mut ended = Try {
            number: ticket.number,
            started_at,
            took_ms,
            outcome,
            status,
            answer,
            counted: true,
            next_at: None,
        };
        let was_held = destination
            .is_some_and(|destination| self.probe_at(&delivery.destination, destination).is_some());
        let retry_after = retry_after
            .filter(|_| destination.is_some_and(|destination| destination.policy.retry_after))
            .and_then(|header| retry_after::parse(header, self.now));
        let sign = Sign::of(&ended, destination);
        self.observe(&delivery, &ended, sign, retry_after, flight.is_some_and(|flight| flight.is_probe));
        self.count_try(&delivery, &ended);
        if std::mem::take(&mut delivery.interruptions) >= INTERRUPTIONS_BEFORE_RUNNING_ALONE {
            self.flights.next_alone_at = self.now + *took * SHARED_TIME_PER_TIME_ALONE;
        }

        let next = if outcome == Outcome::Delivered {
            DeliveryStatus::Delivered
        } else if delivery.status != DeliveryStatus::Waiting {
            // It was cancelled in flight.
            delivery.status
        } else {
            // What tells of the destination and not of this delivery uses none of its tries while the queue is held.
            ended.counted = !(sign == Sign::Gone || was_held && sign == Sign::Unwell);
            self.schedule_retry(&mut delivery, &mut ended, destination, retry_after)
        };
        delivery.due = ended.next_at;
        self.store.push_try(&mut delivery, ended)?;
        self.change_status(&mut delivery, next)?;
        self.settle_lane(&delivery)
    }

    fn schedule_retry(
        &mut self,
        delivery: &mut DeliveryRow,
        ended: &mut Try,
        destination: Option<&Destination>,
        retry_after: Option<Duration>,
    ) -> DeliveryStatus {
        if !ended.counted {
            // To the back of the queue, so that probes rotate.
            ended.next_at = Some(self.now);
            return DeliveryStatus::Waiting;
        }
        delivery.used += 1;
        let retry = destination.map(|destination| destination.policy.retry.clone()).unwrap_or_default();
        let Some(pause) = retry.pause_after(delivery.used) else {
            self.alert_failure(delivery, &describe(ended));
            return DeliveryStatus::Failed;
        };
        let asked = retry_after.unwrap_or_default();
        let next_at = self.now
            + pause.mul_f64(1.0 + self.random.random_range(-Retry::JITTER..=Retry::JITTER)).max(asked);
        ended.next_at = Some(next_at);
        self.keep_time(delivery, next_at);
        DeliveryStatus::Waiting
    }

    fn count_try(&mut self, delivery: &DeliveryRow, ended: &Try) {
        self.activity.record_try(&delivery.destination, ended);
        self.tally.touch(delivery.id.event);
        self.tally.destination(&delivery.destination).tries += 1;
        if ended.outcome != Outcome::Delivered {
            self.tally.destination(&delivery.destination).failed_tries += 1;
            self.tally.must_save();
        }
    }

    /// A lane's next time may be the end of a claim that is now settled. Waking for it would cost an alarm.
    fn settle_lane(&mut self, delivery: &DeliveryRow) -> Result<()> {
        if self.flights.load(&delivery.destination).tries == 0
            && let Some(lane) = self.lanes.get_mut(&delivery.destination)
            && lane.next_due.is_some_and(|due| due > self.now)
        {
            lane.next_due = self.store.next_due(&delivery.destination)?;
        }
        Ok(())
    }

    /// Gives up waiting for a try's end. It may be in flight still, so its claim has to run out first.
    pub(super) fn lose_try(&mut self, ticket: Ticket) {
        if let Some(flight) = self.flights.end(ticket) {
            self.expect_due(&flight.destination, flight.deadline);
        }
    }

    /// For a delivery whose claim ran out with no end recorded.
    pub(super) fn record_interruption(&mut self, delivery: &mut DeliveryRow) -> Result<()> {
        delivery.interruptions += 1;
        let gives_up = delivery.interruptions >= INTERRUPTIONS_BEFORE_FAILING;
        let backoff =
            Duration::from_secs((1 << delivery.interruptions.min(INTERRUPTIONS_BEFORE_FAILING)) - 2);
        let ended = Try { next_at: (!gives_up).then_some(self.now + backoff), ..interrupted(delivery) };
        (delivery.started, delivery.due) = (None, ended.next_at);
        self.count_try(delivery, &ended);
        self.store.push_try(delivery, ended)?;
        if !gives_up {
            return self.save(delivery);
        }
        let note = format!(
            "Its last {INTERRUPTIONS_BEFORE_FAILING} tries were all interrupted, so it may be what stops the server."
        );
        self.give_up(delivery, note)
    }

    /// Fails a delivery for a cause that no try explains.
    pub(super) fn give_up(&mut self, delivery: &mut DeliveryRow, note: String) -> Result<()> {
        self.alert_failure(delivery, &note);
        delivery.note = Some(note);
        self.change_status(delivery, DeliveryStatus::Failed)
    }
}

/// The try that `delivery` has begun, as it is shown once nobody waits for its end.
pub(crate) fn interrupted(delivery: &DeliveryRow) -> Try {
    Try {
        number: delivery.tries,
        started_at: delivery.started.unwrap_or_default(),
        took_ms: 0,
        outcome: Outcome::Interrupted,
        status: None,
        answer: "the server stopped before this try ended".into(),
        counted: false,
        next_at: delivery.due,
    }
}

/// For an alert: the status, or the cause with what the host said of it.
pub(super) fn describe(ended: &Try) -> String {
    ended.status.map_or_else(|| format!("{} ({})", ended.outcome, ended.answer), |status| status.to_string())
}

fn readable(answer: &[u8], destination: Option<&Destination>, secrets: &Secrets) -> String {
    let mut text = String::from_utf8_lossy(answer).into_owned();
    if let Some(Destination { way: Way::Address(address), .. }) = destination {
        text = address.redact(text, secrets);
    }
    text.truncate(text.floor_char_boundary(limits::ANSWER_BYTES));
    text
}
