//! Sources on the left, destinations on the right, and the routes between them.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint::Fill, Constraint::Length, Layout, Position, Rect},
};
use switchboard_shared::{
    Timestamp,
    model::{DestinationStatus, Overview, SourceStatus, Target},
};

use super::{
    look::{BAD, MUTED, STRONG, WARNING},
    parts::{self, Text, any, joined, line, put_apart},
    sources, table,
    wires::{self, Wire},
};
use crate::{
    text,
    ui::state::{Node, Pulse, Spot, State},
};

pub fn draw(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview, spot: Option<Spot>) {
    let has_bar = matches!(spot, Some(Spot::Node(_)));
    let node = spot.and_then(Spot::node);
    let is_source = |source: &SourceStatus| matches!(&node, Some(Node::Source(name)) if *name == source.name);
    let is_destination =
        |each: &DestinationStatus| matches!(&node, Some(Node::Destination(name)) if *name == each.name);

    let lines = usize::from(area.height.saturating_sub(2));
    let most = overview.sources.len().max(overview.destinations.len());
    let pitch = if lines >= most * 3 { 3 } else { 2 };
    let room = (lines + pitch - 3) / pitch;
    let gap = (area.width / 6).max(10);
    let sources = window(&overview.sources, room.min(usize::from(gap) - 3), is_source);
    let destinations = window(&overview.destinations, room, is_destination);

    let heading = |name: &str, shown: usize, all: usize| {
        if shown < all { format!("{name}, {shown} of {all}") } else { name.to_owned() }
    };
    let inside = parts::panel(buffer, area, heading("Sources", sources.len(), overview.sources.len()), "");
    let [left, middle, right] = Layout::horizontal([Fill(2), Length(gap), Fill(3)]).areas(inside);
    let title = format!(" {} ", heading("Destinations", destinations.len(), overview.destinations.len()));
    buffer.set_string(right.x + 1, area.y, title, ratatui::style::Style::reset().patch(STRONG));

    // Destinations stand a line lower than sources, so that no two wires share a line by chance.
    let top = inside.y + u16::from(lines > most * pitch);
    let source_y = |index: usize| top + (index * pitch) as u16;
    let now = state.as_of();
    for (index, source) in sources.iter().enumerate() {
        let area = Rect { y: source_y(index), height: 2, ..left };
        draw_node(buffer, area, source_lines(source, now, left.width), has_bar && is_source(source));
    }
    for (index, destination) in destinations.iter().enumerate() {
        let area = Rect { y: source_y(index) + 1, height: 2, ..right };
        draw_node(
            buffer,
            area,
            destination_lines(destination, now, right.width),
            has_bar && is_destination(destination),
        );
    }

    let lane_width = ((usize::from(gap) - 3) / sources.len().max(1)).max(1);
    let mut all = Vec::new();
    for (from, source) in sources.iter().enumerate() {
        let routes: Vec<_> =
            overview.routes.iter().filter(|route| route.source.includes(&source.name)).collect();
        for (to, destination) in destinations.iter().enumerate() {
            if destination.target == Target::Unset
                || !routes.iter().any(|route| route.to.contains(&destination.name))
            {
                continue;
            }
            let pulses = state
                .pulses
                .moving
                .iter()
                .filter(|it| it.source == source.name && it.destination == destination.name);
            all.push(Wire {
                from: Position::new(middle.x, source_y(from)),
                lane: middle.x + 1 + (from * lane_width) as u16,
                to: Position::new(middle.right() - 1, source_y(to) + 1),
                lit: is_source(source) || is_destination(destination),
                pulses: pulses.map(|pulse| now.since(pulse.since).div_duration_f64(Pulse::LENGTH)).collect(),
            });
        }
    }
    wires::draw(buffer, &all);
}

fn window<T>(nodes: &[T], room: usize, is_selected: impl Fn(&T) -> bool) -> &[T] {
    let first = parts::scrolled(nodes.iter().position(is_selected).unwrap_or(0), nodes.len(), room);
    &nodes[first..nodes.len().min(first + room)]
}

/// Two lines, each with a left and a right end.
type NodeLines = [(Text, Text); 2];

fn draw_node(buffer: &mut Buffer, area: Rect, lines: NodeLines, selected: bool) {
    let words = Rect { x: area.x + 2, width: area.width.saturating_sub(3), ..area };
    words.rows().zip(lines).for_each(|(row, (left, right))| put_apart(buffer, row, left, right));
    if selected {
        table::select(buffer, Rect { height: 1, ..area });
    }
}

fn source_lines(source: &SourceStatus, now: Timestamp, width: u16) -> NodeLines {
    let last = match source.last_event_at {
        _ if source.silent => line("! silent", WARNING),
        None => line(if source.scheme.is_some() { "none yet" } else { "no alerts" }, MUTED),
        last => line(text::ago(last, now), MUTED),
    };
    let tool = line(if width >= 40 { sources::tool(source) } else { "" }, MUTED);
    let name = joined([line(text::title(&source.name), STRONG), tool], "  ");
    let trend = parts::sparkline(&source.activity, now, width.saturating_sub(14));
    [(name, last), (trend, parts::rate(&source.activity, now))]
}

fn destination_lines(destination: &DestinationStatus, now: Timestamp, width: u16) -> NodeLines {
    let name = joined([line(text::title(&destination.name), STRONG), parts::state_of(destination)], " ");
    if destination.target == Target::Unset && destination.deliveries.total() == 0 {
        return [(name, Text::default()), (line("gets nothing until it has one", MUTED), Text::default())];
    }
    let roomy = width >= 60;
    let (waiting, failed) = (
        any(destination.deliveries.waiting, "waiting", WARNING),
        any(destination.deliveries.failed, "failed", BAD),
    );
    let backlog = match waiting.width() + failed.width() {
        0 => any(destination.deliveries.delivered, "delivered", MUTED),
        both if both + name.width() + 7 > width.into() && failed.width() > 0 => failed,
        _ => joined([waiting, failed], "  "),
    };
    let oldest = destination.oldest_waiting_at.filter(|at| now.since(*at).as_secs() > 0);
    let oldest =
        oldest.map_or_else(Text::default, |at| line(format!("oldest {}", text::age(now.since(at))), WARNING));
    let answers =
        match (destination.answer_p50_ms.map(text::millis), destination.answer_p99_ms.map(text::millis)) {
            (Some(usual), Some(worst)) if roomy => line(format!("p50 {usual}  p99 {worst}"), MUTED),
            (usual, _) => line(usual.unwrap_or_default(), MUTED),
        };
    let trend =
        parts::sparkline(&destination.activity, now, width.saturating_sub(if roomy { 50 } else { 30 }));
    let rate = joined([trend, parts::rate(&destination.activity, now)], " ");
    [(name, backlog), (rate, joined([oldest, answers], "  "))]
}
