//! The lines from sources to destinations. Each source has a lane of its own to go up or down in.

use std::collections::BTreeMap;

use ratatui::{buffer::Buffer, layout::Position};

use super::look::{GOOD, KEY, MUTED};

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
const UP: u8 = 4;
const DOWN: u8 = 8;
const ACROSS: u8 = LEFT | RIGHT;
const ALONG: u8 = UP | DOWN;
/// By the sides of a cell that are joined.
const JOINTS: [&str; 16] = [" ", "─", "─", "─", "│", "╯", "╰", "┴", "│", "╮", "╭", "┬", "│", "┤", "├", "┼"];

pub struct Wire {
    pub from: Position,
    pub lane: u16,
    pub to: Position,
    pub lit: bool,
    /// How far along it each new delivery is, from 0 to 1.
    pub pulses: Vec<f64>,
}

impl Wire {
    /// Its cells in order, with the sides that it joins in each.
    fn path(&self) -> Vec<(Position, u8)> {
        let Self { from, lane, to, .. } = *self;
        let (leave, enter) = if to.y > from.y { (DOWN, UP) } else { (UP, DOWN) };
        let mut along: Vec<_> = (from.y.min(to.y) + 1..from.y.max(to.y)).collect();
        if to.y < from.y {
            along.reverse();
        }
        (from.x..lane)
            .map(|x| (Position::new(x, from.y), ACROSS))
            .chain([(Position::new(lane, from.y), LEFT | leave)])
            .chain(along.into_iter().map(|y| (Position::new(lane, y), ALONG)))
            .chain([(Position::new(lane, to.y), enter | RIGHT)])
            .chain((lane + 1..=to.x).map(|x| (Position::new(x, to.y), ACROSS)))
            .collect()
    }
}

/// The lit wires lie on top of the others.
pub fn draw(buffer: &mut Buffer, wires: &[Wire]) {
    for (lit, style) in [(false, MUTED), (true, KEY)] {
        let layer = || wires.iter().filter(|wire| wire.lit == lit);
        let mut cells = BTreeMap::<Position, (u8, bool)>::new();
        for (position, sides) in layer().flat_map(Wire::path) {
            let (joined, turns) = cells.entry(position).or_default();
            *joined |= sides;
            *turns |= sides != ACROSS && sides != ALONG;
        }
        for (position, (sides, turns)) in cells {
            // Wires that only cross are not joined: the level one passes under.
            let sides = if sides == ACROSS | ALONG && !turns { ALONG } else { sides };
            if sides != ACROSS || buffer[position].symbol() != JOINTS[usize::from(ALONG)] {
                buffer[position].set_symbol(JOINTS[usize::from(sides)]).set_style(style);
            }
        }
        for wire in layer() {
            buffer[wire.to].set_symbol("▸");
        }
    }
    for wire in wires.iter().filter(|wire| !wire.pulses.is_empty()) {
        let path = wire.path();
        for (position, _) in
            wire.pulses.iter().filter_map(|along| path.get((along * path.len() as f64) as usize))
        {
            buffer[*position].set_symbol("●").set_style(GOOD);
        }
    }
}
