//! Deliveries. This table is also the queue: see the `queue` index.

use std::time::Duration;

use switchboard_shared::{
    DeliveryId, EventId, IdempotencyKey, Name, Timestamp,
    model::{DeliveryStatus, Try},
};

use super::{
    EventRow, Marks, Span, Store,
    column::{Columns, Json},
};
use crate::error::Result;

/// The `due` of a delivery that waits behind another with the same key.
pub const PARKED: Timestamp = Timestamp::from_millis(1 << 52);

#[derive(Debug, Clone)]
pub struct DeliveryRow {
    pub id: DeliveryId,
    pub destination: Name,
    pub key: IdempotencyKey,
    /// Its event's source and key.
    pub line: Option<String>,
    pub replay: bool,
    pub status: DeliveryStatus,
    /// When to try next. During a try, when that try counts as interrupted.
    pub due: Option<Timestamp>,
    /// When the try in flight began.
    pub started: Option<Timestamp>,
    /// How many tries have begun.
    pub tries: u32,
    /// How many of the schedule's tries are used up.
    pub used: u32,
    /// How many tries in a row were interrupted.
    pub interruptions: u32,
    /// How often a person has had it start again.
    pub resends: u32,
    /// Whether a filter or template failed, so that a resend has to route it again.
    pub misrouted: bool,
    pub marks: Marks,
    pub note: Option<String>,
    pub last_try: Option<Try>,
    /// Whether the row holds a body of its own.
    pub templated: bool,
}

macro_rules! select {
    ($($rest:literal),*) => {
        concat!(
            "SELECT event, number, destination, key, line, replay, status, coalesce(claim_ends, due), started, tries,
                used, interruptions, resends, misrouted, marks, note, last_try, body IS NOT NULL FROM deliveries ",
            $($rest),*
        )
    };
}

fn read_id(row: &mut Columns) -> Result<DeliveryId> {
    Ok(DeliveryId { event: row.next()?, number: row.next()? })
}

impl DeliveryRow {
    /// A delivery that nothing has happened to yet.
    pub fn new(event: &EventRow, number: u32, destination: Name, key: IdempotencyKey) -> Self {
        Self {
            id: DeliveryId { event: event.id, number },
            destination,
            key,
            line: event.line(),
            replay: false,
            status: DeliveryStatus::Waiting,
            due: None,
            started: None,
            tries: 0,
            used: 0,
            interruptions: 0,
            resends: 0,
            misrouted: false,
            marks: Marks::default(),
            note: None,
            last_try: None,
            templated: false,
        }
    }

    fn read(row: &mut Columns) -> Result<Self> {
        Ok(Self {
            id: read_id(row)?,
            destination: row.next()?,
            key: row.next()?,
            line: row.next()?,
            replay: row.next()?,
            status: row.next()?,
            due: row.next()?,
            started: row.next()?,
            tries: row.next()?,
            used: row.next()?,
            interruptions: row.next()?,
            resends: row.next()?,
            misrouted: row.next()?,
            marks: row.next()?,
            note: row.next()?,
            // A damaged record of a try must not stop the queue.
            last_try: row.next::<Option<String>>()?.and_then(|json| serde_json::from_str(&json).ok()),
            templated: row.next()?,
        })
    }
}

impl Store {
    /// Stores a delivery that has no ended try.
    pub fn insert_delivery(&self, delivery: &DeliveryRow, body: Option<&str>) -> Result<()> {
        let DeliveryRow {
            id,
            destination,
            key,
            line,
            replay,
            status,
            due,
            started,
            tries,
            misrouted,
            note,
            ..
        } = delivery;
        self.execute(
            "INSERT INTO deliveries
                (event, number, destination, key, line, replay, status, due, started, tries, misrouted, note, body)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![id.event, id.number, destination, key, line, replay, status, due, started, tries, misrouted, note, body],
        )
        .map(drop)
    }

    pub fn update_delivery(&self, delivery: &DeliveryRow) -> Result<()> {
        let DeliveryRow { id, status, due, started, tries, used, interruptions, resends, .. } = delivery;
        let DeliveryRow { misrouted, marks, note, .. } = delivery;
        let last_try = delivery.last_try.as_ref().map(Json);
        self.execute(
            "UPDATE deliveries SET status = ?, due = ?, claim_ends = NULL, started = ?, tries = ?, used = ?,
                interruptions = ?, resends = ?, misrouted = ?, marks = ?, note = ?, last_try = ?
            WHERE event = ? AND number = ?",
            params![
                status,
                due,
                started,
                tries,
                used,
                interruptions,
                resends,
                misrouted,
                marks,
                note,
                last_try,
                id.event,
                id.number
            ],
        )
        .map(drop)
    }

    /// Leaves the status alone, which saves rewriting the entry in `lines`.
    pub fn update_schedule(&self, delivery: &DeliveryRow) -> Result<()> {
        let DeliveryRow { id, due, started, tries, .. } = delivery;
        let statement = "UPDATE deliveries SET due = ?, claim_ends = NULL, started = ?, tries = ?
            WHERE event = ? AND number = ?";
        self.execute(statement, params![due, started, tries, id.event, id.number]).map(drop)
    }

    /// Saves rewriting the entry in `queue` as well. So [`Self::due_deliveries`] gives it before its time.
    pub fn claim_in_place(&self, delivery: &DeliveryRow) -> Result<()> {
        let DeliveryRow { id, due, started, tries, .. } = delivery;
        let statement =
            "UPDATE deliveries SET claim_ends = ?, started = ?, tries = ? WHERE event = ? AND number = ?";
        self.execute(statement, params![due, started, tries, id.event, id.number]).map(drop)
    }

