//! What surrounds every screen: the header, tabs, banners and footer.

use ratatui::{buffer::Buffer, layout::Rect};
use strum::VariantArray;
use switchboard_shared::model::{Job, Overview, Series};

use super::{
    look::{ACCENT, ALARM, BAD, CHOSEN, GOOD, KEY, MUTED, NUMBER, PLAIN, STRONG, WARNING},
    parts::{self, Text, joined, keyed, line, padded, put, put_apart, span},
    status,
};
use crate::{
    text,
    ui::{
        keys::{self, Binding},
        layout,
        state::{Action, Link, Screen, State},
    },
};

pub fn draw(buffer: &mut Buffer, regions: &layout::Frame, state: &State) {
    header(buffer, padded(regions.header), state);
    put(buffer, regions.tabs, tabs(state));
    if let Some(overview) = &state.overview {
        banners(buffer, regions.banners, state, overview);
        status::draw_switches(buffer, padded(regions.status), overview);
    }
    if let Some(tour) = state.tour.as_ref().filter(|_| state.overview.is_some()) {
        let suggestion =
            joined([line("Demo", NUMBER.patch(STRONG)), keyed(&tour.suggestion(state), PLAIN)], " ");
        let tricks = if layout::is_wide(state) { "`D` repeat  `F` forged  `O` old  `B` burst" } else { "" };
        put_apart(buffer, padded(regions.tour), suggestion, keyed(tricks, MUTED));
    }
    footer(buffer, padded(regions.footer), state);
}

fn header(buffer: &mut Buffer, area: Rect, state: &State) {
    let link = match state.link {
        Link::Connecting => line("◐ connecting", WARNING),
        Link::Live => line("● live", GOOD),
        Link::Lost { .. } => line("○ offline", BAD),
    };
    let access = line(if state.read_only { "read-only" } else { "" }, WARNING);
    let totals = state.overview.as_ref().map_or_else(Text::default, |overview| {
        let mut received = Series::default();
        overview.sources.iter().for_each(|source| received.merge(&source.activity));
        let trend = parts::sparkline(&received, state.as_of(), (area.width / 4).saturating_sub(13));
        let count = |count, what, style| joined([parts::tally(count, style), line(what, MUTED)], " ");
        let waiting = count(overview.deliveries.waiting, "waiting", WARNING);
        let failed = count(overview.deliveries.failed, "failed", BAD.patch(STRONG));
        joined([joined([parts::rate(&received, state.as_of()), trend], " "), waiting, failed], "  ")
    });
    // The address gives way first, so that the link's state is always in view.
    let name = line("Switchboard", KEY);
    let room = usize::from(area.width)
        .saturating_sub(name.width() + link.width() + access.width() + totals.width() + 8);
    let host = parts::fit(line(state.url.split("://").last().unwrap_or_default(), MUTED), room);
    put_apart(buffer, area, joined([name, host, link, access], "  "), totals);
}

fn tabs(state: &State) -> Text {
    let gap = if state.size.width >= 80 { " " } else { "" };
    let tab = |(&screen, number): (&Screen, u8)| {
        let name = screen.to_string();
        match screen == state.screen {
            true => vec![span(format!(" {number} {name} "), CHOSEN)],
            false if gap.is_empty() => {
                vec![span(format!(" {number}"), KEY), span(format!(" {name:.4}"), MUTED)]
            }
            false => vec![span(format!(" {number}"), KEY), span(format!(" {name}{gap}"), PLAIN)],
        }
    };
    Screen::VARIANTS.iter().zip(1..).flat_map(tab).collect()
}

fn banners(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview) {
    let mut lines = Vec::new();
    if let Link::Lost { since, reason, retry_at, .. } = &state.link {
        let retry = match retry_at.since(state.now()) {
            left if left.is_zero() => "Reconnecting…".to_owned(),
            left => format!("Reconnecting in {}s.", left.as_secs() + 1),
        };
        buffer.set_style(Rect { height: 1, ..area }, ALARM);
        let age = text::age(state.now().since(*since));
        lines.push(line(format!("No link to the server. What you see is {age} old. {retry}"), ALARM));
        lines.extend(
            parts::paragraph(reason, area.width - 2, BAD)
                .chain([Text::default()])
                .take(layout::reason_lines(state)),
        );
    }
    if !overview.server.unreachable_hubs.is_empty() {
        let hubs: Vec<_> = overview.server.unreachable_hubs.iter().map(ToString::to_string).collect();
        let (hubs, all) = (hubs.join(", "), overview.server.hubs);
        lines.push(line(
            format!("! Partial view: no answer from hub {hubs} of {all}. Rows and counts are missing."),
            WARNING,
        ));
    }
    lines.extend(overview.jobs.iter().enumerate().map(|(index, job)| progress(job, index == 0, area.width)));
    parts::put_lines(buffer, padded(area), lines);
}

fn progress(job: &Job, stoppable: bool, width: u16) -> Text {
    let fraction = job.expected.map_or(0.0, |expected| job.seen as f64 / expected.max(1) as f64);
    let stop = keyed(if stoppable { "`S` stop" } else { "" }, MUTED);
    let bar = parts::bar(fraction, usize::from(width / 8), ACCENT);
    joined([bar, line(text::progress(job), PLAIN), stop, line(text::task(&job.task), MUTED)], "  ")
}

/// As many of the keys that apply as fit, and always the ways out.
fn footer(buffer: &mut Buffer, area: Rect, state: &State) {
    let hint = |binding: &Binding| keyed(&format!("`{}` {}", key_label(binding.key()), binding.hint), MUTED);
    let is_way_out =
        |binding: &&Binding| matches!(binding.action, Action::Back | Action::Help | Action::Quit);
    let (ways_out, others): (Vec<_>, Vec<_>) = keys::active(state)
        .filter(|binding| !binding.hint.is_empty() && keys::obstacle(state, binding.action).is_none())
        .partition(is_way_out);
    let right = joined(ways_out.into_iter().map(hint), "  ");
    let mut room = usize::from(area.width).saturating_sub(right.width());
    let fitting = others
        .into_iter()
        .map(hint)
        .take_while(|hint| room.checked_sub(hint.width() + 2).inspect(|left| room = *left).is_some());
    put_apart(buffer, area, joined(fitting, "  "), right);
}

pub fn key_label(name: &str) -> &str {
    match name {
        "left" => "←",
        "right" => "→",
        "up" => "↑",
        "down" => "↓",
        other => other,
    }
}
