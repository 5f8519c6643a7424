//! Answers the tries that no host sends: those to simulated destinations, and to forbidden addresses. They are leased,
//! timed and recorded like any other.

use std::{collections::BTreeSet, time::Duration};

use switchboard_shared::{
    DeliveryId, Timestamp,
    archive::LedgerLine,
    model::{Mode, Outcome},
};

use crate::{
    base::{Delivery, Result, SetBack},
    config::Target,
    queue::Queue,
    transport::{Report, TryResult},
    tx::{Context, Fact, Tx},
};

/// What is going to happen to the internal tries in flight, and when.
#[derive(Default)]
pub struct Simulator(BTreeSet<(Timestamp, DeliveryId, Step)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Arrives,
    TimesOut,
}

impl Simulator {
    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        if let Fact::InternalTryStarted(id) = fact {
            self.0.insert((context.now, *id, Step::Arrives));
        }
    }

    pub fn next_step_at(&self) -> Option<Timestamp> {
        self.0.first().map(|(at, ..)| *at)
    }

    pub fn follow_clock(&mut self, set_back: SetBack) {
        for (mut at, id, step) in std::mem::take(&mut self.0) {
            set_back.correct(&mut at);
            self.0.insert((at, id, step));
        }
    }

    pub fn answer_due(&mut self, tx: &mut Tx, queue: &mut Queue) -> Result<()> {
        while self.next_step_at().is_some_and(|at| at <= tx.now)
            && let Some((_, id, step)) = self.0.pop_first()
        {
            self.answer(tx, queue, id, step)?;
        }
        Ok(())
    }

    fn answer(&mut self, tx: &mut Tx, queue: &mut Queue, id: DeliveryId, step: Step) -> Result<()> {
        let Some((try_id, name)) = queue.try_in_flight(id) else { return Ok(()) };
        let settings = tx.settings.clone();
        let (destination, mode) = (settings.destination(name), settings.mode(name));
        let delivery = queue.delivery(tx, id)?;
        let started = delivery.as_ref().and_then(|delivery| delivery.state().try_started()).unwrap_or(tx.now);
        let timeout = destination.map_or(Duration::ZERO, |destination| destination.policy.timeout.0);
        let result = match (step, destination.map(|destination| &destination.target), &delivery) {
            (Step::TimesOut, ..) => TryResult::timeout(),
            (_, Some(Target::Forbidden(why)), _) => {
                TryResult::Failed { cause: Outcome::Blocked, detail: why.clone() }
            }
            (_, Some(Target::Simulated), Some(delivery)) => match receive(tx, mode, delivery)? {
                Some((status, text)) => TryResult::Answered { status, retry_after: None, body: text.into() },
                None => {
                    self.0.insert((started + timeout, id, Step::TimesOut));
                    return Ok(());
                }
            },
            // The destination has changed since the try was leased.
            _ => TryResult::NotStarted,
        };
        let took = tx.now.since(started);
        queue.complete(tx, &Report { try_id, took, result })
    }
}

/// What a simulated destination does with a try. Gives its answer, or `None` if that comes too late.
fn receive(tx: &mut Tx, mode: Mode, delivery: &Delivery) -> Result<Option<(u16, &'static str)>> {
    if mode == Mode::Off {
        return Ok(Some((503, "switched off")));
    }
    let before = tx.store.ledger_line(delivery)?.unwrap_or_default();
    let (line, answer) = if before.applied_at.is_some() {
        (LedgerLine { repeats: before.repeats + 1, ..before }, Some((200, "already applied")))
    } else if mode == Mode::FailTwice && before.turned_away < 2 {
        (LedgerLine { turned_away: before.turned_away + 1, ..before }, Some((500, "failing twice")))
    } else {
        (LedgerLine { applied_at: Some(tx.now), ..before }, (mode != Mode::Slow).then_some((200, "applied")))
    };
    tx.store.set_ledger_line(delivery, line)?;
    tx.record(ledger_change(delivery, before, line));
    Ok(answer)
}

/// The fact that a delivery's line in a ledger went from `before` to `after`.
pub fn ledger_change(delivery: &Delivery, before: LedgerLine, after: LedgerLine) -> Fact {
    Fact::LedgerChanged {
        event: delivery.id.event,
        destination: delivery.destination.clone(),
        applied: i64::from(after.applied_at.is_some()) - i64::from(before.applied_at.is_some()),
        repeats: i64::from(after.repeats) - i64::from(before.repeats),
    }
}
