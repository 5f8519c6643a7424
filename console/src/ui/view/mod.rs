//! Draws the state. There is one file for each panel.

mod cells;
mod chrome;
mod deliveries;
mod destinations;
mod dialogs;
mod document;
mod events;
mod flow;
mod help;
mod look;
mod overview;
mod parts;
mod reader;
mod server;
mod sources;
mod status;
mod table;
mod tries;
mod wires;

use std::time::Duration;

use cells::MOVING_FRAME;
pub use look::Look;
use ratatui::{Frame, buffer::Buffer, layout::Rect};
use switchboard_shared::model::{Delivery, Wait};

use super::{
    layout::{self, SMALLEST},
    state::{Link, Screen, State, Topic},
};

const PULSE_FRAME: Duration = Duration::from_millis(70);
/// Ages still go up.
const STILL_FRAME: Duration = Duration::from_secs(1);

pub fn draw(frame: &mut Frame, state: &State, look: Look) {
    let area = frame.area();
    let buffer = frame.buffer_mut();
    let mut cursor = None;
    if area.width < SMALLEST.width || area.height < SMALLEST.height {
        let needed = format!("The console needs at least {}x{}.", SMALLEST.width, SMALLEST.height);
        parts::centred_text(buffer, area, &needed, "`q` quits.");
    } else if area.as_size() == state.size {
        let regions = layout::frame(state);
        chrome::draw(buffer, &regions, state);
        body(buffer, regions.body, state);
        cursor = dialogs::draw(buffer, &regions, state);
        status::draw_notice(buffer, regions.status, state, cursor);
    }
    look.apply(buffer);
    if let Some(cursor) = cursor {
        frame.set_cursor_position(cursor);
    }
}

fn body(buffer: &mut Buffer, area: Rect, state: &State) {
    let Some(overview) = &state.overview else {
        let inside = parts::panel(buffer, area, "", "");
        let (text, hint) = match &state.link {
            Link::Lost { reason, .. } => (reason.clone(), "The console keeps trying. `q` quits."),
            Link::Connecting | Link::Live => (format!("Connecting to {}…", state.url), ""),
        };
        return parts::centred_text(buffer, inside, &text, hint);
    };
    match (state.readers.last(), state.screen) {
        (Some((topic, position)), _) => reader::draw(buffer, state, *topic, position),
        (None, Screen::Overview) => overview::draw(buffer, state, overview),
        (None, Screen::Deliveries) => deliveries::draw(buffer, state),
        (None, Screen::Events) => events::draw(buffer, state),
        (None, Screen::Destinations) => destinations::draw(buffer, state, overview),
        (None, Screen::Sources) => sources::draw(buffer, state, overview),
        (None, Screen::Server) => server::draw(buffer, state, overview),
    }
}

/// How long the picture stays right if nothing happens.
pub fn next_frame(state: &State) -> Duration {
    let counts = |delivery: &Delivery| match delivery.wait {
        Some(Wait::InFlight { .. }) => true,
        Some(Wait::Retry { at, .. } | Wait::Breaker { probe_at: at }) => {
            at.since(state.now()).as_secs() <= 60
        }
        _ => false,
    };
    let in_event =
        |id| state.details.event.get(id).is_some_and(|detail| detail.deliveries.iter().any(counts));
    let moving = match (state.topic(), state.screen) {
        _ if state.link != Link::Live => false,
        (Some(Topic::Delivery(_)), _) => state.selected_delivery().is_some_and(counts),
        (Some(Topic::Event(_)), _) | (None, Screen::Events) => state.selected_event().is_some_and(in_event),
        (None, Screen::Overview) if !state.pulses.moving.is_empty() => return PULSE_FRAME,
        (None, Screen::Overview | Screen::Destinations) => layout::latest(state)
            .is_some_and(|panel| state.latest_deliveries.list.visible(layout::rows_in(panel)).any(counts)),
        (None, Screen::Deliveries) => state.deliveries.list.visible(layout::page_height(state)).any(counts),
        _ => false,
    };
    if moving { MOVING_FRAME } else { STILL_FRAME }
}
