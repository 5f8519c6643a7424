//! Questions over the screen, and the line for typing a filter.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint::Length, Margin, Position, Rect},
    widgets::{Clear, Widget},
};
use switchboard_shared::model::Task;

use super::{
    cells, help,
    look::{self, BAD, CHOSEN, KEY, MUTED, PLAIN, STRONG},
    parts::{self, Text, joined, keyed, line, padded, paragraph},
};
use crate::{
    text,
    ui::{
        help::Sheet,
        layout,
        state::{Bulk, Dialog, Field, Prompt, Replay, Replayed, Screen, State, query},
    },
};

const WIDTH: u16 = 68;
const MARGIN: Margin = Margin::new(2, 1);
const YES_OR_NO: &str = "`y` yes   `n` no";

/// Returns where the cursor goes, if something is being typed.
pub fn draw(buffer: &mut Buffer, regions: &layout::Frame, state: &State) -> Option<Position> {
    let body = regions.body;
    let width = WIDTH.min(body.width) - 2 - 2 * MARGIN.horizontal;
    let (title, lines) = match state.dialog.as_ref()? {
        Dialog::Help { top } => {
            help::draw(buffer, &Sheet::new(state), *top);
            return None;
        }
        Dialog::Prompt(prompt) => return Some(draw_prompt(buffer, regions, state, prompt, width)),
        Dialog::Confirm { title, text, .. } => (
            title.clone(),
            paragraph(text, width, PLAIN).chain([Text::default(), keyed(YES_OR_NO, PLAIN)]).collect(),
        ),
        Dialog::Bulk(bulk) => bulk_question(bulk, state, width),
        Dialog::Replay(replay) => replay_choices(replay, body.height.saturating_sub(4).into()),
    };
    draw_box(buffer, body, title, lines);
    None
}

fn draw_box(buffer: &mut Buffer, body: Rect, title: String, lines: Vec<Text>) -> Rect {
    let area = body.centered(Length(WIDTH), Length(lines.len() as u16 + 2 + 2 * MARGIN.vertical));
    look::fade(buffer, body);
    Clear.render(area, buffer);
    let inside = parts::panel(buffer, area, line(title, KEY), "").inner(MARGIN);
    parts::put_lines(buffer, inside, lines);
    inside
}

fn bulk_question(bulk: &Bulk, state: &State, width: u16) -> (String, Vec<Text>) {
    let (verb, note) = match bulk.task {
        Task::Resend { .. } => ("Resend", "Each gets a fresh schedule, under the same idempotency key."),
        Task::Cancel { .. } => ("Cancel", "They stay in the list, and can be resent later."),
        Task::Replay { .. } => ("Replay", "The deliveries are new, with new idempotency keys."),
        Task::Recheck { .. } => ("Re-check", "Those that pass with today's secrets become events."),
    };
    let counted = text::count(bulk.counted, text::noun(&bulk.task));
    let (count, answers) = match bulk.complete {
        true => (line(format!("{verb} {counted}?"), STRONG), YES_OR_NO),
        false => {
            let counting = line(format!("Counting: {counted} so far"), PLAIN);
            (joined([cells::spinner(state.now()).into(), counting], " "), "`n` no")
        }
    };
    let extent = paragraph(&format!("This will {}. {note}", text::task(&bulk.task)), width, PLAIN);
    let lines =
        [count, Text::default()].into_iter().chain(extent).chain([Text::default(), keyed(answers, PLAIN)]);
    (format!("{verb} all"), lines.collect())
}

fn replay_choices(replay: &Replay, height: usize) -> (String, Vec<Text>) {
    let what = match &replay.what {
        Replayed::AllThatMatch(_) => "all that match".to_owned(),
        Replayed::These(events) => match &events[..] {
            [event] => event.to_string(),
            events => text::count(events.len() as u64, "event"),
        },
    };
    let choices = replay.choices.iter().enumerate().map(|(index, choice)| {
        let name = choice
            .as_ref()
            .map_or("Today's routes, where it has not gone yet".to_owned(), |name| text::title(name));
        if index == replay.chosen {
            line(format!("› {name} "), CHOSEN)
        } else {
            line(format!("  {name}"), PLAIN)
        }
    });
    let first = parts::scrolled(replay.chosen, replay.choices.len(), height);
    (format!("Replay {what} to"), choices.skip(first).take(height).collect())
}

