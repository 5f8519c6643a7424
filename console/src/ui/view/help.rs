//! The keys of the screen in view.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint::Fill, Layout},
    widgets::{Clear, Widget},
};

use super::{
    chrome::key_label,
    look::{self, ACCENT, BAD, GOOD, KEY, MUTED, PLAIN, STRONG, WARNING},
    parts::{self, Text, joined, keyed, line, padded, span},
};
use crate::{
    text,
    ui::help::{Entry, Sheet},
};

pub fn draw(buffer: &mut Buffer, sheet: &Sheet, top: usize) {
    let (area, top) = (sheet.area(), top.min(sheet.hidden()));
    let note = match (top, sheet.hidden() - top) {
        (0, 0) => String::new(),
        (above, 0) => format!("↑ {above} more, `k` scrolls"),
        (_, below) => format!("↓ {below} more, `j` scrolls"),
    };
    look::fade(buffer, sheet.behind);
    Clear.render(area, buffer);
    let inside = padded(parts::panel(buffer, area, line("Keys", KEY), keyed(&note, MUTED)));
    let places = Layout::horizontal(sheet.columns.iter().map(|_| Fill(1))).spacing(1).split(inside);
    for (column, place) in sheet.columns.iter().zip(places.iter()) {
        parts::put_lines(buffer, *place, column.iter().skip(top).map(describe));
    }
}

fn describe(entry: &Entry) -> Text {
    let meaning = |sign, style, words| joined([line(sign, style), line(words, PLAIN)], " ");
    match entry {
        Entry::Heading(heading) => line(heading, STRONG),
        Entry::Key(binding) => {
            let keys: Vec<_> = binding.keys.split(' ').take(2).map(key_label).collect();
            Text::from(vec![span(text::pad(&keys.join(" "), 11) + " ", KEY), span(binding.help, PLAIN)])
        }
        Entry::Gap => Text::default(),
        Entry::CommonMarks => joined(
            [meaning("✓", GOOD, "delivered"), meaning("✗", BAD, "failed"), meaning("·", MUTED, "to come")],
            "  ",
        ),
        Entry::RareMarks => {
            joined([meaning("◐", ACCENT, "in flight"), meaning("○", WARNING, "failed, not counted")], "  ")
        }
    }
}
