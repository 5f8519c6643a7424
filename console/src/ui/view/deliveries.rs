//! The list of deliveries: a mark for each try, the last answer, and what comes next.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::model::{Delivery, Target};

use super::{
    cells::{ANSWER, NEXT, event, last_answer, marks, next},
    look::{MUTED, PLAIN, WARNING},
    parts::{Text, joined, line},
    table::{Column, ListPanel},
    tries,
};
use crate::{
    text,
    ui::{layout, state::State},
};

pub const NONE_YET: &str =
    "No deliveries yet.\nPress `5` for the addresses to give your tools, or to send a sample.";

pub fn draw(buffer: &mut Buffer, state: &State) {
    let [list, details] = layout::list_and_details(state);
    let (title, empty) = titled("Deliveries", state, NONE_YET);
    draw_list(buffer, list, state, ListPanel { list: &state.deliveries.list, title, focused: true, empty });
    tries::draw(buffer, details, state);
}

pub fn draw_latest(buffer: &mut Buffer, state: &State, title: &str, empty: &'static str) {
    if let Some(area) = layout::latest(state) {
        draw_list(
            buffer,
            area,
            state,
            ListPanel {
                list: &state.latest_deliveries.list,
                title: line(title, PLAIN),
                focused: false,
                empty,
            },
        );
    }
}

/// A list's title with its filter, and what to say if it is empty.
pub fn titled(name: &str, state: &State, none_yet: &'static str) -> (Text, &'static str) {
    match state.filter_text() {
        "" => (line(name, PLAIN), none_yet),
        filter => {
            let title = joined([line(name, PLAIN), line(format!("/{filter}"), WARNING)], " ");
            (title, "Nothing matches. `esc` clears the filter.")
        }
    }
}

fn draw_list(buffer: &mut Buffer, area: Rect, state: &State, panel: ListPanel<Delivery>) {
    let marks_width = if area.width >= 110 { 14 } else { 7 };
    let columns = [
        Column::number("AGE", 3),
        Column::share("EVENT", 1),
        Column::share("SENDER'S ID", 1).from(125),
        Column::fixed("TO", name_width(state, area.width / 6)),
        Column::fixed("TRIES", marks_width),
        ANSWER.from(72),
        NEXT,
    ];
    let focused = panel.focused;
    panel.draw(buffer, area, state, columns, |delivery| {
        let cells = [
            line(text::age(state.as_of().since(delivery.received_at)), MUTED),
            event(&delivery.source, &delivery.event_type),
            line(&delivery.sender_id, MUTED),
            line(text::title(&delivery.destination), PLAIN),
            marks(delivery, marks_width.into(), state.as_of()),
            last_answer(delivery),
            next(delivery, state),
        ];
        (focused && state.deliveries.marked.contains(&delivery.id), cells)
    });
}

/// The width of the longest name that deliveries can have.
pub fn name_width(state: &State, most: u16) -> u16 {
    let receiving = state.destinations().iter().filter(|each| each.target != Target::Unset);
    receiving.map(|destination| destination.name.len() as u16).max().unwrap_or(0).min(most).max(10)
}
