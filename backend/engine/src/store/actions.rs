//! The log of what operators did.

use std::time::Duration;

use switchboard_shared::{Serial, model::Action};

use super::{Span, Store};
use crate::error::Result;

const KEPT_FOR: Duration = Duration::from_secs(400 * 86_400);

impl Store {
    pub fn insert_action(&self, action: &Action) -> Result<()> {
        self.execute("DELETE FROM actions WHERE id < ?", params![Serial::first_at(action.at - KEPT_FOR)])?;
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
