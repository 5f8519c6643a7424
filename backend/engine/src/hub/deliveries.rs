//! A delivery's changes of status, the order within a key, and what a person can do about either.

use switchboard_shared::{Name, Timestamp, archive::Kept, model::DeliveryStatus};

use super::{Change, Hub, claim::LONGEST_CLAIM};
use crate::{
    error::Result,
    intake::subject_of,
    routing::{Payload, Routed},
    store::{DeliveryRow, EventRow, PARKED},
};

/// What became of a request to resend.
pub enum Resent {
    Afresh,
    Sooner,
    UnderWay,
    /// Its filter or template still fails.
    StillBroken(String),
    /// It had failed in routing, and today's routes do not name its destination.
    NoLongerRouted,
    Erased,
    NoAddress,
}

impl Resent {
    pub fn changed_anything(&self) -> bool {
        matches!(self, Self::Afresh | Self::Sooner | Self::NoLongerRouted)
    }
}

impl Hub {
    /// Stores a delivery whose status is as it was.
    pub(super) fn save(&mut self, delivery: &DeliveryRow) -> Result<()> {
        self.store.update_delivery(delivery)?;
        self.flights.forget_row(delivery.id);
        self.note_delivery(delivery);
        Ok(())
    }

    pub(crate) fn note_delivery(&mut self, delivery: &DeliveryRow) {
        self.changes.push(Change::Delivery(delivery.id));
        if let Some(due) =
            delivery.due.filter(|due| *due != PARKED && self.flights.get(delivery.id).is_none())
        {
            self.expect_due(&delivery.destination, due);
        }
    }

    /// Stores a delivery under `status`. If that finishes it, the next with its key may go.
    pub(super) fn change_status(&mut self, delivery: &mut DeliveryRow, status: DeliveryStatus) -> Result<()> {
        if delivery.status != status {
            self.tally.uncount_delivery(delivery);
            delivery.status = status;
            self.tally.count_delivery(delivery);
            let tally = self.tally.destination(&delivery.destination);
            if tally.deliveries.waiting == 0 && tally.health.stop_timing_failures() {
                self.tally.must_save();
            }
        }
        if let (Some(line), Some(claim_ends)) = (self.line_of(delivery), delivery.started.and(delivery.due))
            && status == DeliveryStatus::Cancelled
        {
            let held = &mut self.tally.destination(&delivery.destination).held_lines;
            held.retain(|_, until| *until > self.now);
            held.insert(line.to_owned(), claim_ends);
            self.tally.must_save();
        }
        if status != DeliveryStatus::Waiting {
            delivery.due = None;
        }
        self.save(delivery)?;
        if status.is_finished() {
            self.tally.retention.note_event(delivery.id.event);
            self.release_line(delivery)?;
        }
        Ok(())
    }

