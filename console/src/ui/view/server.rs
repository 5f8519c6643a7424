//! The server itself: its version and storage, what it refused and why, and what operators did.

use ratatui::{buffer::Buffer, layout::Rect};
use switchboard_shared::model::{HostKind, Overview, Refusal};

use super::{
    look::{ACCENT, BAD, GOOD, MUTED, PLAIN, WARNING},
    parts::{self, Facts, joined, keyed, line, padded},
    table::{Column, ListPanel},
};
use crate::{
    text,
    ui::{
        layout,
        state::{Focus, State},
    },
};

pub fn draw(buffer: &mut Buffer, state: &State, overview: &Overview) {
    let [facts, refusals, verdict, actions] = layout::server(state);
    draw_facts(buffer, facts, overview);
    draw_refusals(buffer, refusals, state, overview);
    draw_verdict(buffer, verdict, state.refusals.selected());
    let (title, empty) = ("What operators did".into(), "Nothing yet.");
    let panel = ListPanel { list: &state.actions, title, focused: state.focus == Focus::Side, empty };
    panel.draw(buffer, actions, state, [Column::number("AGE", 3), Column::share("ACTION", 1)], |action| {
        (false, [line(text::age(state.as_of().since(action.at)), MUTED), line(&action.text, PLAIN)])
    });
}

fn draw_facts(buffer: &mut Buffer, area: Rect, overview: &Overview) {
    let server = &overview.server;
    let inside =
        padded(parts::panel(buffer, area, "Server", format!("config version {}", server.config_version)));
    let mut facts = Facts::new(inside);
    let host = match server.host {
        HostKind::Local => "local host".to_owned(),
        HostKind::Edge => format!("edge host with {}", text::count(server.hubs.into(), "hub")),
    };
    let private = line(if server.allow_private { "private addresses allowed" } else { "" }, WARNING);
    facts.line("Version", joined([line(&server.version, PLAIN), line(host, PLAIN), private], " · "));
    let used = text::size(server.storage_bytes);
    let style = if server.storage_nearly_full { BAD } else { ACCENT };
    let storage = server.storage_limit_bytes.map_or(line(&used, PLAIN), |limit| {
        let bar = parts::bar(server.storage_bytes as f64 / limit.max(1) as f64, 8, style);
        joined([bar, line(format!("{used} of {}", text::size(limit)), PLAIN)], " ")
    });
    let full = line(if server.storage_nearly_full { "nearly full" } else { "" }, BAD);
    let events = text::count(server.events_by_hub.iter().sum(), "event");
    facts.line(
        "Storage",
        joined(
            [storage, full, line(events, PLAIN), line(format!("kept for {}", server.retention), PLAIN)],
            " · ",
        ),
    );
    if let Some(usage) = server.usage {
        let rows = format!(
            "{} rows written, {} read",
            text::number(usage.rows_written),
            text::number(usage.rows_read)
        );
        let parts = [text::count(usage.requests, "request"), rows, "since it woke".to_owned()];
        facts.line("Usage", joined(parts.map(|part| line(part, PLAIN)), " · "));
    }
    parts::put_lines(buffer, inside, facts.lines);
}

fn draw_refusals(buffer: &mut Buffer, area: Rect, state: &State, overview: &Overview) {
    let refused = overview.sources.iter().map(|source| source.refused).sum();
    let title = joined([line("Refusals", PLAIN), parts::any(refused, "in all", MUTED)], " ");
    let empty = "Nothing has been refused. A request with a missing, wrong or old signature shows here.";
    let columns = [
        Column::number("AGE", 3),
        Column::share("SOURCE", 1),
        Column::fixed("REASON", 18),
        Column::number("SIZE", 8),
        Column::share(" BODY", 2),
    ];
    let panel = ListPanel { list: &state.refusals, title, focused: state.focus == Focus::Main, empty };
    panel.draw(buffer, area, state, columns, |refusal| {
        let fate = match refusal.admitted_as {
            Some(event) => line(format!(" admitted as {event}"), GOOD),
            None if refusal.kept => line(" kept for a re-check", PLAIN),
            None => line(" not kept", MUTED),
        };
        let cells = [
            line(text::age(state.as_of().since(refusal.at)), MUTED),
            line(text::title(&refusal.source), PLAIN),
            line(refusal.reason.to_string(), if refusal.admitted_as.is_some() { MUTED } else { BAD }),
            line(text::size(refusal.size), MUTED),
            fate,
        ];
        (false, cells)
    });
}

fn draw_verdict(buffer: &mut Buffer, area: Rect, refusal: Option<&Refusal>) {
    let may_pass = refusal.is_some_and(|refusal| refusal.kept && refusal.admitted_as.is_none());
    let note = keyed(if may_pass { "once it is fixed, `c` checks again" } else { "" }, MUTED);
    let inside = padded(parts::panel(buffer, area, "The doctor's verdict", note));
    match refusal {
        Some(refusal) => {
            parts::put_lines(buffer, inside, parts::paragraph(&refusal.diagnosis, inside.width, PLAIN))
        }
        None => parts::centred(buffer, inside, "The cause of a refusal shows here, with the fix."),
    }
}
