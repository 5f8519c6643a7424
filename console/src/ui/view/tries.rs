//! Every try of the selected delivery, with its answer and its duration.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::{
    Timestamp,
    model::{Delivery, DeliveryStatus, Outcome, Try},
};

use super::{
    cells::{self, outcome_style},
    look::{BAD, GOOD, MUTED, PLAIN, WARNING},
    parts::{self, Facts, Text, joined, line, padded, put_apart},
};
use crate::{
    text,
    ui::{layout, state::State},
};

const IDEMPOTENCY_KEY: &str = "Idempotency key";

pub fn draw(buffer: &mut Buffer, area: Rect, state: &State) {
    let Some(delivery) = state.deliveries.list.selected() else {
        let inside = parts::panel(buffer, area, "Tries", "");
        return parts::centred(buffer, inside, "Every try shows here, with its answer and how long it took.");
    };
    let now = state.as_of();
    let mut inside = padded(parts::panel(buffer, area, "Tries", delivery.id.to_string()));
    let key = delivery.key.to_string();
    let key_label =
        if IDEMPOTENCY_KEY.len() + key.len() < inside.width.into() { IDEMPOTENCY_KEY } else { "Key" };
    let mut facts = Facts::with_room_for(key_label, inside);
    if layout::is_wide(state) {
        summary(&mut facts, delivery, now);
        facts.text("Sent as", &delivery.sender_id, PLAIN);
        facts.text("Received", &text::date_and_time(delivery.received_at), PLAIN);
        facts.text(key_label, &key, PLAIN);
        facts.lines.push(Text::default());
    }
    let used = (facts.lines.len() as u16).min(inside.height);
    parts::put_lines(buffer, inside, facts.lines);
    (inside.y, inside.height) = (inside.y + used, inside.height - used);

    // Until the rest are here, the row's own last try stands in for them.
    let tries = state
        .details
        .delivery
        .get(delivery.id)
        .filter(|_| delivery.tries > 1)
        .map(|opened| &opened.0.tries[..]);
    let tries = tries.unwrap_or(delivery.last_try.as_slice());
    let mut lines: Vec<_> = tries.iter().map(|tried| describe(tried, delivery, now, inside.width)).collect();
    let is_explained = tries.last().is_some_and(|last| last.outcome == Outcome::InFlight);
    let outlook = text::outlook(delivery, now);
    if !layout::is_wide(state) && !is_explained && !outlook.is_empty() {
        lines.push((line(format!("   {outlook}"), WARNING), Text::default()));
    }
    let hidden = lines.len().saturating_sub(inside.height.into());
    inside
        .rows()
        .zip(lines.into_iter().skip(hidden))
        .for_each(|(row, (left, right))| put_apart(buffer, row, left, right));
}

/// What a delivery is, where it goes and how it stands.
pub fn summary(facts: &mut Facts, delivery: &Delivery, now: Timestamp) {
    facts.line("Event", cells::event(&delivery.source, &delivery.event_type));
    facts.line(
        "To",
        joined([line(text::title(&delivery.destination), PLAIN), cells::marks(delivery, 24, now)], "  "),
    );
    let style = match delivery.status {
        DeliveryStatus::Waiting => WARNING,
        DeliveryStatus::Delivered => GOOD,
        DeliveryStatus::Failed => BAD,
        DeliveryStatus::Cancelled => MUTED,
    };
    let outlook = text::outlook(delivery, now);
    facts.text(
        "Status",
        &format!("{}{}{outlook}", delivery.status, if outlook.is_empty() { "" } else { ": " }),
        style,
    );
}

fn describe(tried: &Try, delivery: &Delivery, now: Timestamp, width: u16) -> (Text, Text) {
    let when = line(format!("{:>2} {}", tried.number, text::time_of_day(tried.started_at)), MUTED);

    let is_last = tried.number == delivery.tries;
    let roomy = width >= 70;
    let then = match tried.next_at {
        _ if tried.outcome == Outcome::InFlight => String::new(),
        Some(at) if is_last && delivery.status == DeliveryStatus::Waiting => {
            format!("next {}{}", if roomy { "try at " } else { "" }, text::time_of_day(at))
        }
        Some(_) => format!("paused {}", text::duration(text::pause_after(tried).unwrap_or_default())),
        None if tried.outcome == Outcome::Delivered => "delivered".to_owned(),
        None if tried.counted => "out of tries".to_owned(),
        None => "not counted".to_owned(),
    };
    let took = match tried.outcome {
        Outcome::InFlight => text::duration(now.since(tried.started_at)),
        _ => text::millis(tried.took_ms),
    };
    let answer = line(text::answer(tried), outcome_style(tried));
    let after = line(text::pad(&then, if roomy { 20 } else { 13 }), MUTED);
    (joined([when, answer], "  "), joined([line(took, PLAIN), after], "  "))
}
