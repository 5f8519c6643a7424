//! Starting tries. Each is recorded as a lease before it is sent, so a crash can hide none.

use std::time::Duration;

use switchboard_shared::{EventId, Name, Timestamp, model::DeliveryStatus};

use super::{
    Queue,
    in_flight::Flight,
    note_failed_for_good,
    quarantine::is_suspect,
    request::{Request, Timing},
};
use crate::{
    base::{Delivery, Error, Result, State},
    config::{Destination, Target},
    expr::missing_secret,
    store::{Content, EventRow},
    tx::{Context, Fact, Tx},
};

/// How long a host has to start a try, plus a millisecond for each 4 kB that it has to carry.
const START_WINDOW: Duration = Duration::from_millis(1500);
const BYTES_PER_MILLISECOND: usize = 4096;
/// How long a host has to report a try's result, after its timeout.
const REPORT_WINDOW: Duration = Duration::from_millis(500);
/// A lease with the longest timeout and the largest body.
pub(super) const LONGEST_LEASE: Duration = Duration::from_secs(130);

/// A due delivery's event, and its templated body if it has one.
struct Sendable {
    event: EventRow,
    templated: Option<String>,
}

/// Why a due delivery cannot be sent, now or later.
enum Unsendable {
    /// Routing it again may mend it.
    Body(String),
    Other(String),
}

/// What one pass over the due destinations carries from each to the next.
#[derive(Default)]
struct Pass {
    /// Once a destination waits for shared memory, those after it get none, or a large body could wait for ever.
    is_memory_promised: bool,
    /// The body that was read last, so that one event's tries share it even if it is too large for the cache.
    last_read: Option<(EventId, Content)>,
}

/// What became of a due delivery.
#[derive(PartialEq)]
enum Offered {
    Leased,
    /// It has a later time now, or has failed.
    Moved,
    /// Its body does not fit in memory, or it is a suspect and other tries are in flight.
    Waits,
}

impl Queue {
    /// Leases every due delivery that its destination has capacity for.
    pub fn lease_due(&mut self, tx: &mut Tx) -> Result<()> {
        let settings = tx.settings.clone();
        let mut pass = Pass::default();
        for name in self.backlogs.due(tx.now) {
            if let Some(destination) = settings.destination(&name) {
                self.lease_for(tx, &name, destination, &mut pass)?;
            }
        }
        Ok(())
    }

    fn lease_for(
        &mut self,
        tx: &mut Tx,
        name: &Name,
        destination: &Destination,
        pass: &mut Pass,
    ) -> Result<()> {
        let startable = self.startable_tries(tx, name, destination);
        if startable == 0 {
            return Ok(());
        }
        let due = self.next_to_lease(tx, name, startable)?;
        // A destination's only try mostly ends before its queue is read again, so moving its row would waste a write.
        let lone_try =
            due.first().filter(|_| due.len() == 1 && self.in_flight.to(name).tries == 0).map(|it| it.id);
        let mut any_waits = false;
        for delivery in due {
            let offered = self.offer(tx, delivery, destination, lone_try.is_some(), pass)?;
            any_waits |= offered == Offered::Waits;
            if self.quarantine.is_active() {
                break;
            }
        }
        if any_waits {
            self.backlogs.wait_for_room(name, tx.now, tx.store.next_due_after(name, tx.now)?);
            return Ok(());
        }
        let next_due = match lone_try.filter(|id| self.in_flight.get(*id).is_some()) {
            Some(leased) => tx.store.next_due_besides(name, leased)?,
            None => tx.store.next_due(name)?,
        };
        self.backlogs.set_next_due(name, next_due);
        Ok(())
    }

    /// Up to `limit` of a destination's due deliveries: retries whose time has come, and then the head of the queue.
    fn next_to_lease(&mut self, context: &Context, name: &Name, limit: usize) -> Result<Vec<Delivery>> {
        let mut head = context.store.due_deliveries(name, context.now, limit)?;
        // In an outage, hurrying a retry would only use up its delivery's tries sooner.
        let is_up = self.breaker(name).is_none_or(|breaker| breaker.down_since().is_none());
        let has_backlog = head.len() == limit;
        let (retries_go_first, mut next) = (is_up && has_backlog, Vec::new());
        // A due retry leaves the list either way. If it does not go first, it is in `head` or takes its turn.
        while next.len() < limit
            && let Some((due, id)) =
                self.priority_retries.get_mut(name).and_then(|retries| retries.take_due(context.now))
        {
            if retries_go_first
                && let Some(retry) =
                    context.store.delivery(id)?.filter(|retry| retry.state() == State::Scheduled { due })
            {
                head.retain(|delivery| delivery.id != id);
                next.push(retry);
            }
        }
        next.append(&mut head);
        next.truncate(limit);
        Ok(next)
    }

