//! The destinations, with the selected one's switch, policy, breaker and ledger.

use ratatui::{buffer::Buffer, layout::Rect};
use strum::VariantArray;
use switchboard_shared::{
    Timestamp,
    config::{Policy, RouteSource},
    model::{DestinationStatus, Mode, Overview, Target},
};

use super::{
    cells, deliveries,
    look::{BAD, CHOSEN, GOOD, MUTED, PLAIN, WARNING},
    parts::{self, Facts, Text, joined, keyed, line, padded, tally},
    sources,
    table::{self, Column, ListPanel, Marker},
};
use crate::{
    text,
    ui::{
        keys, layout,
        state::{Action, Focus, State},
    },
};

pub fn draw(buffer: &mut Buffer, state: &State, overview: &Overview) {
    let [list, below] = layout::table_and_details(state);
    draw_table(buffer, list, state, overview);
    let Some(destination) = state.selected_destination() else {
        let inside = parts::panel(buffer, below, "", "");
        return parts::centred(buffer, inside, "There are no destinations. `a` adds one.");
    };
    if let Target::Simulated { applied, repeats, .. } = destination.target {
        let [settings, ledger] = layout::halves(below);
        draw_settings(buffer, settings, state, overview, destination);
        draw_ledger(buffer, ledger, state, applied, repeats);
    } else {
        draw_settings(buffer, below, state, overview, destination);
    }
    let title = format!("Latest deliveries to {}", text::title(&destination.name));
    deliveries::draw_latest(buffer, state, &title, "None lately.");
}

fn draw_ledger(buffer: &mut Buffer, ledger: Rect, state: &State, applied: u64, repeats: u64) {
    let totals = format!("{} applied, {}", text::number(applied), text::count(repeats, "repeat"));
    let title = joined([line("Ledger", PLAIN), line(totals, MUTED)], " ");
    let empty = "It has applied nothing yet.\n`t` delivers a test event.";
    let roomy = ledger.width >= 60;
    let columns = [
        Column::fixed("APPLIED", 8),
        Column::share("EVENT", 1),
        Column::fixed("IDEMPOTENCY KEY", 20).from(70),
        Column::number("REPEATS", if roomy { 9 } else { 7 }),
    ];
    let panel = ListPanel { list: &state.ledger.list, title, focused: state.focus == Focus::Side, empty };
    panel.draw(buffer, ledger, state, columns, |entry| {
        let cells = [
            entry.applied_at.map_or(line("not yet", WARNING), |at| line(text::time_of_day(at), MUTED)),
            cells::event(if roomy { &entry.source } else { "" }, &entry.event_type),
            line(entry.key.to_string(), MUTED),
            parts::any(entry.repeats.into(), if roomy { "ignored" } else { "" }, WARNING),
        ];
        (false, cells)
    });
}

fn draw_table(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview) {
    let (selected, count, height) =
        (state.destination_index(), overview.destinations.len(), layout::rows_in(area));
    let inside = parts::panel(buffer, area, "Destinations", parts::place_among(selected, count, height));
    let trend = (area.width / 2).saturating_sub(32).clamp(1, 60);
    let columns = [
        Column::share("NAME", 1),
        Column::fixed("STATE", 12),
        Column::fixed("ACTIVITY", trend).from(76),
        Column::number("RATE", 9),
        Column::number("DELIVERED", 11).from(130),
        Column::number("WAITING", 7),
        Column::number("OLDEST", 6).from(76),
        Column::number("FAILED", 6),
        Column::number("P50", 6),
        Column::number("P99", 6).from(110),
    ];
    let now = state.as_of();
    let rows = overview.destinations.iter().enumerate().skip(parts::scrolled(selected, count, height));
    let rows = rows.map(|(index, destination)| {
        let answer = |millis: Option<u32>| line(millis.map(text::millis).unwrap_or_default(), PLAIN);
        let cells = [
            line(text::title(&destination.name), PLAIN),
            parts::state_of(destination),
            parts::sparkline(&destination.activity, now, trend),
            parts::rate(&destination.activity, now),
            tally(destination.deliveries.delivered, PLAIN),
            tally(destination.deliveries.waiting, WARNING),
            line(
                destination.oldest_waiting_at.map(|at| text::age(now.since(at))).unwrap_or_default(),
                WARNING,
            ),
            tally(destination.deliveries.failed, BAD),
            answer(destination.answer_p50_ms),
            answer(destination.answer_p99_ms),
        ];
        (Marker { selected: index == selected && state.focus == Focus::Main, marked: false }, cells)
    });
    table::draw(buffer, inside, columns, rows);
}

