//! The list of events, and the deliveries that the selected one made.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::{EventId, model::Event};

use super::{
    cells::{self, ANSWER, NEXT},
    deliveries, document,
    look::{BAD, GOOD, MUTED, PLAIN, WARNING},
    parts::{self, Text, any, joined, line},
    table::{self, Column, ListPanel, Marker},
};
use crate::{
    text,
    ui::{
        layout,
        state::{Position, State, pages::PREVIEW_BYTES},
    },
};

const NONE_YET: &str = "No events yet.\nPress `5` for the addresses to give your tools, or to send a sample.";

pub fn draw(buffer: &mut Buffer, state: &State) {
    let [list, details] = layout::list_and_details(state);
    let (title, empty) = deliveries::titled("Events", state, NONE_YET);
    draw_list(buffer, list, state, ListPanel { list: &state.events.list, title, focused: true, empty });
    let Some(event) = state.events.list.selected() else {
        let inside = parts::panel(buffer, details, "Its deliveries", "");
        return parts::centred(buffer, inside, "Where an event went shows here.");
    };
    if !layout::is_wide(state) {
        return draw_deliveries(buffer, details, state, event.id, "Its deliveries".into());
    }
    let [made, body] = layout::event_preview(details);
    draw_deliveries(buffer, made, state, event.id, "Its deliveries".into());
    let inside = parts::panel(buffer, body, "What it holds", parts::keyed("`enter` opens it", MUTED));
    match state.details.body.get(event.id) {
        Some(document) => document::draw(buffer, inside, document, &Position::default(), false),
        None if event.size > PREVIEW_BYTES => {
            parts::centred(buffer, inside, "It is large. `enter` loads it.")
        }
        None => {
            parts::centred_text(buffer, inside, state.details.body.error(event.id).unwrap_or_default(), "")
        }
    }
}

pub fn draw_list(buffer: &mut Buffer, area: Rect, state: &State, panel: ListPanel<Event>) {
    let columns = [
        Column::number("AGE", 3),
        Column::share("EVENT", 2),
        Column::share("SENDER'S ID", 1).from(72),
        Column::number("SIZE", 8),
        Column::fixed(" DELIVERIES", 23),
    ];
    let focused = panel.focused;
    panel.draw(buffer, area, state, columns, |event| {
        let cells = [
            line(text::age(state.as_of().since(event.received_at)), MUTED),
            cells::event(&event.source, &event.event_type),
            line(&event.sender_id, MUTED),
            line(if event.erased { "erased".to_owned() } else { text::size(event.size) }, MUTED),
            joined([line(" ", PLAIN), outcome(event)], ""),
        ];
        (focused && state.events.marked.contains(&event.id), cells)
    });
}

fn outcome(event: &Event) -> Text {
    if event.unrouted {
        return line("unrouted", WARNING);
    }
    let counts = event.deliveries;
    let delivered = any(counts.delivered, "delivered", GOOD);
    let (failed, waiting) = (any(counts.failed, "failed", BAD), any(counts.waiting, "waiting", WARNING));
    joined([failed, waiting, delivered, any(counts.cancelled, "cancelled", MUTED)], ", ")
}

pub fn draw_deliveries(buffer: &mut Buffer, area: Rect, state: &State, id: EventId, title: Text) {
    let made = state.details.event.get(id).map(|detail| &detail.deliveries[..]);
    let hidden = made.map_or(0, |made| made.len().saturating_sub(layout::rows_in(area)));
    let note = joined([any(hidden as u64, "more", MUTED), line(id.to_string(), MUTED)], " · ");
    let inside = parts::panel(buffer, area, title, note);
    let made = match made {
        None => {
            return parts::centred_text(
                buffer,
                inside,
                state.details.event.error(id).unwrap_or_default(),
                "",
            );
        }
        Some([]) => {
            return parts::centred(buffer, inside, "No route matched, so it was only kept. `r` replays it.");
        }
        Some(made) => made,
    };
    let columns = [
        Column::share("TO", 1),
        Column::fixed("DELIVERY", 20).from(76),
        Column::fixed("TRIES", 7),
        ANSWER,
        NEXT,
    ];
    let rows = made.iter().map(|delivery| {
        let replay = line(if delivery.replay { "replay" } else { "" }, MUTED);
        let cells = [
            joined([line(text::title(&delivery.destination), PLAIN), replay], " "),
            line(delivery.id.to_string(), MUTED),
            cells::marks(delivery, 7, state.as_of()),
            cells::last_answer(delivery),
            cells::next(delivery, state),
        ];
        (Marker::default(), cells)
    });
    table::draw(buffer, inside, columns, rows);
}
