//! Deliveries, as the API shows and changes them.

use switchboard_shared::{
    Cursor, DeliveryId,
    api::{CountDeliveries, ErrorCode, ListDeliveries, ListLedger, ResendDelivery},
    model::{
        Count, Delivery, DeliveryDetail, DeliveryFilter, DeliveryStatus, Done, LedgerEntry, Mark, Order,
        Outcome, Page, Try, Wait,
    },
};

use super::{newest, not_found, page_size, search::Found, unchanged};
use crate::{
    Hub,
    error::{Result, refuse},
    expr::with_placeholders,
    hub::{Resent, interrupted},
    store::{DeliveryRow, EventRow, PARKED, Span},
};

const TRIES_SHOWN: usize = 500;

pub(super) fn parse_cursor(text: Option<&str>) -> Result<Option<Cursor>> {
    text.map(str::parse).transpose().or_else(|error| refuse(ErrorCode::BadRequest, format!("{error}.")))
}

impl<T> From<Found<T>> for Count {
    fn from(found: Found<T>) -> Self {
        Self { count: found.items.len() as u64, next: found.next.map(|next| next.to_string()) }
    }
}

impl Hub {
    pub(super) fn list_deliveries(&self, list: &ListDeliveries) -> Result<Page<Delivery>> {
        let span = Span::all(list.order.unwrap_or_default()).past(list.cursor);
        let found = self.find_deliveries(&list.filter, span, page_size(list.limit))?;
        let show =
            |item: &crate::store::Scanned| self.show_delivery(self.find_delivery(item.id)?, &item.event);
        Ok(Page::new(found.items.iter().map(show).collect::<Result<_>>()?, found.next))
    }

    pub(super) fn count_deliveries(
        &self,
        CountDeliveries { filter, cursor }: &CountDeliveries,
    ) -> Result<Count> {
        let DeliveryFilter { status, destination, .. } = filter.clone();
        if *filter == (DeliveryFilter { status, destination, ..DeliveryFilter::default() }) {
            let counts = self.tally.deliveries(filter.destination.as_ref());
            return Ok(Count {
                count: status.map_or(counts.total(), |status| counts.of(status)),
                next: None,
            });
        }
        let span = Span::all(Order::Newest).past(parse_cursor(cursor.as_deref())?);
        Ok(self.find_deliveries(filter, span, usize::MAX)?.into())
    }

    pub(super) fn find_delivery(&self, id: DeliveryId) -> Result<DeliveryRow> {
        self.store.delivery(id)?.map_or_else(|| not_found(format_args!("delivery {id}")), Ok)
    }

    pub(super) fn delivery_detail(&self, id: DeliveryId) -> Result<DeliveryDetail> {
        let row = self.find_delivery(id)?;
        let mut tries = self.store.tries_of(&row, TRIES_SHOWN)?;
        tries.extend(self.unended_try(&row));
        let delivery = self.show_delivery(row, &self.store.event_of(id.event)?)?;
        let body = self.store.delivery_body(id)?.map(|body| with_placeholders(&body).into_owned());
        Ok(DeliveryDetail { delivery, tries, body })
    }

    /// A try that has begun, and that is either in flight or was cut short.
    fn unended_try(&self, row: &DeliveryRow) -> Option<Try> {
        let started = row.started?;
        Some(match self.flights.get(row.id) {
            None => interrupted(row),
            Some(_) => Try {
                outcome: Outcome::InFlight,
                took_ms: self.now.since(started).as_millis() as u32,
                answer: String::new(),
                next_at: None,
                ..interrupted(row)
            },
        })
    }

