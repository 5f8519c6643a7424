//! Where a person is in a document, and what they have folded.

use std::collections::BTreeSet;

use switchboard_shared::{DeliveryId, EventId, RefusalId};

use super::{Motion, document::Document};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Topic {
    Delivery(DeliveryId),
    Event(EventId),
    Refusal(RefusalId),
}

#[derive(Debug, Default)]
pub struct Position {
    pub row: usize,
    /// The line of the panel that the row is on.
    pub line: usize,
    pub folded: BTreeSet<usize>,
    pub search: String,
}

impl Position {
    pub fn after(&self, document: &Document, row: usize) -> Option<usize> {
        let last_hidden = if self.folded.contains(&row) { document.partner(row).max(row) } else { row };
        (last_hidden + 1 < document.len()).then_some(last_hidden + 1)
    }

    pub fn before(&self, document: &Document, row: usize) -> Option<usize> {
        let previous = row.checked_sub(1)?;
        let opener = document.partner(previous).min(previous);
        Some(if self.folded.contains(&opener) { opener } else { previous })
    }

    pub fn go(&mut self, document: &Document, motion: Motion, height: usize) {
        let last_line = height.saturating_sub(1);
        match motion {
            Motion::First => (self.row, self.line) = (0, 0),
            Motion::Last => {
                (self.row, self.line) = (self.before(document, document.len()).unwrap_or(0), last_line);
            }
            _ => {
                for _ in 0..motion.distance(height) {
                    let (row, line) = if motion.is_upward() {
                        (self.before(document, self.row), self.line.saturating_sub(1))
                    } else {
                        (self.after(document, self.row), last_line.min(self.line + 1))
                    };
                    (self.row, self.line) = (row.unwrap_or(self.row), line);
                }
            }
        }
    }

    pub fn toggle_fold(&mut self, document: &Document) {
        if let Some(opener) = document.fold_around(self.row)
            && !self.folded.remove(&opener)
        {
            self.folded.insert(opener);
            self.line = self.line.saturating_sub(self.row - opener);
            self.row = opener;
        }
    }

    /// Shows only the top level of the JSON, or everything again.
    pub fn toggle_outline(&mut self, document: &Document) {
        const INSIDE_THE_ROOT: u16 = 2;
        if !self.folded.is_empty() {
            return self.folded.clear();
        }
        let opens = |&row: &usize| document.row(row).depth == INSIDE_THE_ROOT && document.partner(row) > row;
        self.folded = (0..document.len()).filter(opens).collect();
        let hiding =
            self.folded.range(..self.row).next_back().filter(|&&row| document.partner(row) >= self.row);
        self.row = hiding.copied().unwrap_or(self.row);
    }

    /// Moves to the next match and unfolds what hides it. Returns whether there is one.
    pub fn find(&mut self, document: &Document, forward: bool, height: usize) -> bool {
        let Some(row) = document.find(&self.search, self.row, forward) else { return false };
        self.folded.retain(|&opener| !(opener < row && row <= document.partner(opener)));
        (self.row, self.line) = (row, height / 2);
        true
    }
}
