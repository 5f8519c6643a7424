//! Reading deliveries. This table is also the queue: see the `queue` index.

use switchboard_shared::{DeliveryId, EventId, IdempotencyKey, Name, Timestamp, model::DeliveryStatus};

use super::{Span, Store, column::Columns, tries::read_try};
use crate::base::{Delivery, Error, Marks, Overflow, Progress, Result, State};

/// The `due` column of a blocked delivery: after every real time, but still in the `queue` index.
pub(super) const BLOCKED: Timestamp = Timestamp::from_millis(1 << 52);

macro_rules! select {
    ($($rest:expr),*) => {
        concat!(
            "SELECT event, number, destination, idempotency_key, ordering_key, replay, status,
                coalesce(lease_ends, due), started, tries, counted_tries, interruptions, resends, misrouted, note, marks,
                last_try, (SELECT text FROM texts WHERE id = answer_text), answer_text, length(body),
                body_text IS NOT NULL FROM deliveries ",
            $($rest),*
        )
    };
}

/// Leaves out a row whose id is damaged. Nothing could update it, so it would head its queue for ever.
macro_rules! has_id {
    () => {
        " +event BETWEEN 0 AND 9007199254740991 AND +number BETWEEN 0 AND 4294967295 "
    };
}

fn read_id(row: &mut Columns) -> Result<DeliveryId> {
    Ok(DeliveryId { event: row.next()?, number: row.next()? })
}

/// Reads the columns `status`, `due` and `started`.
fn read_state(row: &mut Columns) -> Result<State> {
    let status = row.next_or(None)?;
    let (due, started) = (row.next_or(Some(Timestamp::EPOCH))?, row.next_or(None)?);
    Ok(match (status, due, started) {
        (Some(DeliveryStatus::Delivered), None, _) => State::Delivered,
        (Some(DeliveryStatus::Cancelled), None, try_started) => State::Cancelled { try_started },
        (_, None, _) => State::Failed,
        (_, Some(BLOCKED), _) => State::Blocked,
        (_, Some(until), Some(started)) => State::Leased { started, until },
        (_, Some(due), None) => State::Scheduled { due },
    })
}

/// A column that cannot be read gets a stand-in, and marks the delivery as damaged.
fn read(row: &mut Columns) -> Result<Delivery> {
    let id = read_id(row)?;
    let destination = row.next_or_else(Name::unreadable)?;
    let key_from_id = IdempotencyKey((id.event.0.number() as u128) << 32 | u128::from(id.number));
    let (idempotency_key, ordering_key, is_replay) =
        (row.next_or(key_from_id)?, row.next_or(None)?, row.next_or(false)?);
    let progress = Progress {
        state: read_state(row)?,
        tries: row.next_or(0)?,
        counted_tries: row.next_or(0)?,
        interruptions: row.next_or(0)?,
        resends: row.next_or(0)?,
        is_misrouted: row.next_or(true)?,
        note: row.next_or(None)?,
    };
    let mut delivery = Delivery::new(id, destination, idempotency_key, progress);
    (delivery.ordering_key, delivery.is_replay) = (ordering_key, is_replay);
    delivery.marks = Marks(row.next_if_readable()?.unwrap_or_default());
    delivery.last_try = read_try(row)?;
    let (answer, inline_body_bytes): (_, Option<usize>) = (row.next_if_readable()?, row.next()?);
    delivery.overflow = Overflow { answer, inline_body_bytes: inline_body_bytes.unwrap_or(0) };
    delivery.is_templated = row.next()? || inline_body_bytes.is_some();
    delivery.is_damaged = row.is_damaged();
    Ok(delivery)
}

