//! The page of a delivery, event or refusal.

use ratatui::{buffer::Buffer, layout::Rect};

use super::{
    cells, document, events,
    look::{MUTED, WARNING},
    parts::{self, Facts, joined, line, padded},
    tries,
};
use crate::{
    text,
    ui::{
        layout,
        state::{Link, Position, State, Topic},
    },
};

pub fn draw(buffer: &mut Buffer, state: &State, topic: Topic, position: &Position) {
    let (summary, area) = layout::reader(state);
    let summary = summary.unwrap_or_default();
    let (title, error) = match topic {
        Topic::Delivery(id) => {
            let inside = padded(parts::panel(buffer, summary, "Delivery", id.to_string()));
            let mut facts = Facts::new(inside);
            state.selected_delivery().inspect(|delivery| tries::summary(&mut facts, delivery, state.as_of()));
            parts::put_lines(buffer, inside, facts.lines);
            ("Tries and answers".to_owned(), state.details.delivery.error(id))
        }
        Topic::Event(id) => {
            let event = state.details.event.get(id).map(|detail| &detail.event);
            let title = event.map_or("Event".into(), |event| cells::event(&event.source, &event.event_type));
            events::draw_deliveries(buffer, summary, state, id, title);
            let received = event.map(|event| format!("Received {}", text::date_and_time(event.received_at)));
            (received.unwrap_or_default(), state.details.event.error(id).or(state.details.body.error(id)))
        }
        Topic::Refusal(id) => (format!("Refusal {id}"), state.details.refusal.error(id)),
    };
    let Some(document) = state.document(topic) else {
        let inside = parts::panel(buffer, area, title, "");
        let waiting =
            if state.link == Link::Live { "Loading…" } else { "This loads when the link is back." };
        return parts::centred_text(buffer, inside, error.unwrap_or(waiting), "");
    };
    let search = line(
        if position.search.is_empty() { String::new() } else { format!("/{}", position.search) },
        WARNING,
    );
    let place =
        format!("line {} of {}", text::number(position.row as u64 + 1), text::number(document.len() as u64));
    let inside = parts::panel(buffer, area, title, joined([search, line(place, MUTED)], " · "));
    document::draw(buffer, inside, document, position, true);
    if document.is_cut() {
        let warning = match topic {
            Topic::Event(id) => format!(" Cut short; see switchboard events body {id} "),
            Topic::Delivery(_) | Topic::Refusal(_) => " Cut short ".to_owned(),
        };
        parts::put(buffer, Rect { y: inside.bottom(), height: 1, ..inside }, line(warning, WARNING));
    }
}
