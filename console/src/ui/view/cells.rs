//! The parts of a delivery's row, which several panels show.

use std::time::Duration;

use ratatui::text::Span;
use switchboard_shared::{
    Timestamp,
    model::{Delivery, DeliveryStatus, Mark, Outcome, Try, Wait},
};

use super::{
    look::{ACCENT, BAD, GOOD, MUTED, PLAIN, STRONG, WARNING},
    parts::{self, Text, joined, line, span},
    table::Column,
};
use crate::{text, ui::state::State};

/// As smooth as countdowns can be while ten of them stay under 2 KB/s.
pub const MOVING_FRAME: Duration = Duration::from_millis(200);
pub const ANSWER: Column = Column::fixed("LAST ANSWER", 13);
pub const NEXT: Column = Column::fixed("NEXT", 14);
/// Work that is due and has not begun after this long is called overdue.
const GRACE: Duration = Duration::from_secs(5);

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
        ["◐", "◓", "◑", "◒"][(now.millis() / MOVING_FRAME.as_millis() as i64).rem_euclid(4) as usize],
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
