//! Colours that read on light and dark backgrounds, and what takes their place without colour or Unicode.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::{Color, Modifier, Style},
};

use crate::text;

// Green, red and magenta are the terminal's own. Its yellow, blue and grey vanish on one background or the other.
const GREEN: Color = Color::Green;
const RED: Color = Color::Red;
const AMBER: Color = Color::Indexed(172);
const BLUE: Color = Color::Indexed(32);
const GREY: Color = Color::Indexed(244);
const BAR: Color = Color::Indexed(24);
const ON_BAR: Color = Color::Indexed(231);

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const MUTED: Style = PLAIN.fg(GREY);
pub const ACCENT: Style = PLAIN.fg(BLUE);
pub const KEY: Style = STRONG.fg(BLUE);
pub const GOOD: Style = PLAIN.fg(GREEN);
pub const WARNING: Style = PLAIN.fg(AMBER);
pub const BAD: Style = PLAIN.fg(RED);
pub const NUMBER: Style = PLAIN.fg(Color::Magenta);
pub const CHOSEN: Style = STRONG.fg(ON_BAR).bg(BAR);
pub const MATCH: Style = PLAIN.fg(Color::Indexed(16)).bg(Color::Indexed(221));
pub const ALARM: Style = STRONG.fg(ON_BAR).bg(Color::Indexed(124));

/// Lays the selection bar under an area, in lighter shades of the colours that are there.
pub fn select(buffer: &mut Buffer, area: Rect) {
    for position in area.intersection(buffer.area).positions() {
        let cell = &mut buffer[position];
        if cell.bg == Color::Reset {
            cell.bg = BAR;
            cell.fg = match cell.fg {
                GREEN => Color::Indexed(120),
                RED => Color::Indexed(217),
                AMBER => Color::Indexed(222),
                GREY | BLUE => Color::Indexed(153),
                _ => ON_BAR,
            };
        }
    }
}

/// Greys out what is behind a dialog.
pub fn fade(buffer: &mut Buffer, area: Rect) {
    buffer.set_style(area, Style::reset().fg(GREY));
}

#[derive(Debug, Clone, Copy)]
pub struct Look {
    pub ascii: bool,
    pub colour: bool,
}

impl Look {
    /// Every cell passes through here, so no panel can forget NO_COLOR, ASCII or a control character.
    pub fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if cell.symbol().contains(text::is_unsafe) {
                cell.set_char('?');
            } else if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(in_ascii(cell.symbol()));
            }
            if !self.colour {
                if cell.bg != Color::Reset {
                    cell.modifier |= Modifier::REVERSED;
                } else if cell.fg == GREY {
                    cell.modifier |= Modifier::DIM;
                }
                (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            }
        }
    }
}

fn in_ascii(symbol: &str) -> char {
    match symbol {
        "─" | "▃" | "▄" | "╸" => '-',
        "│" => '|',
        "╭" | "╮" | "╰" | "╯" | "┌" | "┐" | "└" | "┘" | "├" | "┤" | "┬" | "┴" | "┼" | "✓" => {
            '+'
        }
        "━" | "▅" | "▆" => '=',
        "▇" | "█" => '#',
        "▁" => '_',
        "·" | "▂" => '.',
        "✗" => 'x',
        "●" | "•" | "◆" => '*',
        "○" => 'o',
        "◐" | "◓" | "◑" | "◒" => '%',
        "‖" => '"',
        "▸" | "›" | "→" => '>',
        "←" => '<',
        "▾" | "↓" => 'v',
        "↑" => '^',
        "…" => '~',
        _ => '?',
    }
}
