use switchboard_shared::{Cursor, Serial, model::Order};

/// The part of a list that is still to be read: what lies strictly between two cursors.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub after: Cursor,
    pub before: Cursor,
    pub order: Order,
}

impl Span {
    pub fn all(order: Order) -> Self {
        let at = |serial| Cursor { serial, number: 0 };
        Self { after: at(Serial::MIN), before: at(Serial::MAX), order }
    }

    /// What comes after `cursor`, in this span's order.
    pub fn past(mut self, cursor: impl Into<Option<Cursor>>) -> Self {
        match (cursor.into(), self.order) {
            (Some(cursor), Order::Newest) => self.before = self.before.min(cursor),
            (Some(cursor), Order::Oldest) => self.after = self.after.max(cursor),
            (None, _) => {}
        }
        self
    }

    /// Only what has a serial above this one.
    pub fn above(self, serial: Serial) -> Self {
        Self { after: self.after.max(Cursor { serial, number: u32::MAX }), ..self }
    }

    /// Only what has this serial or a lower one.
    pub fn up_to(self, serial: Serial) -> Self {
        let end = Cursor { serial: Serial::new(serial.number() + 1), number: 0 };
        Self { before: self.before.min(end), ..self }
    }

    /// Only what has this serial or a higher one.
    pub fn starting_at(self, serial: Serial) -> Self {
        self.above(Serial::new(serial.number() - 1))
    }

    pub(super) fn choose(&self, newest_first: &'static str, oldest_first: &'static str) -> &'static str {
        match self.order {
            Order::Newest => newest_first,
            Order::Oldest => oldest_first,
        }
    }
}