    pub(super) fn show_delivery(&self, row: DeliveryRow, event: &EventRow) -> Result<Delivery> {
        let unended = self.unended_try(&row);
        let is_in_flight = unended.as_ref().is_some_and(|unended| unended.outcome == Outcome::InFlight);
        let unended_mark =
            unended.as_ref().map(|_| if is_in_flight { Mark::InFlight } else { Mark::Uncounted });
        let config = self.rules.settings.config.destinations.get(&row.destination);
        let allowed = config.and_then(|config| config.retry.clone()).unwrap_or_default().tries();
        let is_waiting = row.status == DeliveryStatus::Waiting;
        let holds_line = row.status == DeliveryStatus::Failed && config.is_some_and(|config| config.ordered);
        Ok(Delivery {
            id: row.id,
            event: event.id,
            source: event.source.clone(),
            event_type: event.event_type.clone(),
            sender_id: event.sender_id.clone(),
            received_at: event.received_at,
            key: row.key,
            status: row.status,
            wait: if is_waiting { Some(self.reason_for_waiting(&row)?) } else { None },
            tries: row.tries,
            tries_left: if is_waiting {
                allowed.saturating_sub(row.used).max(1) - u32::from(is_in_flight)
            } else {
                0
            },
            marks: row.marks.iter().chain(unended_mark).collect(),
            last_try: unended.filter(|_| !is_in_flight).or(row.last_try),
            note: row.note,
            holds_key: event.key.clone().filter(|_| holds_line),
            replay: row.replay,
            destination: row.destination,
        })
    }

    fn reason_for_waiting(&self, row: &DeliveryRow) -> Result<Wait> {
        if let Some(since) = row.started.filter(|_| self.flights.get(row.id).is_some()) {
            return Ok(Wait::InFlight { since });
        }
        let Some(destination) = self.rules.destinations.get(&row.destination) else {
            return Ok(Wait::NoAddress);
        };
        let due = row.due.unwrap_or(self.now);
        if self.is_paused(&row.destination, destination) {
            return Ok(Wait::Paused);
        }
        if due == PARKED
            && let Some(head) = self.head_of_line(row)?
        {
            return Ok(Wait::Behind { delivery: head.id, failed: head.status == DeliveryStatus::Failed });
        }
        Ok(match self.probe_at(&row.destination, destination) {
            Some(probe_at) => Wait::Breaker { probe_at },
            None if due > self.now => {
                let last_ended = row
                    .last_try
                    .as_ref()
                    .map(|last| last.started_at + std::time::Duration::from_millis(last.took_ms.into()));
                Wait::Retry { since: row.started.or(last_ended).unwrap_or(self.now), at: due }
            }
            None if destination.policy.rate.is_some() => Wait::Rate,
            None => Wait::Queued { since: due },
        })
    }

    pub(super) fn resend_one(&mut self, &ResendDelivery { id, again }: &ResendDelivery) -> Result<Done> {
        let row = self.find_delivery(id)?;
        let destination = row.destination.clone();
        if row.status == DeliveryStatus::Delivered && !again {
            return unchanged(format!("{id} was delivered to {destination} already."));
        }
        match self.resend(row, &self.store.event_of(id.event)?)? {
            Resent::Afresh => self.done(format!("Resent {id} to {destination}.")),
            Resent::Sooner => self.done(format!("Brought the next try of {id} to {destination} forward.")),
            Resent::UnderWay => unchanged(format!("{id} is on its way to {destination} already.")),
            Resent::StillBroken(cause) => {
                unchanged(format!("{id} was not resent. {cause} Mend the route and apply it first."))
            }
            Resent::NoLongerRouted => {
                self.done(format!("Cancelled {id}: today's routes no longer send it to {destination}."))
            }
            Resent::Erased => refuse(
                ErrorCode::Conflict,
                format!("The body of {} was erased, so it cannot be sent.", id.event),
            ),
            Resent::NoAddress => refuse(
                ErrorCode::Conflict,
                format!("{destination} has no address now. Give it one, or cancel {id}."),
            ),
        }
    }

    pub(super) fn cancel_one(&mut self, id: DeliveryId) -> Result<Done> {
        let row = self.find_delivery(id)?;
        let (destination, status) = (row.destination.clone(), row.status);
        match self.cancel(row, "Cancelled by an operator.")? {
            true => self.done(format!("Cancelled {id} to {destination}.")),
            false => unchanged(format!("{id} is {status} already.")),
        }
    }

    pub(super) fn list_ledger(&self, list: &ListLedger) -> Result<Page<LedgerEntry>> {
        self.destination_config(&list.name)?;
        newest(list.cursor, list.limit, |span, limit| self.store.ledger(&list.name, span, limit))
    }
}
