//! Small pieces that the panels share.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    style::Style,
    symbols::merge::MergeStrategy,
    text::{Line, Span},
    widgets::{Block, BorderType, Widget},
};
use switchboard_shared::{
    Timestamp,
    config::RouteConfig,
    model::{DestinationStatus, Health, Mode, Series},
};

use super::look::{ACCENT, BAD, GOOD, KEY, MUTED, PLAIN, STRONG, WARNING};
use crate::text;

pub type Text = Line<'static>;

/// Text from anywhere, made safe.
pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::clean(text.as_ref()).into_owned(), style)
}

pub fn line(text: impl AsRef<str>, style: Style) -> Text {
    span(text, style).into()
}

/// A sentence of the console's own, in which keys are in backticks. Others' text goes through [`line`].
pub fn keyed(sentence: &str, style: Style) -> Text {
    sentence.split('`').zip([style, KEY].into_iter().cycle()).map(|(part, style)| span(part, style)).collect()
}

/// `parts` with `gap` between them, leaving out the empty ones.
pub fn joined(parts: impl IntoIterator<Item = Text>, gap: &'static str) -> Text {
    let parts = parts.into_iter().filter(|part| part.width() > 0);
    parts.flat_map(|part| std::iter::once(Span::styled(gap, MUTED)).chain(part.spans)).skip(1).collect()
}

/// `line`, cut to `width` with an ellipsis.
pub fn fit(line: Text, width: usize) -> Text {
    if line.width() <= width {
        return line;
    }
    let mut room = width;
    let mut spans = Vec::new();
    for span in line.spans {
        if span.width() >= room {
            spans.push(Span::styled(
                text::truncate(&format!("{}  ", span.content), room, "…").into_owned(),
                span.style,
            ));
            break;
        }
        room -= span.width();
        spans.push(span);
    }
    spans.into()
}

pub fn put(buffer: &mut Buffer, area: Rect, line: Text) {
    fit(line, area.width.into()).render(area, buffer);
}

/// `left` and `right` at the two ends of a line. If both do not fit, `left` is cut.
pub fn put_apart(buffer: &mut Buffer, area: Rect, left: Text, right: Text) {
    let taken = if right.width() == 0 { 0 } else { right.width() as u16 + 2 };
    put(buffer, Rect { width: area.width.saturating_sub(taken), ..area }, left);
    fit(right, area.width.into()).right_aligned().render(area, buffer);
}

pub fn put_lines(buffer: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Text>) {
    area.rows().zip(lines).for_each(|(row, line)| put(buffer, row, line));
}

pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

pub fn wrapped(text: &str, width: u16) -> Vec<String> {
    let options =
        textwrap::Options::new(width.max(1).into()).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&text::clean_lines(text), options).into_iter().map(Into::into).collect()
}

pub fn paragraph(text: &str, width: u16, style: Style) -> impl Iterator<Item = Text> + use<> {
    wrapped(text, width).into_iter().map(move |part| line(part, style))
}

/// What an empty panel says, with keys in backticks.
pub fn centred(buffer: &mut Buffer, area: Rect, hint: &'static str) {
    centred_text(buffer, area, "", hint);
}

/// Text from anywhere, such as an error, above a hint. Either can be empty.
pub fn centred_text(buffer: &mut Buffer, area: Rect, text: &str, hint: &'static str) {
    let width = area.width.saturating_sub(4).min(90);
    let text = paragraph(text, width, MUTED).collect::<Vec<_>>();
    let hint = wrapped(hint, width).iter().map(|part| keyed(part, MUTED)).collect();
    let said: Vec<_> =
        [text, hint].into_iter().filter(|part| part.iter().any(|line| line.width() > 0)).collect();
    let lines = said.join(&Text::default());
    let rows = area.rows().skip(usize::from(area.height).saturating_sub(lines.len()) / 2);
    rows.zip(lines).for_each(|(row, line)| line.centered().render(row, buffer));
}

/// Draws a border with a title at its left and a note at its right, and returns what is inside.
pub fn panel(buffer: &mut Buffer, area: Rect, title: impl Into<Text>, note: impl Into<Text>) -> Rect {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(MUTED)
        .merge_borders(MergeStrategy::Fuzzy);
    let inside = block.inner(area);
    block.render(area, buffer);
    let top = Rect { height: area.height.min(1), ..area }.inner(Margin::new(1, 0));
    let spaced = |text: Text, style: Style, width: u16| -> Text {
        let text = fit(text, width.saturating_sub(2).into());
        let gap = Span::raw(if text.width() == 0 { "" } else { " " });
        let spans = text.spans.into_iter().map(|span| Span::styled(span.content, style.patch(span.style)));
        std::iter::once(gap.clone()).chain(spans).chain([gap]).collect()
    };
    let title = spaced(title.into(), Style::reset().patch(STRONG), top.width);
    let note = spaced(note.into(), MUTED, top.width.saturating_sub(title.width() as u16 + 1));
    title.render(top, buffer);
    note.right_aligned().render(top, buffer);
    inside
}

