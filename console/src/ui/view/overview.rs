//! The first screen: what needs a person, then how events flow.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::model::Overview;

use super::{
    deliveries, flow,
    look::{BAD, GOOD, KEY, MUTED, PLAIN, WARNING},
    parts::{self, joined, line, padded},
    table,
};
use crate::{
    text,
    ui::{
        keys, layout,
        state::{Action, ConcernRow, Spot, State},
    },
};

pub fn draw(buffer: &mut Buffer, state: &State, overview: &Overview) {
    let [concerns_area, flow_area] = layout::overview(state);
    let spot = state.selected_spot();
    concerns(buffer, concerns_area, state, overview, spot.as_ref());
    flow::draw(buffer, flow_area, state, overview, spot);
    deliveries::draw_latest(buffer, state, "Latest deliveries", deliveries::NONE_YET);
}

fn concerns(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview, spot: Option<&Spot>) {
    let concerns = state.concerns();
    if concerns.is_empty() {
        let inside = parts::panel(buffer, area, "Now", "");
        let received = overview.sources.iter().map(|source| source.received).sum();
        let summary = match received {
            0 => parts::keyed("No event has come yet. `5` shows where to point your tools.", MUTED),
            _ => {
                let (events, made) =
                    (text::count(received, "event"), text::number(overview.deliveries.delivered));
                line(format!("{events} received, {made} delivered."), MUTED)
            }
        };
        let verdict = line(if received == 0 { "✓ Ready." } else { "✓ Nothing needs you." }, GOOD);
        return parts::put(buffer, padded(inside), joined([verdict, summary], " "));
    }
    let selected = concerns.iter().position(|concern| spot == Some(&Spot::Concern(concern.about.clone())));
    let height = layout::rows_in(area) + 1;
    let note = parts::place_among(selected.unwrap_or(0), concerns.len(), height);
    let inside = parts::panel(buffer, area, "Needs you", note);
    let first = parts::scrolled(selected.unwrap_or(0), concerns.len(), height);
    let node = spot.cloned().and_then(Spot::node);
    for (row, (index, concern)) in inside.rows().zip(concerns.iter().enumerate().skip(first)) {
        let ConcernRow { about, urgent, text, action, remedy } = concern;
        let sign = if *urgent { line("✗", BAD) } else { line("!", WARNING) };
        // The key is lit where pressing it now would do as it says.
        let lit = *about == node || matches!(action, Action::Show(_));
        let key = line(keys::key_for(*action), if lit { KEY } else { MUTED });
        let remedy = joined([key, line(remedy, if lit { PLAIN } else { MUTED })], " ");
        let words = Rect { x: row.x + 2, width: row.width - 3, ..row };
        parts::put_apart(buffer, words, joined([sign, line(text, PLAIN)], " "), remedy);
        if selected == Some(index) {
            table::select(buffer, row);
        }
    }
}
