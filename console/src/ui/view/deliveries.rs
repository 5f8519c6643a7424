//! The list of deliveries: a mark for each try, the last answer, and what comes next.

use std::time::Duration;

use ratatui::{buffer::Buffer, layout::Rect, text::Span};
use switchboard_shared::{
    Timestamp,
    model::{Delivery, DeliveryStatus, Mark, Outcome, Target, Try, Wait},
};

use super::{
    look::{ACCENT, BAD, GOOD, MUTED, PLAIN, STRONG, WARNING},
    parts::{self, Text, joined, line, span},
    table::{Column, ListPanel},
    tries,
};
use crate::{
    text,
    ui::{layout, state::State},
};

pub const NONE_YET: &str =
    "No deliveries yet.\nPress `5` for the addresses to give your tools, or to send a sample.";
pub const ANSWER: Column = Column::fixed("LAST ANSWER", 13);
pub const NEXT: Column = Column::fixed("NEXT", 14);
/// Work that is due and has not begun after this long is called overdue.
const GRACE: Duration = Duration::from_secs(5);

pub fn draw(buffer: &mut Buffer, state: &State) {
    let [list, details] = layout::list_and_details(state);
    let (title, empty) = titled("Deliveries", state, NONE_YET);
    draw_list(buffer, list, state, ListPanel { list: &state.deliveries, title, focused: true, empty });
    tries::draw(buffer, details, state);
}

pub fn draw_latest(buffer: &mut Buffer, state: &State, title: &str, empty: &str) {
    if let Some(area) = layout::latest(state) {
        draw_list(
            buffer,
            area,
            state,
            ListPanel { list: &state.latest, title: line(title, PLAIN), focused: false, empty },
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
        (focused && state.marked_deliveries.contains(&delivery.id), cells)
    });
}

/// The width of the longest name that deliveries can have.
pub fn name_width(state: &State, most: u16) -> u16 {
    let receiving = state.destinations().iter().filter(|each| each.target != Target::Unset);
    receiving.map(|destination| destination.name.len() as u16).max().unwrap_or(0).min(most).max(10)
}

pub fn event(source: &str, event_type: &str) -> Text {
    joined([line(source, MUTED), line(event_type, PLAIN)], " ")
}

pub fn marks(delivery: &Delivery, width: usize, now: Timestamp) -> Text {
    let mark = |mark: &Mark| match mark {
        Mark::InFlight => spinner(now),
        Mark::Delivered => span("✓", GOOD),
        Mark::Failed => span("✗", BAD),
        Mark::Uncounted => span("○", WARNING),
    };
    let mut spans: Vec<_> = delivery.marks.iter().rev().take(width).rev().map(mark).collect();
    if delivery.marks.len() > width {
        spans[0] = span("…", MUTED);
    }
    if delivery.status == DeliveryStatus::Waiting {
        spans.push(span("·".repeat((delivery.tries_left as usize).min(width - spans.len())), MUTED));
    }
    spans.into()
}

pub fn spinner(now: Timestamp) -> Span<'static> {
    span(
        ["◐", "◓", "◑", "◒"][(now.millis() / super::MOVING_FRAME.as_millis() as i64).rem_euclid(4) as usize],
        ACCENT,
    )
}

pub fn outcome_style(tried: &Try) -> ratatui::style::Style {
    match tried.outcome {
        Outcome::InFlight => ACCENT,
        Outcome::Delivered => GOOD,
        _ if tried.counted => BAD,
        _ => WARNING,
    }
}

pub fn last_answer(delivery: &Delivery) -> Text {
    let Some(tried) = &delivery.last_try else { return Text::default() };
    let (verdict, took) = (text::verdict(tried), text::millis(tried.took_ms));
    let took = match verdict.len() {
        ..=3 => format!(" {took:>6}"),
        4..=7 => format!(" {took}"),
        _ => String::new(),
    };
    vec![span(verdict, outcome_style(tried)), span(took, MUTED)].into()
}

/// What comes next, in the room of a column. The tries' panel has it in full.
pub fn next(delivery: &Delivery, state: &State) -> Text {
    let now = state.as_of();
    let overdue = |since| line(format!("! overdue {}", text::age(now.since(since))), BAD);
    let is_simulated = || {
        let mut destinations = state.destinations().iter();
        destinations.any(|each| each.name == delivery.destination && each.target.is_simulated())
    };
    match (delivery.status, &delivery.wait) {
        (DeliveryStatus::Delivered, _) if delivery.tries > 1 && is_simulated() => line("applied once", MUTED),
        (DeliveryStatus::Failed, _) => line("failed", BAD.patch(STRONG)),
        (status, None) => line(status.to_string(), MUTED),
        (_, Some(Wait::InFlight { since })) => {
            line(format!("sending {}", seconds(now.since(*since))), ACCENT)
        }
        (_, Some(Wait::Retry { at, .. })) if now.since(*at) > GRACE => overdue(*at),
        (_, Some(Wait::Retry { since, at })) => {
            let left = at.since(now);
            let fraction = left.as_secs_f64() / at.since(*since).as_secs_f64().max(0.001);
            joined([parts::bar(fraction, 7, WARNING), line(format!("{:>6}", seconds(left)), PLAIN)], " ")
        }
        (_, Some(Wait::Queued { since })) if now.since(*since) > GRACE => {
            let is_busy = state
                .destinations()
                .iter()
                .any(|each| each.name == delivery.destination && each.in_flight > 0);
            if is_busy {
                line(format!("queued {}", text::age(now.since(*since))), WARNING)
            } else {
                overdue(*since)
            }
        }
        (_, Some(Wait::Queued { .. })) => line("queued", ACCENT),
        (_, Some(Wait::Paused)) => line("‖ paused", WARNING),
        (_, Some(Wait::Breaker { probe_at })) => {
            line(format!("probe in {}", text::age(probe_at.since(now))), WARNING)
        }
        (_, Some(Wait::Rate)) => line("rate limit", WARNING),
        (_, Some(Wait::Behind { failed: true, .. })) => line("behind failed", BAD),
        (_, Some(Wait::Behind { .. })) => line("behind another", WARNING),
        (_, Some(Wait::NoAddress)) => line("no address", BAD),
    }
}

/// Tenths under a minute, so that it is seen to run.
fn seconds(length: Duration) -> String {
    if length.as_secs() < 60 { format!("{:.1} s", length.as_secs_f64()) } else { text::age(length) }
}