    /// Leases one delivery from the head of a queue, if it can be tried now.
    fn offer(
        &mut self,
        tx: &mut Tx,
        mut delivery: Delivery,
        destination: &Destination,
        in_place: bool,
        pass: &mut Pass,
    ) -> Result<Offered> {
        if !self.prepare_to_lease(tx, &mut delivery, destination)? {
            return Ok(Offered::Moved);
        }
        let Sendable { event, templated } = match self.read_sendable(tx, &delivery)? {
            Ok(sendable) => sendable,
            Err(why) => return self.fail_unsendable(tx, delivery, why),
        };
        let size = templated.as_ref().map_or(event.size, String::len);
        if !self.fits_own_memory(tx, &delivery.destination, size)
            && (pass.is_memory_promised || !self.fits_shared_memory(tx, size))
        {
            pass.is_memory_promised = true;
            return Ok(Offered::Waits);
        }
        if is_suspect(&delivery) && !self.in_flight.is_empty() {
            self.quarantine.begin();
            return Ok(Offered::Waits);
        }
        let request = match (&destination.target, templated) {
            (Target::Address(_), Some(body)) => Request::templated(tx, &event, &body),
            (Target::Address(_), None) => match self.content(tx, &event, pass) {
                Ok(content) => Request::original(&event, &content),
                Err(damage @ Error::Damaged(_)) => {
                    let why = Unsendable::Other(format!("Its body cannot be read, because {damage}."));
                    return self.fail_unsendable(tx, delivery, why);
                }
                Err(fault) => return Err(fault),
            },
            (Target::Simulated | Target::Forbidden(_), _) => Request::default(),
        };
        let start_by = set_lease(tx, &mut delivery, destination, &request);
        let writer = tx.store.delivery_writer();
        if in_place {
            writer.lease_in_place(&delivery)?
        } else {
            writer.update_schedule(&delivery)?
        }
        self.begin_try(tx, &delivery, destination, request, start_by);
        self.note_written(tx, &delivery, Some(DeliveryStatus::Waiting));
        Ok(Offered::Leased)
    }

    /// Deals with a row from the head of a queue that is not simply due: one that is leased, damaged, or behind another
    /// with its ordering key. An expired lease is recorded as an interrupted try. True if it is to be tried now.
    fn prepare_to_lease(
        &mut self,
        tx: &mut Tx,
        delivery: &mut Delivery,
        destination: &Destination,
    ) -> Result<bool> {
        if let State::Leased { until, .. } = delivery.state() {
            if until > tx.now {
                // This row is leased but still heads the `queue` index. Move it to its lease's end, so that later rows
                // can be read.
                return tx.store.delivery_writer().update_schedule(delivery).map(|()| false);
            }
            if self.in_flight.get(delivery.id).is_some() {
                // The lease has expired, but the host still has the try: the clock jumped, or the host is slow.
                delivery.extend_lease(tx.now + destination.policy.timeout.0 + REPORT_WINDOW);
                self.in_flight.forget_cached_row(delivery.id);
                return tx.store.delivery_writer().update_schedule(delivery).map(|()| false);
            }
            if !delivery.is_damaged {
                self.record_interruption(tx, delivery)?;
            }
        }
        if delivery.is_damaged {
            let note = "Part of its stored row was damaged, and is lost. If you resend it, it is routed again, and its \
                        idempotency key may be new.";
            return self
                .fail_unsendable(tx, delivery.clone(), Unsendable::Body(note.to_owned()))
                .map(|_| false);
        }
        let State::Scheduled { due } = delivery.state() else { return Ok(false) };
        if due > tx.now {
            return tx.store.delivery_writer().update_schedule(delivery).map(|()| false);
        }
        // Since it was scheduled, a resend or an import may have put an earlier delivery before it.
        let suspect_at =
            Some(self.quarantine.next_suspect_at()).filter(|at| is_suspect(delivery) && *at > tx.now);
        self.ordering.place(tx, delivery, suspect_at.unwrap_or(due))?;
        let is_due = delivery.state() == State::Scheduled { due };
        if !is_due {
            self.update_schedule(tx, delivery)?;
        }
        Ok(is_due)
    }

