//! Every change to a delivery that is not the start or the end of a try.

use switchboard_shared::{
    DeliveryId, Name, Timestamp,
    model::{DeliveryStatus, Try},
};

use super::{
    Queue,
    lease::{LONGEST_LEASE, set_lease},
    note_failed_for_good,
    ordering::first_unfinished,
    request::Request,
};
use crate::{
    base::{Delivery, Progress, Result, State},
    config::Target,
    routing::Payload,
    store::{Content, EventRow},
    tx::{Fact, Tx},
};

/// What routing gives one destination of an event.
pub struct NewDelivery<'a> {
    /// Its place among the event's deliveries.
    pub number: u32,
    pub destination: &'a Name,
    pub payload: &'a Payload,
    pub is_replay: bool,
    /// If set, the delivery starts as failed with this note, and waits for a person.
    pub hold: Option<&'a str>,
}

impl Queue {
    /// Stores new deliveries of an event.
    ///
    /// With `content` at hand and `may_send`, one that has nothing ahead of it is stored as leased. That saves writing
    /// its row twice, and reading the body back.
    pub fn enqueue<'a>(
        &mut self,
        tx: &mut Tx,
        event: &EventRow,
        content: Option<&Content>,
        may_send: bool,
        deliveries: impl Iterator<Item = NewDelivery<'a>>,
    ) -> Result<()> {
        let mut any_is_queued = false;
        for new in deliveries {
            any_is_queued |= !self.enqueue_one(tx, event, content.filter(|_| may_send), new)?;
        }
        if let Some(content) = content.filter(|_| any_is_queued) {
            self.events.keep(event, content, tx.host.hubs);
        }
        Ok(())
    }

    /// Says whether its first try has started.
    fn enqueue_one(
        &mut self,
        tx: &mut Tx,
        event: &EventRow,
        content: Option<&Content>,
        new: NewDelivery,
    ) -> Result<bool> {
        let (id, progress) =
            (DeliveryId { event: event.id, number: new.number }, Progress::untried(State::Blocked));
        let mut delivery = Delivery::new(id, new.destination.clone(), tx.new_idempotency_key(), progress);
        (delivery.ordering_key, delivery.is_replay) = (event.scoped_ordering_key(), new.is_replay);
        match (new.payload, new.hold) {
            (Payload::Broken(cause), _) => {
                delivery.fail_as_misrouted(cause.to_string());
                note_failed_for_good(tx, &delivery, cause.to_string())?;
            }
            (_, Some(note)) => delivery.fail(note.to_owned()),
            (_, None) => self.ordering.place(tx, &mut delivery, tx.now)?,
        }

        let (settings, templated) = (tx.settings.clone(), new.payload.body());
        let size = templated.map_or(event.size, str::len);
        let startable = content.zip(settings.destination(new.destination));
        let first_try = startable.filter(|(_, to)| self.can_start_at_once(tx, &delivery, to, size)).map(
            |(content, to)| {
                let request = match (&to.target, templated) {
                    (Target::Address(_), Some(body)) => Request::templated(tx, event, body),
                    (Target::Address(_), None) => Request::original(event, content),
                    (Target::Simulated | Target::Forbidden(_), _) => Request::default(),
                };
                (set_lease(tx, &mut delivery, to, &request), to, request)
            },
        );
        tx.store.delivery_writer().insert(&mut delivery, templated)?;
        let has_started = first_try.is_some();
        if let Some((start_by, destination, request)) = first_try {
            self.begin_try(tx, &delivery, destination, request, start_by);
        }
        self.note_written(tx, &delivery, None);
        Ok(has_started)
    }

    /// Stores a delivery from an export, with its history. A waiting one is scheduled for its `due`, or blocked.
    pub fn import(
        &mut self,
        tx: &mut Tx,
        mut delivery: Delivery,
        templated: Option<&str>,
        tries: Vec<Try>,
    ) -> Result<()> {
        if let State::Scheduled { due } = delivery.state() {
            self.ordering.place(tx, &mut delivery, due)?;
        }
        let writer = tx.store.delivery_writer();
        writer.insert(&mut delivery, templated)?;
        if !tries.is_empty() {
            tries.into_iter().try_for_each(|ended| writer.push_try(&mut delivery, ended))?;
            writer.update(&mut delivery)?;
        }
        self.note_written(tx, &delivery, None);
        self.unblock_next(tx, &delivery)
    }

    /// Gives a failed, cancelled or delivered delivery a fresh schedule. A misrouted one needs [`Queue::reroute`].
    pub fn restart(&mut self, tx: &mut Tx, mut delivery: Delivery) -> Result<()> {
        let before = delivery.status();
        // After a restart of the server, only the longest lease bounds a try that was cancelled in flight.
        let latest_end =
            delivery.state().try_started().map_or(tx.now, |started| started.min(tx.now) + LONGEST_LEASE);
        delivery
            .restart(tx.now, self.in_flight.get(delivery.id).map_or(latest_end, |flight| flight.lease_ends));
        if let State::Scheduled { due } = delivery.state() {
            self.ordering.place(tx, &mut delivery, due)?;
        }
        tx.record(Fact::EventSentAgain(delivery.id.event));
        self.update(tx, &mut delivery, before)
    }

    /// Restarts a misrouted delivery with the body that routing gives it now.
    pub fn reroute(&mut self, tx: &mut Tx, mut delivery: Delivery, templated: Option<&str>) -> Result<()> {
        tx.store.delivery_writer().set_body(&mut delivery, templated)?;
        self.restart(tx, delivery)
    }

    /// For a failed delivery whose routing has failed again, perhaps for another cause.
    pub fn explain_misrouting(&mut self, tx: &mut Tx, mut delivery: Delivery, cause: &str) -> Result<()> {
        if delivery.state() != State::Failed {
            return Ok(());
        }
        delivery.fail_as_misrouted(cause.to_owned());
        self.update(tx, &mut delivery, DeliveryStatus::Failed)
    }

    /// Makes a scheduled retry due now. False if the delivery waits for something else than its time.
    pub fn retry_now(&mut self, tx: &mut Tx, mut delivery: Delivery) -> Result<bool> {
        if !matches!(delivery.state(), State::Scheduled { due } if due > tx.now) {
            return Ok(false);
        }
        delivery.schedule(tx.now);
        self.update_schedule(tx, &delivery).map(|()| true)
    }

    /// False if it was finished already. The result of a try in flight is still recorded.
    pub fn cancel(&mut self, tx: &mut Tx, mut delivery: Delivery, note: &str) -> Result<bool> {
        let before = delivery.status();
        if before.is_finished() {
            return Ok(false);
        }
        self.ordering.hold_key_if_leased(tx, &delivery);
        delivery.cancel(note);
        self.update(tx, &mut delivery, before).map(|()| true)
    }

    /// For an event that got its ordering key only when it was routed again.
    pub fn set_ordering_key(&mut self, tx: &mut Tx, event: &EventRow) -> Result<()> {
        tx.store
            .delivery_writer()
            .set_ordering_key_of_misrouted(event.id, event.scoped_ordering_key().as_deref())
    }

    /// Drops whatever an event's deliveries hold of its body. They must all be finished.
    pub fn strip(&mut self, tx: &mut Tx, event: &EventRow) -> Result<()> {
        self.events.forget(event.id);
        tx.store.delivery_writer().strip(event.id)
    }

    /// Deletes a delivery that has no try in flight, with its history.
    pub fn delete(&mut self, tx: &mut Tx, delivery: &Delivery) -> Result<()> {
        debug_assert!(self.in_flight.get(delivery.id).is_none(), "{} is in flight", delivery.id);
        let (destination, before) = (delivery.destination.clone(), Some(delivery.status()));
        tx.record(Fact::DeliveryChanged { id: delivery.id, destination, before, after: None });
        tx.store.delivery_writer().delete(delivery)
    }

    /// Schedules the first unfinished delivery that shares this one's ordering key, if that is blocked.
    pub(super) fn unblock_next(&mut self, tx: &mut Tx, delivery: &Delivery) -> Result<()> {
        let next = first_unfinished(tx, delivery)?.filter(|next| next.state() == State::Blocked);
        next.map_or(Ok(()), |next| self.schedule_now(tx, next))
    }

    /// For a delivery whose try has a result. If it was cancelled in flight, the next with its key need wait no longer.
    pub(super) fn release_held_key(&mut self, tx: &mut Tx, tried: &Delivery) -> Result<()> {
        let Some(due): Option<Timestamp> = self.ordering.release_key(tx, tried) else { return Ok(()) };
        let next = first_unfinished(tx, tried)?
            .filter(|next| next.id != tried.id && next.state() == State::Scheduled { due });
        next.map_or(Ok(()), |next| self.schedule_now(tx, next))
    }

    fn schedule_now(&mut self, tx: &mut Tx, mut delivery: Delivery) -> Result<()> {
        self.ordering.place(tx, &mut delivery, tx.now)?;
        self.update_schedule(tx, &delivery)
    }
}
