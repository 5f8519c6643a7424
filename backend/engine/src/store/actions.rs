//! The log of what operators did.

use std::time::Duration;

use switchboard_shared::{Serial, Timestamp, model::Action};

use super::{Span, Store};
use crate::base::Result;

const KEPT_FOR: Duration = Duration::from_secs(400 * 86_400);

impl Store {
    /// Also removes the actions that are too old at `trusted_now`.
    pub fn insert_action(&self, action: &Action, trusted_now: Timestamp) -> Result<()> {
        self.execute("DELETE FROM actions WHERE id < ?", params![Serial::first_at(trusted_now - KEPT_FOR)])?;
        self.execute("INSERT INTO actions VALUES (?, ?, ?)", params![action.id, action.at, action.text])
            .map(drop)
    }

    /// Newest first.
    pub fn actions(&self, span: Span, limit: usize) -> Result<Vec<Action>> {
        let statement = "SELECT id, at, text FROM actions WHERE id < ? ORDER BY id DESC LIMIT +?";
        self.all(statement, params![span.before.serial, limit], |row| {
            Ok(Action { id: row.next()?, at: row.next()?, text: row.next()? })
        })
    }
}