fn draw_settings(
    buffer: &mut Buffer,
    area: Rect,
    state: &State,
    overview: &Overview,
    destination: &DestinationStatus,
) {
    let is_simulated = destination.target.is_simulated();
    let kind = if is_simulated { "simulated" } else { "" };
    let inside = padded(parts::panel(buffer, area, text::title(&destination.name), kind));
    let mut facts = Facts::new(inside);
    if let Some(pause) = destination.paused {
        facts.text("Paused", &format!("{pause}; its deliveries keep their tries"), WARNING);
    }
    match &destination.target {
        Target::Simulated { mode, .. } => switch(&mut facts, *mode, inside.width),
        Target::Unset => {
            facts.line("Address", keyed("none, so it gets no deliveries. `e` sets one.", WARNING))
        }
        Target::Address { url, .. } => {
            let whole = state.revealed.as_ref().and_then(|(_, revealed)| revealed.url.as_ref());
            facts.text("Address", whole.map_or(url, |url| url.expose()), PLAIN);
        }
    }
    if !is_simulated {
        sources::secrets(&mut facts, state);
        if let Some(until) = destination.previous_secret_until {
            facts.text(
                "",
                &format!("also signed with the previous one until {}", text::date_and_time(until)),
                MUTED,
            );
        }
    }
    facts.text("Policy", &policy(&destination.policy), PLAIN);
    breaker(&mut facts, destination, state.as_of());
    if let Target::Address { headers, .. } = &destination.target
        && !headers.is_empty()
    {
        facts.text("Headers", &headers.join(", "), PLAIN);
    }
    let routes = overview.routes.iter().filter(|route| route.to.contains(&destination.name));
    facts.routes(routes, |route| match &route.source {
        RouteSource::Every => format!("{} from every source", parts::types(route)),
        RouteSource::Named(name) => format!("{} from {}", parts::types(route), text::title(name)),
    });
    parts::put_lines(buffer, inside, facts.lines);
}

/// The four modes with their keys, and what the present one does.
fn switch(facts: &mut Facts, mode: Mode, width: u16) {
    let position = |&each: &Mode| -> Text {
        let (key, name) = (keys::key_for(Action::Switch(each)), parts::mode_name(each));
        if each == mode {
            line(format!("[{name}]"), CHOSEN)
        } else {
            keyed(&format!("`{key}` {name}"), PLAIN)
        }
    };
    facts.lines.push(joined(Mode::VARIANTS.iter().map(position), if width >= 44 { "   " } else { " " }));
    let meaning = match mode {
        Mode::Healthy => "Applies each delivery, answers 200.",
        Mode::Off => "Applies nothing, answers 503.",
        Mode::Slow => "Applies it, then answers too late.",
        Mode::FailTwice => "Answers 500 twice, then applies it.",
    };
    facts.lines.extend([line(meaning, MUTED), Text::default()]);
}

fn policy(policy: &Policy) -> String {
    let Policy { retry, timeout, concurrency, rate, ordered, .. } = policy;
    let rate = rate.map(|rate| format!(", at most {rate}")).unwrap_or_default();
    let tries = text::count(retry.tries().into(), "try");
    let protections: String = text::protections(policy).map(|words| format!(", {words}")).collect();
    format!(
        "{retry}, {tries}{protections}\n{timeout} timeout, {concurrency} at once{rate}{}",
        if *ordered { ", in order" } else { "" }
    )
}

fn breaker(facts: &mut Facts, destination: &DestinationStatus, now: Timestamp) {
    let failures = destination.failures_in_a_row;
    let down = destination.down_since.map(|since| format!("down for {}", text::age(now.since(since))));
    let (words, style) = match (down, destination.breaker_probe_at) {
        (Some(down), Some(probe)) => (
            format!("{down}; the breaker holds the queue, and probes in {}", text::age(probe.since(now))),
            BAD,
        ),
        (Some(down), None) => (format!("{down}, {} in a row", text::count(failures.into(), "failure")), BAD),
        _ if failures > 0 => {
            (format!("{failures} of {} failures in a row", destination.failure_threshold), WARNING)
        }
        _ if destination.tries == 0 => ("not tried yet".to_owned(), MUTED),
        _ => (
            format!(
                "up, {} of {} failed",
                text::number(destination.failed_tries),
                text::count(destination.tries, "try")
            ),
            GOOD,
        ),
    };
    facts.text("Health", &words, style);
}
