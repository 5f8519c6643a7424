//! A document that folds, wraps and shows what was searched for.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, text::Span};

use super::{
    look::{self, ACCENT, GOOD, MATCH, MUTED, NUMBER, PLAIN, STRONG, WARNING},
    parts::{self, Text, padded, span},
};
use crate::{
    text,
    ui::state::{
        Document, Position,
        document::{DEEPEST_INDENT, Kind, tokens},
    },
};

pub fn draw(buffer: &mut Buffer, area: Rect, document: &Document, position: &Position, focused: bool) {
    let height = usize::from(area.height);
    let lines_of = |row| wrap(document, position, row, padded(area).width);
    let current = lines_of(position.row);
    let later =
        std::iter::successors(position.after(document, position.row), |&row| position.after(document, row));
    let below: Vec<_> = later.flat_map(lines_of).take(height).collect();
    // The row stays on its line, unless that would leave room unused at the bottom.
    let room = height.saturating_sub(current.len());
    let wanted = position.line.max(room.saturating_sub(below.len())).min(room);
    let earlier =
        std::iter::successors(position.before(document, position.row), |&row| position.before(document, row));
    let above: Vec<_> = earlier.flat_map(|row| lines_of(row).into_iter().rev()).take(wanted).collect();
    let bar =
        Rect { y: area.y + above.len() as u16, height: current.len() as u16, ..area }.intersection(area);
    parts::put_lines(buffer, padded(area), above.into_iter().rev().chain(current).chain(below));
    if focused {
        look::select(buffer, bar);
    }
}

/// A row as lines of at most `width` columns.
fn wrap(document: &Document, position: &Position, index: usize, width: u16) -> Vec<Text> {
    let row = document.row(index);
    let folded = position.folded.contains(&index);
    let sign = match (document.partner(index) > index, folded) {
        (false, _) => "  ",
        (true, false) => "▾ ",
        (true, true) => "▸ ",
    };
    let indent = " ".repeat(usize::from(row.depth.min(DEEPEST_INDENT).min(width / 6)) * 2);
    let room = width.saturating_sub(indent.len() as u16 + 2).max(2);
    let mut lines = match row.kind {
        Kind::Plain => parts::wrapped(document.text(index), room)
            .iter()
            .map(|part| lit(part, Vec::new(), &position.search))
            .collect(),
        kind => {
            let text = text::clean(document.text(index));
            let mut line = lit(&text, colours(kind, &text), &position.search);
            if folded {
                let partner = document.partner(index);
                let hidden = text::count((partner - index - 1) as u64, "line");
                line.spans
                    .extend([span(format!(" … {hidden} "), MUTED), span(document.text(partner), MUTED)]);
            }
            break_at(&line, room.into())
        }
    };
    for (number, line) in lines.iter_mut().enumerate() {
        line.spans.insert(0, span(format!("{indent}{}", if number == 0 { sign } else { "  " }), MUTED));
    }
    lines
}

/// Where each style begins.
fn colours(kind: Kind, text: &str) -> Vec<(usize, Style)> {
    match kind {
        Kind::Heading => vec![(0, STRONG)],
        Kind::Field => vec![(0, ACCENT), (text.find(": ").unwrap_or(0), PLAIN)],
        Kind::JsonRest => vec![(0, GOOD)],
        Kind::Plain => Vec::new(),
        Kind::Json => tokens(text)
            .map(|token| match text.as_bytes()[token.start] {
                b'"' if text[token.end..].starts_with(':') => (token.start, ACCENT),
                b'"' => (token.start, GOOD),
                b'-' | b'0'..=b'9' => (token.start, NUMBER),
                b't' | b'f' | b'n' => (token.start, WARNING),
                _ => (token.start, MUTED),
            })
            .collect(),
    }
}

/// `text` in its colours, with what matches `search` lit.
fn lit(text: &str, colours: Vec<(usize, Style)>, search: &str) -> Text {
    let (lowered, search) = (text.to_ascii_lowercase(), search.to_ascii_lowercase());
    let matches = lowered.match_indices(&search).filter(|_| !search.is_empty());
    let matches: Vec<_> = matches.map(|(start, found)| start..start + found.len()).collect();
    let mut cuts: Vec<_> = colours.iter().map(|(start, _)| *start).chain([0, text.len()]).collect();
    cuts.extend(matches.iter().flat_map(|found| [found.start, found.end]));
    cuts.sort_unstable();
    cuts.dedup();
    let style_at = |at: usize| match colours.iter().rfind(|(start, _)| *start <= at) {
        _ if matches.iter().any(|found| found.contains(&at)) => MATCH,
        colour => colour.map_or(PLAIN, |(_, style)| *style),
    };
    cuts.windows(2).map(|cut| Span::styled(text[cut[0]..cut[1]].to_owned(), style_at(cut[0]))).collect()
}

fn break_at(line: &Text, width: usize) -> Vec<Text> {
    let (mut lines, mut current, mut used) = (Vec::new(), Text::default(), 0);
    for letter in line.styled_graphemes(PLAIN) {
        used += text::width(letter.symbol);
        if used > width {
            lines.push(std::mem::take(&mut current));
            used = text::width(letter.symbol);
        }
        match current.spans.last_mut().filter(|last| last.style == letter.style) {
            Some(last) => last.content.to_mut().push_str(letter.symbol),
            None => current.spans.push(Span::styled(letter.symbol.to_owned(), letter.style)),
        }
    }
    lines.push(current);
    lines
}
