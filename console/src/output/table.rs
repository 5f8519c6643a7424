//! Tables and labelled values, fitted to the terminal if there is one.

use std::fmt::Display;

use console::{Style, Term};
use serde::Serialize;
use switchboard_shared::Timestamp;

use super::{Format, exact, json_lines};
use crate::text;

const GAP: &str = "  ";
/// No column is squeezed below this.
const NARROWEST: usize = 8;

/// Colour only ever repeats what the words say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn on(self, value: impl Display) -> Cell {
        Cell { text: text::clean(&value.to_string()).into_owned(), tone: self }
    }

    fn paint(self, text: &str) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Good => Style::new().green(),
            Self::Warning => Style::new().yellow(),
            Self::Bad => Style::new().red(),
        };
        style.apply_to(text).to_string()
    }
}

/// One safe line of text.
pub struct Cell {
    text: String,
    tone: Tone,
}

impl<T: Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Tone::Plain.on(value)
    }
}

/// A row of cells, from values of any kinds.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { Vec::from([$($crate::output::Cell::from($value)),*]) };
}
pub(crate) use cells;

/// Something that is listed. The first column names it, and is never cut.
pub trait Row: Serialize {
    const HEADINGS: &[&str];

    fn cells(&self, now: Timestamp) -> Vec<Cell>;
}

/// A list that is printed a page at a time.
pub struct Table {
    format: Format,
    now: Timestamp,
    /// Empty until the headings are printed. Columns widen for later pages, and never narrow.
    widths: Vec<usize>,
}

impl Table {
    pub fn new(format: Format, now: Timestamp) -> Self {
        Self { format, now, widths: Vec::new() }
    }

    /// Prints a whole table after a blank line, if it has any rows.
    pub fn print_below<R: Row>(mut self, items: &[R]) {
        if !items.is_empty() {
            exact(b"\n");
            self.print(items);
        }
    }

    pub fn print<R: Row>(&mut self, items: &[R]) {
        if self.format.json || items.is_empty() {
            return json_lines(items);
        }
        let headings =
            self.widths.is_empty().then(|| R::HEADINGS.iter().map(|name| Tone::Heading.on(name)).collect());
        let rows: Vec<Vec<Cell>> =
            headings.into_iter().chain(items.iter().map(|item| item.cells(self.now))).collect();
        self.widths.resize(R::HEADINGS.len(), 0);
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(text::width(&cell.text));
        }
        let mut widths = self.widths.clone();
        if let Some((_, columns)) = Term::stdout().size_checked() {
            squeeze(&mut widths, columns.into());
        }
        exact(rows.iter().map(|row| layout(row, &widths)).collect::<String>().as_bytes());
    }
}

/// Narrows the widest columns until the table fits.
fn squeeze(widths: &mut [usize], columns: usize) {
    let total = widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1);
    for _ in columns..total {
        match widths.iter_mut().skip(1).max() {
            Some(widest) if *widest > NARROWEST => *widest -= 1,
            _ => break,
        }
    }
}

/// Cells past the last width take the room that they need.
fn layout(row: &[Cell], widths: &[usize]) -> String {
    let mut line = String::new();
    for (column, cell) in row.iter().enumerate() {
        let width = widths.get(column).copied().unwrap_or_else(|| text::width(&cell.text));
        let shown = text::truncate(&cell.text, width, "…");
        if !shown.is_empty() {
            line.push_str(&cell.tone.paint(&shown));
        }
        line.extend([&" ".repeat(width.saturating_sub(text::width(&shown))), GAP]);
    }
    format!("{}\n", line.trim_end())
}

/// One line of cells, with no columns.
pub fn line_of(row: &[Cell]) {
    exact(layout(row, &[]).as_bytes());
}

/// Labelled values, one a line. Empty ones are left out.
pub fn fields<L: Display>(pairs: impl IntoIterator<Item = (L, String)>) {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let rows: Vec<_> = pairs.map(|(label, value)| [Tone::Heading.on(label), value.into()]).collect();
    let width = rows.iter().map(|[label, _]| text::width(&label.text)).max().unwrap_or_default();
    exact(rows.iter().map(|row| layout(row, &[width])).collect::<String>().as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_squeezed_at_its_widest_but_keeps_its_ids() {
        let mut widths = [30, 4, 50, 20];
        squeeze(&mut widths, 80);
        assert_eq!(widths, [30, 4, 20, 20]);
        assert_eq!(layout(&cells!["語", "too\nlong", ""], &[3, 5, 4]), "語   too …\n");
    }
}
