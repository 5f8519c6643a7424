//! The simulated destinations. Their tries are claimed, timed and recorded like any other; only the
//! answer comes from here.

use std::time::Duration;

use switchboard_shared::{
    DeliveryId,
    model::{Mode, Outcome},
};

use super::{Hub, lane::Internal};
use crate::{
    error::Result,
    outbound::{Ending, Report, Ticket},
    setup::Way,
    store::DeliveryRow,
};

impl Hub {
    pub(super) fn answer_internal_tries(&mut self) -> Result<()> {
        for scheduled in self.flights.due_internal(self.now) {
            let (_, id, step) = scheduled;
            self.answer_internally(id, step)?;
            self.flights.finish_internal(&scheduled);
        }
        Ok(())
    }

    fn answer_internally(&mut self, id: DeliveryId, step: Internal) -> Result<()> {
        let Some(flight) = self.flights.get(id) else { return Ok(()) };
        let ticket = Ticket { delivery: id, number: flight.number };
        let rules = self.rules.clone();
        let destination = rules.destinations.get(&flight.destination);
        let delivery = match &flight.row {
            Some(row) => Some(row.clone()),
            None => self.store.delivery(id)?,
        };
        let started = delivery.as_ref().and_then(|delivery| delivery.started).unwrap_or(self.now);
        let timeout = destination.map_or(Duration::ZERO, |destination| destination.policy.timeout.0);
        let ending = match (step, destination.map(|destination| &destination.way), &delivery) {
            (Internal::TimesOut, ..) => Ending::timeout(),
            (_, Some(Way::Blocked(why)), _) => {
                Ending::Failed { cause: Outcome::Blocked, detail: why.clone() }
            }
            (_, Some(Way::Simulated(mode)), Some(delivery)) => match self.simulate(*mode, delivery)? {
                Some((status, text)) => Ending::Answered { status, retry_after: None, body: text.into() },
                None => {
                    self.flights.schedule_internal(started + timeout, id, Internal::TimesOut);
                    return Ok(());
                }
            },
            // The destination changed between the claim and now.
            _ => Ending::NotStarted,
        };
        self.finish_try(&Report { ticket, took: self.now.since(started), ending })
    }

    /// The answer, or `None` if it comes too late.
    fn simulate(&mut self, mode: Mode, delivery: &DeliveryRow) -> Result<Option<(u16, &'static str)>> {
        if mode == Mode::Off {
            return Ok(Some((503, "switched off")));
        }
        let mut line = self.store.ledger_line(delivery)?.unwrap_or_default();
        self.tally.touch(delivery.id.event);
        let tally = self.tally.destination(&delivery.destination);
        let answer = if line.applied_at.is_some() {
            line.repeats += 1;
            tally.repeats += 1;
            Some((200, "already applied"))
        } else if mode == Mode::FailTwice && line.turned_away < 2 {
            line.turned_away += 1;
            Some((500, "failing twice"))
        } else {
            line.applied_at = Some(self.now);
            tally.applied += 1;
            (mode != Mode::Slow).then_some((200, "applied"))
        };
        self.store.set_ledger_line(delivery, line)?;
        self.changes.touch();
        Ok(answer)
    }
}