    /// The line that a delivery waits in, if its destination keeps order.
    fn line_of<'a>(&self, delivery: &'a DeliveryRow) -> Option<&'a str> {
        let config = self.rules.settings.config.destinations.get(&delivery.destination);
        delivery.line.as_deref().filter(|_| config.is_some_and(|config| config.ordered))
    }

    /// The earliest unfinished delivery in this one's line.
    pub(crate) fn head_of_line(&self, delivery: &DeliveryRow) -> Result<Option<DeliveryRow>> {
        self.line_of(delivery).map_or(Ok(None), |line| self.store.head_of_line(&delivery.destination, line))
    }

    /// Makes a delivery due at `at` or once its line is free, or parks it behind an earlier one that is unfinished.
    pub(crate) fn enqueue(&self, delivery: &mut DeliveryRow, at: Timestamp) -> Result<()> {
        let is_behind = self.head_of_line(delivery)?.is_some_and(|head| head.id < delivery.id);
        let held_until = self
            .line_of(delivery)
            .and_then(|line| self.tally.destinations.get(&delivery.destination)?.held_lines.get(line))
            .filter(|until| (self.now..self.now + LONGEST_CLAIM).contains(until));
        delivery.due = Some(if is_behind { PARKED } else { held_until.map_or(at, |until| at.max(*until)) });
        Ok(())
    }

    pub(crate) fn release_line(&mut self, finished: &DeliveryRow) -> Result<()> {
        let next = self.head_of_line(finished)?.filter(|next| next.due == Some(PARKED));
        next.map_or(Ok(()), |next| self.let_go(next))
    }

    /// For the end of a try, which may have been cancelled in flight and so held its line.
    pub(super) fn stop_holding_line(&mut self, tried: &DeliveryRow) -> Result<()> {
        let Some(line) = self.line_of(tried) else { return Ok(()) };
        let Some(until) = self.tally.destination(&tried.destination).held_lines.remove(line) else {
            return Ok(());
        };
        self.tally.must_save();
        match self.head_of_line(tried)? {
            Some(next) if next.id != tried.id && next.due == Some(until) => self.let_go(next),
            _ => Ok(()),
        }
    }

    fn let_go(&mut self, mut next: DeliveryRow) -> Result<()> {
        self.enqueue(&mut next, self.now)?;
        self.store.update_schedule(&next)?;
        self.note_delivery(&next);
        Ok(())
    }

    pub(crate) fn resend(&mut self, mut delivery: DeliveryRow, event: &EventRow) -> Result<Resent> {
        if !self.rules.destinations.contains_key(&delivery.destination) {
            return Ok(Resent::NoAddress);
        }
        if event.kept != Kept::Whole {
            return Ok(Resent::Erased);
        }
        if delivery.status == DeliveryStatus::Waiting {
            if delivery.started.is_some() || delivery.due.is_none_or(|due| due <= self.now || due == PARKED) {
                return Ok(Resent::UnderWay);
            }
            delivery.due = Some(self.now);
            return self.save(&delivery).map(|()| Resent::Sooner);
        }
        if delivery.misrouted {
            let mut event = event.clone();
            let routed = self.route_again(&mut event, Some(&delivery.destination))?.pop();
            delivery.line = event.line();
            match routed.map(|routed| routed.payload) {
                None => {
                    self.cancel(delivery, "Today's routes no longer send this event here.")?;
                    return Ok(Resent::NoLongerRouted);
                }
                Some(Payload::Broken(cause)) => {
                    delivery.note = Some(cause.to_string());
                    return self.save(&delivery).map(|()| Resent::StillBroken(cause.to_string()));
                }
                Some(payload) => self.store.set_delivery_body(delivery.id, payload.body())?,
            }
        }
        (delivery.used, delivery.interruptions, delivery.misrouted, delivery.note) = (0, 0, false, None);
        delivery.resends = delivery.resends.saturating_add(1);
        match delivery.started {
            // It was cancelled in flight, and that try may not have ended.
            Some(started) => {
                delivery.due = Some(
                    self.flights
                        .get(delivery.id)
                        .map_or(started.min(self.now) + LONGEST_CLAIM, |flight| flight.deadline),
                )
            }
            None => self.enqueue(&mut delivery, self.now)?,
        }
        self.change_status(&mut delivery, DeliveryStatus::Waiting)?;
        self.changes.push(Change::SentAgain(event.id));
        Ok(Resent::Afresh)
    }

    /// False if it was finished already. A try in flight is still recorded when it ends.
    pub(crate) fn cancel(&mut self, mut delivery: DeliveryRow, note: &str) -> Result<bool> {
        if delivery.status.is_finished() {
            return Ok(false);
        }
        delivery.note = Some(note.to_owned());
        self.change_status(&mut delivery, DeliveryStatus::Cancelled).map(|()| true)
    }

    /// What today's routes give all destinations, or one. An event with no key gets the one that it has today.
    pub(super) fn route_again(&self, event: &mut EventRow, only: Option<&Name>) -> Result<Vec<Routed>> {
        let subject = subject_of(event, self.store.content(event)?);
        let key = if event.key.is_none() { self.rules.sources.key_of(&subject) } else { Ok(None) };
        if let Ok(Some(key)) = &key {
            event.key = Some(key.clone());
            self.store.set_key(event)?;
        }
        // With several hubs a key cannot be changed, so a person who sends the event again lets it go without one.
        let key_failure = key.err().filter(|_| self.host.hubs == 1);
        Ok(match only {
            Some(name) => Vec::from_iter(self.rules.router.route_to(name, &subject, key_failure.as_deref())),
            None => self.rules.router.route(&subject, key_failure.as_deref()),
        })
    }
}
