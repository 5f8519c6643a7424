//! The keys of the screen in view, straight from the key table.

use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    widgets::{Clear, Widget},
};

use super::{
    chrome::key_label,
    look::{self, ACCENT, BAD, GOOD, KEY, MUTED, PLAIN, STRONG, WARNING},
    parts::{self, Text, joined, line, padded, span},
};
use crate::{
    text,
    ui::{
        keys::{self, BINDINGS, Binding, Place},
        state::State,
    },
};

pub fn draw(buffer: &mut Buffer, over: Rect, state: &State) {
    let here = keys::page(state);
    let heading = if let Place::On(screen) = here { screen.to_string() } else { "This page".to_owned() };
    let mut left = section(&heading, here);
    if state.tour.is_some() {
        left.extend(section("Demo", Place::Demo));
    }
    let mut right = section("Everywhere", Place::Browsing);
    right.extend(entries(Place::Anywhere));
    right.extend([Text::default(), line("Tries", STRONG)]);
    let meaning = |sign, style, words| joined([line(sign, style), line(words, PLAIN)], " ");
    right.push(joined(
        [meaning("✓", GOOD, "delivered"), meaning("✗", BAD, "failed"), meaning("·", MUTED, "to come")],
        "  ",
    ));
    right.push(joined(
        [meaning("◐", ACCENT, "in flight"), meaning("○", WARNING, "failed, not counted")],
        "  ",
    ));

    let area = over.centered(Length(84), Length(left.len().max(right.len()) as u16 + 2));
    look::fade(buffer, over);
    Clear.render(area, buffer);
    let inside = padded(parts::panel(buffer, area, line("Keys", KEY), ""));
    let [left_area, right_area] = Layout::horizontal([Fill(1), Fill(1)]).spacing(1).areas(inside);
    parts::put_lines(buffer, left_area, left);
    parts::put_lines(buffer, right_area, right);
}

fn section(heading: &str, place: Place) -> Vec<Text> {
    std::iter::once(line(heading, STRONG)).chain(entries(place)).collect()
}

fn entries(place: Place) -> impl Iterator<Item = Text> {
    let entry = |binding: &Binding| {
        let keys: Vec<_> = binding.keys.split(' ').take(2).map(key_label).collect();
        Text::from(vec![span(text::pad(&keys.join(" "), 11) + " ", KEY), span(binding.help, PLAIN)])
    };
    BINDINGS
        .iter()
        .filter(move |binding| binding.places.contains(&place) && !binding.help.is_empty())
        .map(entry)
}
