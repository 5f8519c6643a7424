//! What the simulated destinations remember, by idempotency key.

use switchboard_shared::{DeliveryId, Name, archive::LedgerLine, model::LedgerEntry};

use super::{Span, Store};
use crate::base::{Delivery, Result};

impl Store {
    pub fn ledger_line(&self, delivery: &Delivery) -> Result<Option<LedgerLine>> {
        self.one(
            "SELECT turned_away, applied_at, repeats FROM ledger WHERE destination = ? AND event = ? AND key = ?",
            params![delivery.destination, delivery.id.event, delivery.idempotency_key],
            |row| Ok(LedgerLine { turned_away: row.next_or(0)?, applied_at: row.next_or(None)?, repeats: row.next_or(0)? }),
        )
    }

    pub fn set_ledger_line(&self, delivery: &Delivery, line: LedgerLine) -> Result<()> {
        let Delivery { id, destination, idempotency_key: key, .. } = delivery;
        self.execute(
            "INSERT OR REPLACE INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![destination, id.event, key, id.number, line.turned_away, line.applied_at, line.repeats],
        )
        .map(drop)
    }

    /// Newest first.
    pub fn ledger(&self, destination: &Name, span: Span, limit: usize) -> Result<Vec<LedgerEntry>> {
        let statement =
            "SELECT l.event, l.delivery, l.key, e.source, e.type, e.sender_id, l.applied_at, l.repeats
            FROM ledger l CROSS JOIN events e ON e.id = l.event
            WHERE l.destination = ?1 AND l.event <= ?2 AND (l.event < ?2 OR l.delivery < ?3)
            ORDER BY l.event DESC, l.delivery DESC LIMIT +?4";
        self.all(statement, params![destination, span.before.serial, span.before.number, limit], |row| {
            Ok(LedgerEntry {
                delivery: DeliveryId { event: row.next()?, number: row.next()? },
                key: row.next()?,
                source: row.next()?,
                event_type: row.next()?,
                sender_id: row.next()?,
                applied_at: row.next()?,
                repeats: row.next()?,
            })
        })
    }
}