impl Store {
    pub fn delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        self.one(select!("WHERE event = ? AND number = ?"), params![id.event, id.number], read)
    }

    pub fn deliveries_of(&self, event: EventId) -> Result<Vec<Delivery>> {
        self.all(select!("WHERE event = ? AND", has_id!(), "ORDER BY number"), params![event], read)
    }

    pub fn statuses_of(&self, event: EventId) -> Result<Vec<DeliveryStatus>> {
        self.all("SELECT status FROM deliveries WHERE event = ?", params![event], |row| {
            row.next_or(DeliveryStatus::Failed)
        })
    }

    /// The latest deliveries of the events in `span`, newest first.
    pub fn latest_deliveries(&self, span: Span, limit: usize) -> Result<Vec<Delivery>> {
        let statement =
            select!("WHERE event > ? AND event < ? AND", has_id!(), "ORDER BY event DESC LIMIT +?");
        self.all(statement, params![span.after.serial, span.before.serial, limit], read)
    }

    /// The head of a destination's queue. It can include a delivery that was leased in place, whose lease has not
    /// expired: see [`super::DeliveryWriter::lease_in_place`].
    pub fn due_deliveries(&self, destination: &Name, now: Timestamp, limit: usize) -> Result<Vec<Delivery>> {
        let statement = select!(
            "WHERE destination = ? AND due <= ? AND",
            has_id!(),
            "ORDER BY due, event, number LIMIT +?"
        );
        self.all(statement, params![destination, now, limit], read)
    }

    /// The destinations that have waiting deliveries. It reads one index entry for each.
    pub fn destinations_with_backlog(&self) -> Result<Vec<Name>> {
        let statement = "SELECT destination FROM deliveries INDEXED BY queue
            WHERE destination > ? AND due IS NOT NULL ORDER BY destination LIMIT 1";
        let (mut names, mut after) = (Vec::new(), String::new());
        while let Some(next) = self.one(statement, params![after], |row| row.next_if_readable::<String>())?.flatten()
            // Text that is not UTF-8 reads as other text, which could be found again.
            && next > after
        {
            names.extend(next.parse());
            after = next;
        }
        Ok(names)
    }

    pub fn has_waiting(&self, destination: &Name) -> Result<bool> {
        let statement = "SELECT 1 FROM deliveries WHERE destination = ? AND due IS NOT NULL LIMIT 1";
        Ok(self.one(statement, params![destination], |_| Ok(()))?.is_some())
    }

    pub fn next_due(&self, destination: &Name) -> Result<Option<Timestamp>> {
        self.next_due_after(destination, Timestamp::from_millis(-BLOCKED.millis()))
    }

    pub fn next_due_after(&self, destination: &Name, time: Timestamp) -> Result<Option<Timestamp>> {
        let statement = concat!(
            "SELECT due FROM deliveries WHERE destination = ? AND due > ? AND due < ? AND",
            has_id!(),
            "ORDER BY due LIMIT 1"
        );
        self.one(statement, params![destination, time, BLOCKED], |row| row.next_or(Timestamp::EPOCH))
    }

    pub fn next_due_besides(&self, destination: &Name, id: DeliveryId) -> Result<Option<Timestamp>> {
        let statement = concat!(
            "SELECT due FROM deliveries WHERE destination = ? AND due < ? AND (event, number) != (?, ?) AND",
            has_id!(),
            "ORDER BY due LIMIT 1"
        );
        let parameters = params![destination, BLOCKED, id.event, id.number];
        self.one(statement, parameters, |row| row.next_or(Timestamp::EPOCH))
    }

    /// The oldest of the first `limit` in a destination's queue.
    pub fn oldest_waiting(&self, destination: &Name, limit: usize) -> Result<Option<DeliveryId>> {
        let statement = concat!(
            "SELECT event, number FROM (SELECT event, number FROM deliveries
                WHERE destination = ? AND due IS NOT NULL AND",
            has_id!(),
            "ORDER BY due LIMIT +?) ORDER BY event LIMIT 1"
        );
        self.one(statement, params![destination, limit], read_id)
    }

    /// The earliest waiting or failed delivery with this ordering key.
    pub fn first_unfinished(&self, destination: &Name, ordering_key: &str) -> Result<Option<Delivery>> {
        let statement = select!(
            "INDEXED BY lines WHERE destination = ? AND ordering_key = ? AND status < 2 AND",
            has_id!(),
            "ORDER BY event, number LIMIT 1"
        );
        self.one(statement, params![destination, ordering_key], read)
    }

    /// What a template made for this delivery, if one did.
    pub fn templated_body(&self, delivery: &Delivery) -> Result<Option<String>> {
        if !delivery.is_templated {
            return Ok(None);
        }
        let statement = "SELECT coalesce(body, (SELECT text FROM texts WHERE id = body_text))
            FROM deliveries WHERE event = ? AND number = ?";
        let body = self.one(statement, params![delivery.id.event, delivery.id.number], |row| row.next())?;
        body.map(Some).ok_or_else(|| Error::damaged("a templated body is missing"))
    }

    /// How many deliveries each destination has in each status. It reads the whole table.
    pub fn recount_deliveries(&self) -> Result<Vec<(Name, DeliveryStatus, u64)>> {
        self.all("SELECT destination, status, count(*) FROM deliveries GROUP BY 1, 2", &[], |row| {
            Ok((row.next_or_else(Name::unreadable)?, row.next_or(DeliveryStatus::Failed)?, row.next()?))
        })
    }
}
