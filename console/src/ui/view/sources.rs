//! The sources, with all that is needed to connect the selected one.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::model::{Overview, SourceStatus};

use super::{
    events,
    look::{ACCENT, MUTED, PLAIN, STRONG, WARNING},
    parts::{self, Facts, joined, keyed, line, padded, tally},
    table::{self, Column, ListPanel, Marker},
};
use crate::{
    client::hook_address,
    sender, text,
    ui::{layout, state::State},
};

const ORDER_KEY: &str = "Order key";
const BUILT_IN: &str = "The server's own alerts and test events come from this source. Route it to a chat or pager to \
                        hear when deliveries fail, a destination goes down or a source falls silent.";

pub fn draw(buffer: &mut Buffer, state: &State, overview: &Overview) {
    let [list, below] = layout::table_and_details(state);
    draw_table(buffer, list, state, overview);
    let Some(source) = state.selected_source() else { return };
    draw_settings(buffer, below, state, overview, source);
    if let Some(area) = layout::latest(state) {
        let title = format!("Latest events from {}", text::title(&source.name)).into();
        let empty =
            if source.scheme.is_some() { "None lately. `t` sends a signed sample." } else { "None lately." };
        events::draw_list(
            buffer,
            area,
            state,
            ListPanel { list: &state.latest_events.list, title, focused: false, empty },
        );
    }
}

fn draw_settings(
    buffer: &mut Buffer,
    below: Rect,
    state: &State,
    overview: &Overview,
    source: &SourceStatus,
) {
    let [settings, beside] = if layout::is_wide(state) { layout::halves(below) } else { [below, Rect::ZERO] };
    let inside = padded(parts::panel(buffer, settings, text::title(&source.name), tool(source)));
    let mut facts =
        if source.key.is_some() { Facts::with_room_for(ORDER_KEY, inside) } else { Facts::new(inside) };
    if source.scheme.is_some() {
        facts.text("Address", &hook_address(&state.url, &source.name), ACCENT);
        secrets(&mut facts, state);
    }
    if source.has_previous_secret {
        let used = text::ago(source.previous_secret_matched_at, state.as_of());
        facts.line(
            "",
            keyed(&format!("The previous one also passes. Last used: {used}. `X` retires it."), WARNING),
        );
    }
    let advice = source.scheme.map_or(BUILT_IN, sender::where_to_paste);
    if beside.is_empty() {
        facts.text("Set-up", advice, PLAIN);
    } else {
        let title = if source.scheme.is_some() { "Where they go" } else { "What it is" };
        let inside = padded(parts::panel(buffer, beside, title, ""));
        parts::put_lines(buffer, inside, parts::paragraph(advice, inside.width, PLAIN));
    }
    let routes = overview.routes.iter().filter(|route| route.source.includes(&source.name));
    facts.routes(routes, |route| {
        let names: Vec<_> = route.to.iter().map(|name| text::title(name)).collect();
        format!("{} to {}", parts::types(route), names.join(", "))
    });
    if let Some(key) = &source.key {
        facts.text(ORDER_KEY, key, PLAIN);
    }
    if source.repeats + source.reused_ids > 0 {
        facts.text("Repeats", &text::repeats(source), if source.reused_ids > 0 { WARNING } else { PLAIN });
    }
    if let Some(period) = source.expect_every {
        facts.text(
            "Expects",
            &format!("an event every {period}"),
            if source.silent { WARNING } else { PLAIN },
        );
    }
    parts::put_lines(buffer, inside, facts.lines);
}

fn draw_table(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview) {
    let (selected, count, height) = (state.source_index(), overview.sources.len(), layout::rows_in(area));
    let inside = parts::panel(buffer, area, "Sources", parts::place_among(selected, count, height));
    let trend = (area.width / 2).saturating_sub(32).clamp(1, 60);
    let columns = [
        Column::share("NAME", 1),
        Column::fixed("SIGNED AS", 17).from(76),
        Column::fixed("ACTIVITY", trend).from(76),
        Column::number("RATE", 9),
        Column::number("RECEIVED", 9),
        Column::number("REFUSED", 7),
        Column::number("LAST", 8),
    ];
    let now = state.as_of();
    let rows = overview.sources.iter().enumerate().skip(parts::scrolled(selected, count, height)).map(
        |(index, source)| {
            let cells = [
                joined(
                    [
                        line(text::title(&source.name), PLAIN),
                        line(if source.silent { "silent" } else { "" }, WARNING),
                    ],
                    " ",
                ),
                line(tool(source), MUTED),
                parts::sparkline(&source.activity, now, trend),
                parts::rate(&source.activity, now),
                tally(source.received, PLAIN),
                tally(source.refused, WARNING),
                line(text::ago(source.last_event_at, now), MUTED),
            ];
            (Marker { selected: index == selected, marked: false }, cells)
        },
    );
    table::draw(buffer, inside, columns, rows);
}

pub fn tool(source: &SourceStatus) -> &'static str {
    source.scheme.map_or("built in", sender::tool_name)
}

/// The selected node's secrets, hidden until they are asked for.
pub fn secrets(facts: &mut Facts, state: &State) {
    let Some((_, revealed)) = &state.revealed else {
        return facts.line("Secret", keyed("••••••••••••  `v` shows it, `Y` copies it", MUTED));
    };
    facts.text("Secret", revealed.secret.expose(), STRONG);
    if let Some(previous) = &revealed.previous_secret {
        facts.text("Previous", previous.expose(), PLAIN);
    }
}
