//! The tables, and the way from any released format to the present one.
//!
//! Cloudflare bills each row and index entry written, so an index has to earn its place. Ids sort by
//! time and a delivery's id starts with its event's, which saves the indexes on both.

use switchboard_shared::api::ErrorCode;

use super::{Meta, Store, format_2};
use crate::base::{Result, refuse};

/// Format N is what the first N migrations build. A released one never changes: add another.
const MIGRATIONS: &[Migration] = &[(FORMAT_1, |_| Ok(())), (format_2::STATEMENTS, format_2::convert)];

/// The statements that change the tables, and then the conversion of their rows.
type Migration = (&'static [&'static str], fn(&Store) -> Result<()>);

/// Format 2 renames some of these columns, and adds two tables: see `format_2.rs`.
const FORMAT_1: &[&str] = &[
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    // `body` is LZ4, or null when the body is in `parts` or gone. `kept`: 0 whole, 1 without body, 2 id only.
    "CREATE TABLE events (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, sender_id TEXT NOT NULL, type TEXT NOT NULL, key TEXT,
        received_at INTEGER NOT NULL, size INTEGER NOT NULL, kept INTEGER NOT NULL,
        headers TEXT NOT NULL, body BLOB)",
    "CREATE UNIQUE INDEX stored_once ON events (sender_id, source)",
    "CREATE TABLE parts (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL)",
    // `status`: 0 waiting, 1 failed, 2 delivered, 3 cancelled. `due` is set exactly while it is waiting.
    // `claim_ends` stands in for `due` during a try that left its entry in `queue` where it was.
    "CREATE TABLE deliveries (
        event INTEGER NOT NULL, number INTEGER NOT NULL, destination TEXT NOT NULL, key TEXT NOT NULL,
        line TEXT, replay INTEGER NOT NULL DEFAULT 0, status INTEGER NOT NULL,
        due INTEGER, started INTEGER, claim_ends INTEGER,
        tries INTEGER NOT NULL, used INTEGER NOT NULL DEFAULT 0, interruptions INTEGER NOT NULL DEFAULT 0,
        resends INTEGER NOT NULL DEFAULT 0, misrouted INTEGER NOT NULL DEFAULT 0,
        marks TEXT NOT NULL DEFAULT '', note TEXT, last_try TEXT, body TEXT,
        PRIMARY KEY (event, number)) WITHOUT ROWID",
    "CREATE INDEX queue ON deliveries (destination, due) WHERE due IS NOT NULL",
    "CREATE INDEX failed ON deliveries (event, number) WHERE status = 1",
    "CREATE INDEX lines ON deliveries (destination, line, event, number) WHERE line IS NOT NULL AND status < 2",
    // The latest try lives in its delivery, so one that succeeds at once writes nothing here.
    // With `same_answer`, its answer is that of the try after it: a long one would take a page for each try.
    "CREATE TABLE earlier_tries (
        event INTEGER NOT NULL, delivery INTEGER NOT NULL, number INTEGER NOT NULL, try TEXT NOT NULL,
        same_answer INTEGER NOT NULL, PRIMARY KEY (event, delivery, number)) WITHOUT ROWID",
    "CREATE TABLE ledger (
        destination TEXT NOT NULL, event INTEGER NOT NULL, key TEXT NOT NULL, delivery INTEGER NOT NULL,
        turned_away INTEGER NOT NULL, applied_at INTEGER, repeats INTEGER NOT NULL,
        PRIMARY KEY (destination, event, key)) WITHOUT ROWID",
    "CREATE TABLE refusals (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, bytes INTEGER NOT NULL, refusal TEXT NOT NULL,
        headers TEXT NOT NULL, body BLOB)",
    "CREATE INDEX refused ON refusals (source, id, bytes)",
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, running INTEGER NOT NULL, job TEXT NOT NULL)",
    "CREATE TABLE actions (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, text TEXT NOT NULL)",
];

impl Store {
    /// Brings the database to the present format. One that it cannot read is left untouched.
    pub fn migrate(&self) -> Result<()> {
        let tables: Vec<String> = self.all(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 1) != '_'",
            &[],
            |row| row.next(),
        )?;
        let format: usize = match tables.iter().any(|table| table == "meta") {
            true => self.meta(Meta::Format)?.unwrap_or(0),
            false => 0,
        };
        if format == 0 && !tables.is_empty() {
            return refuse(
                ErrorCode::Unavailable,
                "This database is not Switchboard's. Use another data folder.",
            );
        }
        let Some(pending) = MIGRATIONS.get(format..) else {
            let message = format!(
                "This data has storage format {format}, from a newer Switchboard; this one reads up to {}. \
                 Upgrade Switchboard. The data was not touched.",
                MIGRATIONS.len()
            );
            return refuse(ErrorCode::Unavailable, message);
        };
        if pending.is_empty() {
            return Ok(());
        }
        for (statements, convert) in pending {
            statements.iter().try_for_each(|statement| self.execute(statement, &[]).map(drop))?;
            convert(self)?;
        }
        self.set_meta(Meta::Format, &MIGRATIONS.len())
    }
}
