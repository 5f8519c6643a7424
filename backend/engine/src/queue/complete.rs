//! Recording how a try ended, and deciding on a retry.

use std::time::Duration;

use rand::RngExt;
use switchboard_shared::{
    config::Retry,
    limits,
    model::{DeliveryStatus, Outcome, Try},
};

use super::{
    Breaker, Queue,
    breaker::{Evidence, Failure},
    in_flight::Flight,
    is_own_event, note_failed_for_good,
    quarantine::is_suspect,
};
use crate::{
    base::{AfterTry, Delivery, Result, State},
    config::Target,
    transport::{Report, TryId, TryResult, retry_after},
    tx::{Context, Fact, Tx},
};

/// The pause before a try that its host could not start is leased again.
const NOT_STARTED_PAUSE: Duration = Duration::from_millis(250);

impl Queue {
    /// Records a try's result. A report that comes twice, or after its lease was given up, changes nothing.
    pub fn complete(&mut self, tx: &mut Tx, Report { try_id, took, result }: &Report) -> Result<()> {
        if matches!(result, TryResult::Lost) {
            let destination = self.abandon(*try_id);
            destination.into_iter().for_each(|destination| tx.record(Fact::TryLost { destination }));
            return Ok(());
        }
        let (was_probe, cached_row) =
            self.end_flight(*try_id).map_or((false, None), |flight| (flight.is_probe, flight.cached_row));
        let stored = cached_row
            .map_or_else(|| tx.store.delivery(try_id.delivery), |cached_row| Ok(Some(cached_row)))?;
        let Some(mut delivery) = stored.filter(|delivery| delivery.progress().tries == try_id.number) else {
            return Ok(());
        };
        let Some(started_at) = delivery.state().try_started() else { return Ok(()) };
        let (name, before) = (delivery.destination.clone(), delivery.status());
        self.latencies.entry(name.clone()).or_default().learn(result, *took, tx.now);
        self.release_held_key(tx, &delivery)?;

        let (outcome, status, answer, retry_after_header) = match result {
            TryResult::Answered { status, retry_after, body } => {
                let outcome =
                    if (200..300).contains(status) { Outcome::Delivered } else { Outcome::Rejected };
                (outcome, Some(*status), &body[..], retry_after.as_deref())
            }
            TryResult::Failed { cause, detail } => (*cause, None, detail.as_bytes(), None),
            TryResult::Lost => return Ok(()), // Handled at the top.
            TryResult::NotStarted => {
                delivery.return_lease(tx.now + NOT_STARTED_PAUSE);
                self.prioritise_if_scheduled(&delivery);
                return self.update(tx, &mut delivery, before);
            }
        };
        let (took_ms, answer) = (took.as_millis() as u32, storable_answer(tx, &delivery, answer));
        let mut ended = Try {
            number: try_id.number,
            started_at,
            took_ms,
            outcome,
            status,
            answer,
            counted: true,
            next_at: None,
        };

        let settings = tx.settings.clone();
        let policy = settings.destination(&name).map(|destination| &destination.policy);
        let retry_after = retry_after_header
            .filter(|_| policy.is_some_and(|policy| policy.retry_after))
            .and_then(|header| retry_after::parse(header, tx.now));
        let evidence = Evidence::of(status, policy.is_some_and(|policy| policy.pause_on_gone));
        // This is read before the breaker hears of this try, so that the try which opens it still counts.
        let was_breaker_open = self.probe_at(tx, &name).is_some();
        // A 410, or a failure while the breaker is open, does not count against this delivery's tries.
        let is_excused = evidence == Evidence::Gone || evidence == Evidence::Failing && was_breaker_open;
        if policy.is_some() {
            self.inform_breaker(
                tx,
                &delivery,
                &ended,
                evidence,
                Failure { delivery: delivery.id, was_probe, retry_after },
            )?;
        }
        if is_suspect(&delivery) {
            self.quarantine.note_suspects_try(*took, tx.now);
        }

        let after = match evidence {
            Evidence::Working => AfterTry::Delivered,
            // It goes to the back of the queue, so that the next probe is another delivery.
            _ if is_excused => AfterTry::Retry { at: tx.now, is_counted: false },
            _ => next_in_schedule(
                tx,
                &delivery,
                policy.map_or(&Retry::Quick, |policy| &policy.retry),
                retry_after,
            ),
        };
        delivery.end_try(after);
        // A delivery that was cancelled in flight has no schedule left to excuse a try from.
        let was_cancelled = before == DeliveryStatus::Cancelled;
        ended.counted = !is_excused || was_cancelled;
        ended.next_at = delivery.state().due();
        if delivery.state() == State::Failed {
            note_failed_for_good(tx, &delivery, summary(&ended))?;
        } else if !is_excused {
            self.prioritise_if_scheduled(&delivery);
        }
        self.store_try(tx, &mut delivery, ended, before)?;

        // The destination's next time may be the end of this try's lease. Waking for that would cost an alarm.
        if self.in_flight.to(&name).tries == 0
            && self.backlogs.next_due(&name).is_some_and(|due| due > tx.now)
        {
            self.backlogs.set_next_due(&name, tx.store.next_due(&name)?);
        }
        Ok(())
    }