    fn read_sendable(&self, context: &Context, delivery: &Delivery) -> Result<Result<Sendable, Unsendable>> {
        let cached = self.events.get(delivery.id.event).map(|(event, _)| event.clone());
        let event =
            match cached.map_or_else(|| context.store.event(delivery.id.event), |event| Ok(Some(event)))? {
                Some(event) if !event.is_damaged => event,
                _ => {
                    return Ok(Err(Unsendable::Other(
                        "Its event cannot be read, because the database is damaged.".into(),
                    )));
                }
            };
        let templated = match context.store.templated_body(delivery) {
            Err(damage @ Error::Damaged(_)) => {
                return Ok(Err(Unsendable::Body(format!(
                    "What its template made cannot be read, because {damage}."
                ))));
            }
            templated => templated?,
        };
        Ok(match templated.as_ref().and_then(|body| missing_secret(body, &context.config().secrets)) {
            Some(secret) => {
                Err(Unsendable::Body(format!("Its template used the secret {secret}, which is gone.")))
            }
            None => Ok(Sendable { event, templated }),
        })
    }

    fn content(&mut self, context: &Context, event: &EventRow, pass: &mut Pass) -> Result<Content> {
        if let Some((_, content)) = self.events.get(event.id) {
            return Ok(content.clone());
        }
        let content = match pass.last_read.take().filter(|(id, _)| *id == event.id) {
            Some((_, content)) => content,
            None => context.store.content(event)?,
        };
        self.events.keep(event, &content, context.host.hubs);
        pass.last_read = Some((event.id, content.clone()));
        Ok(content)
    }

    fn fail_unsendable(&mut self, tx: &mut Tx, mut delivery: Delivery, why: Unsendable) -> Result<Offered> {
        match why {
            Unsendable::Body(note) => delivery.fail_as_misrouted(note),
            Unsendable::Other(note) => delivery.fail(note),
        }
        note_failed_for_good(tx, &delivery, delivery.progress().note.clone().unwrap_or_default())?;
        self.update(tx, &mut delivery, DeliveryStatus::Waiting).map(|()| Offered::Moved)
    }

    /// Whether a new delivery has nothing ahead of it, and its destination has capacity for it.
    pub(super) fn can_start_at_once(
        &self,
        context: &Context,
        delivery: &Delivery,
        destination: &Destination,
        size: usize,
    ) -> bool {
        let name = &delivery.destination;
        matches!(delivery.state(), State::Scheduled { due } if due <= context.now)
            && !self.has_due(name, context.now)
            && self.startable_tries(context, name, destination) > 0
            && self.fits_own_memory(context, name, size)
    }

    /// For a delivery whose lease was just written.
    pub(super) fn begin_try(
        &mut self,
        tx: &mut Tx,
        delivery: &Delivery,
        destination: &Destination,
        request: Request,
        start_by: Timestamp,
    ) {
        let name = &delivery.destination;
        if let Some(rate) = destination.rate(tx.host) {
            self.rate_limiters.edit(name).take(rate, tx.now);
        }
        if is_suspect(delivery) {
            debug_assert!(self.in_flight.is_empty(), "a suspect is tried alone");
            self.quarantine.begin();
        }
        let flight = Flight {
            number: delivery.progress().tries,
            destination: name.clone(),
            bytes: request.body.len(),
            lease_ends: delivery.state().due().unwrap_or(tx.now),
            is_probe: self.probe_at(tx, name).is_some(),
            is_internal: !matches!(destination.target, Target::Address(_)),
            cached_row: Some(delivery.clone()),
        };
        let dispatch = if let Target::Address(address) = &destination.target {
            let class = |estimator: &super::LatencyEstimator| {
                estimator.class(destination.concurrency(tx.host), destination.policy.rate.is_some())
            };
            let latency = self.latencies.get(name).map(class).unwrap_or_default();
            Some(request.into_dispatch(
                tx,
                delivery,
                address,
                Timing { start_by, timeout: destination.policy.timeout.0, latency },
            ))
        } else {
            tx.record(Fact::InternalTryStarted(delivery.id));
            None
        };
        self.in_flight.begin(delivery.id, flight, dispatch);
    }
}

/// Leases a delivery for long enough to start the request, wait out its timeout, and report. Gives the time by which
/// the host has to start it.
pub(super) fn set_lease(
    context: &Context,
    delivery: &mut Delivery,
    destination: &Destination,
    request: &Request,
) -> Timestamp {
    let carrying = Duration::from_millis((request.body.len() / BYTES_PER_MILLISECOND) as u64);
    let start_by = context.now + START_WINDOW + carrying;
    delivery.lease(context.now, start_by + destination.policy.timeout.0 + REPORT_WINDOW);
    start_by
}
