#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

impl Motion {
    pub fn is_upward(self) -> bool {
        matches!(self, Self::Up | Self::PageUp | Self::First)
    }

    /// How many rows it goes in a panel of `height` lines.
    pub fn distance(self, height: usize) -> usize {
        match self {
            Self::Up | Self::Down => 1,
            Self::PageUp | Self::PageDown => height.max(1),
            Self::First | Self::Last => usize::MAX,
        }
    }

    /// Where it leads from `index` among `rows` rows.
    pub fn from(self, index: usize, rows: usize, height: usize) -> usize {
        let distance = self.distance(height);
        let target =
            if self.is_upward() { index.saturating_sub(distance) } else { index.saturating_add(distance) };
        target.min(rows.saturating_sub(1))
    }
}