fn draw_prompt(
    buffer: &mut Buffer,
    regions: &layout::Frame,
    state: &State,
    prompt: &Prompt,
    width: u16,
) -> Position {
    let sources = text::source_names(state.sources());
    let (title, advice, example) = match &prompt.field {
        Field::Filter { .. } | Field::Search => return draw_filter(buffer, regions.status, state, prompt),
        Field::NewDestination => (
            "Add a destination".to_owned(),
            "Its name, in letters, digits, - and _. Its sources and address come next.",
            "erp",
        ),
        Field::Sources(name) => (
            format!("Sources of {}", text::title(name)),
            "It gets every event of the sources that you name, whole. Put commas between them, or type * for all.",
            &*sources,
        ),
        Field::Address { name, sources } => {
            let advice = match sources.is_empty() {
                false => {
                    "It gets a signed copy of those events, and is retried patiently, for about three days."
                }
                true => "Its deliveries go here, signed by the Standard Webhooks scheme.",
            };
            (format!("Address of {}", text::title(name)), advice, "https://example.com/hooks")
        }
        Field::SourceSecret(name) => {
            let advice = "Paste the secret that the tool shows, or leave this empty for a random one. The present \
                          secret also passes until you retire it.";
            (format!("New secret for {}", text::title(name)), advice, "a random one")
        }
    };
    let mut lines: Vec<_> = paragraph(advice, width, PLAIN).chain([Text::default()]).collect();
    let input_line = lines.len() as u16;
    lines.extend([Text::default(), Text::default()]);
    match &prompt.error {
        Some(error) => lines.extend(paragraph(error, width, BAD)),
        None if prompt.submitted => lines.push(line("Saving…", MUTED)),
        None => lines.push(keyed("`enter` accept   `esc` cancel", PLAIN)),
    }
    let inside = draw_box(buffer, regions.body, title, lines);
    draw_input(buffer, Rect { y: inside.y + input_line, height: 1, ..inside }, "›", prompt, example)
}

fn draw_filter(buffer: &mut Buffer, area: Rect, state: &State, prompt: &Prompt) -> Position {
    let example = match (&prompt.field, state.screen) {
        (Field::Search, _) => "text to find",
        (_, Screen::Deliveries) => query::DELIVERY_TERMS,
        _ => query::EVENT_TERMS,
    };
    Clear.render(area, buffer);
    if let Some(error) = &prompt.error {
        let above = Rect { y: area.y - 1, ..area };
        Clear.render(above, buffer);
        parts::put(buffer, padded(above), line(format!("✗ {error}"), BAD));
    }
    draw_input(buffer, padded(area), "/", prompt, example)
}

fn draw_input(buffer: &mut Buffer, area: Rect, sign: &str, prompt: &Prompt, example: &str) -> Position {
    let room = usize::from(area.width - 3);
    let typed = match prompt.field {
        Field::SourceSecret(_) => "•".repeat(prompt.input.value().chars().count()),
        _ => prompt.input.value().to_owned(),
    };
    let scroll = prompt.input.visual_scroll(room);
    parts::put(
        buffer,
        area,
        joined([line(sign, KEY), line(if typed.is_empty() { example } else { "" }, MUTED)], " "),
    );
    let field = Rect { x: area.x + 2, width: area.width - 2, ..area };
    ratatui::widgets::Paragraph::new(typed).scroll((0, scroll as u16)).render(field, buffer);
    Position::new(field.x + prompt.input.visual_cursor().saturating_sub(scroll) as u16, area.y)
}
