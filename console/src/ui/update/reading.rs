//! Keys on the page of a delivery, event or refusal.

use super::Step;
use crate::{
    text,
    ui::{
        layout,
        state::{Dialog, Document, Field, Position, Tone},
    },
};

/// Terminals drop larger clipboard sequences without a word.
const MOST_COPIED_BYTES: usize = 64 * 1024;

impl Step<'_> {
    /// Runs `change` on the open page, once its document is here.
    pub(super) fn read<T: Default>(&mut self, change: impl FnOnce(&mut Position, &Document) -> T) -> T {
        let Some((topic, mut position)) = self.state.readers.pop() else { return T::default() };
        let result = self.state.document(topic).map(|document| change(&mut position, document));
        self.state.readers.push((topic, position));
        result.unwrap_or_default()
    }

    /// A document that was loaded again can be shorter than it was.
    pub(super) fn stay_inside_the_document(&mut self) {
        self.read(|position, document| {
            position.row = position.row.min(document.len() - 1);
            position.folded.retain(|&row| document.partner(row) > row);
        });
    }

    pub(super) fn ask_for_search(&mut self) {
        self.state.dialog = Some(Dialog::prompt(Field::Search, ""));
    }

    pub(super) fn search(&mut self, text: &str) {
        self.read(|position, _| text.clone_into(&mut position.search));
        if !text.is_empty() {
            self.find(true);
        }
    }

    pub(super) fn find(&mut self, forward: bool) {
        let height = layout::page_height(self.state);
        if !self.read(|position, document| position.find(document, forward, height)) {
            self.say(Tone::Neutral, "No match.");
        }
    }

    pub(super) fn copy_from_document(&mut self) {
        let text = self.read(|position, document| document.excerpt(position.row));
        if text.len() > MOST_COPIED_BYTES {
            self.say(Tone::Bad, "That is too much for a terminal's clipboard. Copy a smaller part.");
        } else {
            self.copy(
                &text::count(text.lines().count() as u64, "line"),
                text::clean_lines(&text).into_owned(),
            );
        }
    }
}