    /// Stops waiting for a try's result, and gives its destination. The try may still be in flight, so the next one
    /// starts only when its lease has expired.
    pub fn abandon(&mut self, id: TryId) -> Option<switchboard_shared::Name> {
        let flight = self.end_flight(id)?;
        self.backlogs.note_due(&flight.destination, flight.lease_ends);
        Some(flight.destination)
    }

    /// For a delivery whose lease has expired with no result.
    pub(super) fn record_interruption(&mut self, tx: &mut Tx, delivery: &mut Delivery) -> Result<()> {
        let Some(interrupted) = delivery.interrupt(tx.now) else { return Ok(()) };
        if delivery.state() == State::Failed {
            note_failed_for_good(tx, delivery, delivery.progress().note.clone().unwrap_or_default())?;
        }
        self.store_try(tx, delivery, interrupted, DeliveryStatus::Waiting)
    }

    fn end_flight(&mut self, id: TryId) -> Option<Flight> {
        self.in_flight.end(id).inspect(|_| self.end_quarantine_if_idle())
    }

    fn store_try(
        &mut self,
        tx: &mut Tx,
        delivery: &mut Delivery,
        ended: Try,
        before: DeliveryStatus,
    ) -> Result<()> {
        let Try { outcome, started_at, took_ms, .. } = ended;
        let (event, destination) = (delivery.id.event, delivery.destination.clone());
        tx.record(Fact::TryEnded { event, destination, outcome, started_at, took_ms });
        tx.store.delivery_writer().push_try(delivery, ended)?;
        self.update(tx, delivery, before)
    }

    fn inform_breaker(
        &mut self,
        tx: &mut Tx,
        delivery: &Delivery,
        ended: &Try,
        evidence: Evidence,
        failure: Failure,
    ) -> Result<()> {
        let name = &delivery.destination;
        match evidence {
            Evidence::Working if self.breaker(name).is_some_and(|breaker| *breaker != Breaker::default()) => {
                self.breakers.edit(name).succeed();
            }
            Evidence::Failing => {
                let breaker = self.breakers.edit(name);
                breaker.fail(failure, tx.now);
                if breaker.down_since().is_some() && !breaker.is_gone() && !is_own_event(tx, delivery)? {
                    tx.record(Fact::DestinationDown { destination: name.clone(), cause: summary(ended) });
                }
            }
            Evidence::Gone if self.breakers.edit(name).mark_gone() => {
                tx.record(Fact::DestinationGone(name.clone()))
            }
            Evidence::Working | Evidence::Gone | Evidence::BadPayload => {}
        }
        Ok(())
    }

    fn prioritise_if_scheduled(&mut self, delivery: &Delivery) {
        if let State::Scheduled { due } = delivery.state() {
            self.priority_retries.entry(delivery.destination.clone()).or_default().add(due, delivery.id);
        }
    }
}

/// The retry schedule's next step, with jitter, and no sooner than the destination asked for.
fn next_in_schedule(
    tx: &mut Tx,
    delivery: &Delivery,
    retry: &Retry,
    retry_after: Option<Duration>,
) -> AfterTry {
    let Some(pause) = retry.pause_after(delivery.progress().counted_tries.saturating_add(1)) else {
        return AfterTry::OutOfTries;
    };
    let jittered = pause.mul_f64(1.0 + tx.random().random_range(-Retry::JITTER..=Retry::JITTER));
    AfterTry::Retry { at: tx.now + jittered.max(retry_after.unwrap_or_default()), is_counted: true }
}

/// For an alert: the status, or else the kind of failure with what the host said of it.
fn summary(ended: &Try) -> String {
    ended.status.map_or_else(|| format!("{} ({})", ended.outcome, ended.answer), |status| status.to_string())
}

/// An answer as text, without the secrets that it may echo, and cut to its limit.
fn storable_answer(context: &Context, delivery: &Delivery, answer: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(answer).into_owned();
    if let Some(Target::Address(address)) =
        context.settings.destination(&delivery.destination).map(|it| &it.target)
    {
        text = address.redact(text, &context.config().secrets);
    }
    text.truncate(text.floor_char_boundary(limits::ANSWER_BYTES));
    text
}
