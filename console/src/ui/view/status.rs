//! The line under the screen: feedback while there is some, and otherwise the destinations at a glance.

use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    widgets::{Clear, Widget},
};
use switchboard_shared::model::{DestinationStatus, Health, Overview, Target};

use super::{
    look::{BAD, GOOD, MUTED, PLAIN},
    parts::{self, Text, joined, keyed, line, padded, put},
};
use crate::{
    text,
    ui::state::{State, Tone},
};

const MOST_NOTICE_LINES: usize = 4;

/// If not all fit, the healthy ones lose their word, and then go last.
pub fn draw_switches(buffer: &mut Buffer, area: Rect, overview: &Overview) {
    let is_well = |destination: &DestinationStatus| destination.health == Health::Healthy;
    let strip = |destinations: &[&DestinationStatus], brief: bool| -> Text {
        let entry = |destination: &&DestinationStatus| {
            let state =
                if brief && is_well(destination) { line("●", GOOD) } else { parts::state_of(destination) };
            joined([line(text::title(&destination.name), MUTED), state], " ")
        };
        joined(destinations.iter().map(entry), "  ")
    };
    let mut destinations: Vec<_> =
        overview.destinations.iter().filter(|each| each.target != Target::Unset).collect();
    let fitting = [false, true]
        .into_iter()
        .map(|brief| strip(&destinations, brief))
        .find(|it| it.width() <= area.width.into());
    let strip = fitting.unwrap_or_else(|| {
        destinations.sort_by_key(|destination| is_well(destination));
        strip(&destinations, true)
    });
    put(buffer, area, strip);
}

/// A long notice grows upwards. It keeps off a line that is being typed on.
pub fn draw_notice(buffer: &mut Buffer, area: Rect, state: &State, cursor: Option<Position>) {
    let Some(notice) = state.notice.as_ref().filter(|_| cursor.is_none_or(|cursor| cursor.y != area.y))
    else {
        return;
    };
    let (sign, style) = match notice.tone {
        Tone::Good => ("✓", GOOD),
        Tone::Neutral => ("›", PLAIN),
        Tone::Bad => ("✗", BAD),
    };
    let mut lines = parts::wrapped(&notice.text, area.width - 4);
    lines.truncate(MOST_NOTICE_LINES);
    let height = lines.len() as u16;
    let area = Rect { y: area.bottom() - height, height, ..area };
    Clear.render(area, buffer);
    let signs = std::iter::once(sign).chain(std::iter::repeat(" "));
    let styled = |text: String| if notice.has_keys { keyed(&text, style) } else { line(text, style) };
    let lines = signs.zip(lines).map(|(sign, text)| styled(format!("{sign} {text}")));
    parts::put_lines(buffer, padded(area), lines);
}
