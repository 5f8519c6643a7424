//! Tables whose columns share the width, give way on a narrow screen and end in an ellipsis.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Rect},
    widgets::Widget,
};
use switchboard_shared::model::Listed;

use super::{
    look::{self, BAD, GOOD, KEY, MUTED, WARNING},
    parts::{self, Text, fit, joined, line},
};
use crate::ui::state::{Link, List, State};

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: Constraint,
    right: bool,
    /// The narrowest table that has room for it.
    from: u16,
}

impl Column {
    pub const fn fixed(title: &'static str, width: u16) -> Self {
        Self { title, width: Constraint::Length(width), right: false, from: 0 }
    }

    pub const fn number(title: &'static str, width: u16) -> Self {
        Self { right: true, ..Self::fixed(title, width) }
    }

    pub const fn share(title: &'static str, weight: u16) -> Self {
        Self { width: Constraint::Fill(weight), ..Self::fixed(title, 0) }
    }

    pub const fn from(self, table_width: u16) -> Self {
        Self { from: table_width, ..self }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Marker {
    pub selected: bool,
    pub marked: bool,
}

/// Draws the titles and as many rows as fit. Only a table that has the keys gets the selection bar.
pub fn draw<const N: usize>(
    buffer: &mut Buffer,
    area: Rect,
    columns: [Column; N],
    rows: impl IntoIterator<Item = (Marker, [Text; N])>,
) {
    let fits = |column: &Column| column.from <= area.width;
    let cells = Rect { x: area.x + 2, width: area.width.saturating_sub(3), ..area };
    let widths = columns.into_iter().filter(fits).map(|column| column.width);
    let places = Layout::horizontal(widths).spacing(if area.width >= 95 { 2 } else { 1 }).split(cells);
    let titles = (Marker::default(), columns.map(|column| line(column.title, MUTED)));
    for (row, (marker, texts)) in area.rows().zip(std::iter::once(titles).chain(rows)) {
        let shown = columns.into_iter().zip(texts).filter(|(column, _)| fits(column));
        for ((column, text), place) in shown.zip(places.iter()) {
            let text = fit(text, place.width.into());
            let text = if column.right { text.right_aligned() } else { text };
            text.render(Rect { y: row.y, height: 1, ..*place }, buffer);
        }
        if marker.marked {
            buffer.set_string(row.x + 1, row.y, "◆", WARNING);
        }
        if marker.selected {
            select(buffer, row);
        }
    }
}

/// The bar, and a pointer for where the bar cannot be seen.
pub fn select(buffer: &mut Buffer, row: Rect) {
    parts::put(buffer, Rect { width: 1, ..row }, line("›", KEY));
    look::select(buffer, row);
}

/// A panel for one of the server's lists.
pub struct ListPanel<'a, T> {
    pub list: &'a List<T>,
    pub title: Text,
    /// Whether the keys move in it.
    pub focused: bool,
    /// What it says when there are no rows.
    pub empty: &'static str,
}

impl<T: Listed + Clone> ListPanel<'_, T> {
    /// `row` gives a row's cells, and whether it is marked.
    pub fn draw<const N: usize>(
        self,
        buffer: &mut Buffer,
        area: Rect,
        state: &State,
        columns: [Column; N],
        row: impl Fn(&T) -> (bool, [Text; N]),
    ) {
        let height = crate::ui::layout::rows_in(area);
        let note = self.note(state, height);
        let inside = parts::panel(buffer, area, self.title, note);
        let list = self.list;
        if list.rows().is_empty() {
            let sentence = match list.error() {
                Some(error) => return parts::centred_text(buffer, inside, error, ""),
                None if list.is_complete() => self.empty,
                None if state.link != Link::Live => "This loads when the link is back.",
                None if list.has_older() => "Searching older rows…",
                None => "Loading…",
            };
            return parts::centred(buffer, inside, sentence);
        }
        let rows = list.visible(height).zip(list.top(height)..).map(|(item, index)| {
            let (marked, cells) = row(item);
            (Marker { selected: self.focused && index == list.index(), marked }, cells)
        });
        draw(buffer, inside, columns, rows);
    }

    fn note(&self, state: &State, height: usize) -> Text {
        let list = self.list;
        if list.rows().is_empty() || !self.focused {
            return Text::default();
        }
        if let Some(error) = list.error() {
            return line(error, BAD);
        }
        let above = match (list.top(height), list.has_newer()) {
            _ if list.follows() && state.link == Link::Live => line("following", GOOD),
            _ if list.follows() => Text::default(),
            (0, false) => parts::keyed("`g` follows", MUTED),
            (_, true) => parts::keyed("↑ more, `g` follows", MUTED),
            (top, false) => parts::keyed(&format!("↑ {top} more, `g` follows"), MUTED),
        };
        let is_short = list.top(height) + height > list.rows().len();
        let below = if is_short && list.has_older() { "searching…" } else { "" };
        joined([parts::any(state.marks() as u64, "marked", WARNING), line(below, MUTED), above], " · ")
    }
}
