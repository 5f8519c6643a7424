//! Going through deliveries with their events, for a filter.

use switchboard_shared::{DeliveryId, IdempotencyKey, Name, model::DeliveryStatus};

use super::{EventRow, Span, Store};
use crate::base::Result;

/// Which rows a scan of deliveries goes through.
#[derive(Clone, Copy)]
pub enum Scan {
    All,
    Failed,
    /// Reads the whole queue to sort it, so it is only for a short one.
    Waiting,
}

macro_rules! scan {
    ($span:expr, $index:literal, $condition:literal) => {
        $span.choose(scan!($index, $condition; "DESC"), scan!($index, $condition; "ASC"))
    };
    ($index:literal, $condition:literal; $direction:literal) => {
        concat!(
            "SELECT e.id, e.source, e.sender_id, e.type, e.ordering_key, e.received_at, e.size, e.kept,
                d.number, d.destination, d.status, d.idempotency_key IS ?
            FROM deliveries d ", $index, " CROSS JOIN events e ON e.id = d.event
            WHERE (d.event, d.number) > (?, ?) AND (d.event, d.number) < (?, ?)
                AND +d.number BETWEEN 0 AND 4294967295 ", $condition,
            " ORDER BY d.event ", $direction, ", d.number ", $direction, " LIMIT +?"
        )
    };
}

/// Enough of a delivery to filter it by.
pub struct Scanned {
    pub event: EventRow,
    pub id: DeliveryId,
    pub destination: Name,
    pub status: DeliveryStatus,
    /// Whether its idempotency key is the one that was looked for.
    pub has_idempotency_key: bool,
}

impl Store {
    pub fn scan_deliveries(
        &self,
        scan: Scan,
        idempotency_key: Option<IdempotencyKey>,
        span: Span,
        limit: usize,
    ) -> Result<Vec<Scanned>> {
        let statement = match scan {
            Scan::All => scan!(span, "", ""),
            Scan::Failed => scan!(span, "INDEXED BY failed", "AND d.status = 1"),
            Scan::Waiting => scan!(span, "INDEXED BY queue", "AND d.due IS NOT NULL"),
        };
        let Span { after, before, .. } = span;
        self.all(
            statement,
            params![idempotency_key, after.serial, after.number, before.serial, before.number, limit],
            |row| {
                let event = EventRow::read(row)?;
                let id = DeliveryId { event: event.id, number: row.next()? };
                let (destination, status) =
                    (row.next_or_else(Name::unreadable)?, row.next_or(DeliveryStatus::Failed)?);
                Ok(Scanned { event, id, destination, status, has_idempotency_key: row.next()? })
            },
        )
    }
}