/// Labels with their values, which wrap in a column of their own.
pub struct Facts {
    label_width: usize,
    width: u16,
    pub lines: Vec<Text>,
}

impl Facts {
    pub fn new(area: Rect) -> Self {
        Self::with_room_for("", area)
    }

    /// For when one of the labels is longer than most.
    pub fn with_room_for(label: &str, area: Rect) -> Self {
        const USUAL_LABEL: usize = 8;
        let label_width = label.len().max(USUAL_LABEL) + 1;
        Self { label_width, width: area.width.saturating_sub(label_width as u16), lines: Vec::new() }
    }

    pub fn line(&mut self, label: &str, value: Text) {
        self.lines.push(
            std::iter::once(span(text::pad(label, self.label_width), MUTED)).chain(value.spans).collect(),
        );
    }

    pub fn text(&mut self, mut label: &str, value: &str, style: Style) {
        for line in paragraph(value, self.width, style) {
            self.line(std::mem::take(&mut label), line);
        }
    }

    pub fn routes<'a>(
        &mut self,
        routes: impl Iterator<Item = &'a RouteConfig>,
        ends: impl Fn(&RouteConfig) -> String,
    ) {
        let describe = |route: &RouteConfig| {
            let when = route.when.as_ref().map(|when| format!(", when {when}")).unwrap_or_default();
            format!("{}{when}{}", ends(route), if route.template.is_some() { ", by a template" } else { "" })
        };
        let routes: Vec<_> = routes.map(describe).collect();
        self.text("Routes", &if routes.is_empty() { "none".to_owned() } else { routes.join("\n") }, PLAIN);
    }
}

pub fn types(route: &RouteConfig) -> String {
    route.types.as_ref().map_or("all".to_owned(), |types| types.join(", "))
}

pub fn sparkline(series: &Series, now: Timestamp, width: u16) -> Text {
    const BARS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let counts = series.ending_at(now, usize::from(width).min(Series::STEPS));
    let top = u64::from(counts.iter().copied().max().unwrap_or(0).max(4));
    // The tallest bar stays short of the line above.
    let bar = |&count: &u32| {
        Span::styled(
            BARS[(u64::from(count) * 6).div_ceil(top) as usize],
            if count == 0 { MUTED } else { ACCENT },
        )
    };
    counts.iter().map(bar).collect()
}

pub fn rate(series: &Series, now: Timestamp) -> Text {
    match series.per_minute(now) {
        0 => line("0/min", MUTED),
        rate @ ..10_000 => line(format!("{}/min", text::number(rate)), PLAIN),
        rate => line(format!("{}/s", text::number(rate / 60)), PLAIN),
    }
}

/// A bar that is `fraction` full, in half cells.
pub fn bar(fraction: f64, width: usize, style: Style) -> Text {
    let halves = (fraction.clamp(0.0, 1.0) * width as f64 * 2.0).ceil() as usize;
    let filled = "━".repeat(halves / 2) + &"╸".repeat(halves % 2);
    vec![Span::styled(filled, style), Span::styled("─".repeat(width - halves.div_ceil(2)), MUTED)].into()
}

/// A count that stands out unless it is zero.
pub fn tally(count: u64, style: Style) -> Text {
    line(text::number(count), if count == 0 { MUTED } else { style })
}

/// `3 waiting`, or nothing for zero.
pub fn any(count: u64, what: &str, style: Style) -> Text {
    if count == 0 { Text::default() } else { line(format!("{} {what}", text::number(count)), style) }
}

pub fn mode_name(mode: Mode) -> String {
    mode.to_string().replace('-', " ")
}

/// A destination's state as a sign and a word or two.
pub fn state_of(destination: &DestinationStatus) -> Text {
    let (sign, style) = match destination.health {
        Health::Paused => return line("‖ paused", WARNING),
        Health::Down => return line("○ down", BAD),
        Health::Healthy => ("●", GOOD),
        Health::Failing => ("◐", WARNING),
        Health::SwitchedOff => ("○", BAD),
        Health::NoAddress => ("·", MUTED),
    };
    line(format!("{sign} {}", text::destination_state(destination).replace('-', " ")), style)
}

/// The first of `count` rows to show in `height` lines, so that row `selected` is among them.
pub fn scrolled(selected: usize, count: usize, height: usize) -> usize {
    selected.saturating_sub(height / 2).min(count.saturating_sub(height))
}

/// `3 of 12`, when not all rows fit.
pub fn place_among(selected: usize, count: usize, height: usize) -> String {
    if count > height { format!("{} of {count}", selected + 1) } else { String::new() }
}