    pub fn delivery(&self, id: DeliveryId) -> Result<Option<DeliveryRow>> {
        self.one(select!("WHERE event = ? AND number = ?"), params![id.event, id.number], DeliveryRow::read)
    }

    pub fn deliveries_of(&self, event: EventId) -> Result<Vec<DeliveryRow>> {
        self.all(select!("WHERE event = ? ORDER BY number"), params![event], DeliveryRow::read)
    }

    pub fn statuses_of(&self, event: EventId) -> Result<Vec<DeliveryStatus>> {
        self.all("SELECT status FROM deliveries WHERE event = ?", params![event], |row| row.next())
    }

    /// The latest deliveries of the events in `span`.
    pub fn latest_deliveries(&self, span: Span, limit: usize) -> Result<Vec<DeliveryRow>> {
        let statement = select!("WHERE event > ? AND event < ? ORDER BY event DESC LIMIT +?");
        self.all(statement, params![span.after.serial, span.before.serial, limit], DeliveryRow::read)
    }

    pub fn due_deliveries(
        &self,
        destination: &Name,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<DeliveryRow>> {
        let statement = select!("WHERE destination = ? AND due <= ? ORDER BY due, event, number LIMIT +?");
        self.all(statement, params![destination, now, limit], DeliveryRow::read)
    }

    pub fn next_due(&self, destination: &Name) -> Result<Option<Timestamp>> {
        self.next_due_after(destination, Timestamp::from_millis(-1))
    }

    pub fn next_due_after(&self, destination: &Name, time: Timestamp) -> Result<Option<Timestamp>> {
        let statement =
            "SELECT due FROM deliveries WHERE destination = ? AND due > ? AND due < ? ORDER BY due LIMIT 1";
        self.one(statement, params![destination, time, PARKED], |row| row.next())
    }

    pub fn next_due_besides(&self, destination: &Name, id: DeliveryId) -> Result<Option<Timestamp>> {
        let statement = "SELECT due FROM deliveries
            WHERE destination = ? AND due < ? AND (event, number) != (?, ?) ORDER BY due LIMIT 1";
        self.one(statement, params![destination, PARKED, id.event, id.number], |row| row.next())
    }

    /// The oldest of the first `limit` in a destination's queue.
    pub fn oldest_waiting(&self, destination: &Name, limit: usize) -> Result<Option<DeliveryId>> {
        let statement = "SELECT event, number FROM
            (SELECT event, number FROM deliveries WHERE destination = ? AND due IS NOT NULL ORDER BY due LIMIT +?)
            ORDER BY event LIMIT 1";
        self.one(statement, params![destination, limit], read_id)
    }

    /// The earliest waiting or failed delivery in a line.
    pub fn head_of_line(&self, destination: &Name, line: &str) -> Result<Option<DeliveryRow>> {
        let statement = select!(
            "INDEXED BY lines WHERE destination = ? AND line = ? AND status < 2 ORDER BY event, number LIMIT 1"
        );
        self.one(statement, params![destination, line], DeliveryRow::read)
    }

    pub fn unpark_all(&self, destination: &Name, now: Timestamp) -> Result<()> {
        let statement = "UPDATE deliveries SET due = ? WHERE destination = ? AND due = ?";
        self.execute(statement, params![now, destination, PARKED]).map(drop)
    }

    /// Makes whatever is due after `now` due earlier by `by`, but not before `now`.
    pub fn bring_forward(&self, destination: &Name, by: Duration, now: Timestamp) -> Result<()> {
        let statement =
            "UPDATE deliveries SET due = min(due, max(due - ?1, ?2)), claim_ends = max(claim_ends - ?1, ?2),
                started = iif(started > ?2, started - ?1, started)
            WHERE destination = ?3 AND due < ?4 AND coalesce(claim_ends, due) > ?2";
        self.execute(statement, params![by.as_millis() as u64, now, destination, PARKED]).map(drop)
    }

    pub fn delivery_body(&self, id: DeliveryId) -> Result<Option<String>> {
        let statement = "SELECT body FROM deliveries WHERE event = ? AND number = ?";
        Ok(self.one(statement, params![id.event, id.number], |row| row.next())?.flatten())
    }

    pub fn set_delivery_body(&self, id: DeliveryId, body: Option<&str>) -> Result<()> {
        let statement = "UPDATE deliveries SET body = ? WHERE event = ? AND number = ?";
        self.execute(statement, params![body, id.event, id.number]).map(drop)
    }

    /// Drops whatever an event's deliveries could hold of its body.
    pub fn strip_deliveries(&self, event: EventId) -> Result<()> {
        let statements = [
            "UPDATE deliveries SET body = NULL, note = iif(misrouted, NULL, note),
                last_try = iif(json_valid(last_try), json_set(last_try, '$.answer', ''), NULL) WHERE event = ?",
            "UPDATE earlier_tries SET try = iif(json_valid(try), json_set(try, '$.answer', ''), '') WHERE event = ?",
        ];
        statements.into_iter().try_for_each(|statement| self.execute(statement, params![event]).map(drop))
    }

    /// Removes a delivery with its tries and its line in a ledger.
    pub fn delete_delivery(&self, delivery: &DeliveryRow) -> Result<()> {
        let DeliveryRow { id, destination, key, .. } = delivery;
        if delivery.tries > 1 {
            self.execute(
                "DELETE FROM earlier_tries WHERE event = ? AND delivery = ?",
                params![id.event, id.number],
            )?;
        }
        self.execute(
            "DELETE FROM ledger WHERE destination = ? AND event = ? AND key = ?",
            params![destination, id.event, key],
        )?;
        self.execute("DELETE FROM deliveries WHERE event = ? AND number = ?", params![id.event, id.number])
            .map(drop)
    }
}
