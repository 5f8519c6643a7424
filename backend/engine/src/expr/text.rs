//! Text that is either borrowed from the event or the expression, or paid for from the budget.

use std::{ops::Deref, rc::Rc};

use super::{
    budget::{Budget, Reservation},
    failure::Outcome,
};

/// What two allocations cost beside their bytes, in memory and in steps.
pub const ALLOCATION_BYTES: usize = 96;
pub const ALLOCATION_STEPS: usize = 8;

#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Made(Rc<Made>),
    /// Made by `tojson`. It is text like any other, except that `{{ }}` does not quote it again.
    Json(Rc<Made>),
}

pub struct Made {
    text: String,
    reservation: Reservation,
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Made(made) | Self::Json(made) => &made.text,
        }
    }
}

impl<'a> Text<'a> {
    pub fn copy_of(text: &str, budget: &Budget) -> Outcome<Self> {
        let mut copy = TextBuilder::new(budget)?;
        copy.push(text).map(|()| copy.finish())
    }
}

pub struct TextBuilder<'b> {
    made: Made,
    budget: &'b Budget,
}

impl<'b> TextBuilder<'b> {
    pub fn new(budget: &'b Budget) -> Outcome<Self> {
        budget.spend(ALLOCATION_STEPS)?;
        Ok(Self {
            made: Made { text: String::new(), reservation: budget.reserve(ALLOCATION_BYTES)? },
            budget,
        })
    }

    pub fn push(&mut self, piece: &str) -> Outcome<()> {
        let Made { text, reservation } = &mut self.made;
        self.budget.spend_on_bytes(piece.len())?;
        text.reserve_exact(reservation.grow::<u8>(text.len(), text.capacity(), piece.len())?);
        text.push_str(piece);
        Ok(())
    }

    pub fn extend(&mut self, characters: impl IntoIterator<Item = char>) -> Outcome<()> {
        characters.into_iter().try_for_each(|character| self.push(character.encode_utf8(&mut [0; 4])))
    }

    pub fn as_str(&self) -> &str {
        &self.made.text
    }

    pub fn finish<'a>(self) -> Text<'a> {
        Text::Made(Rc::new(self.made))
    }

    pub fn finish_as_json<'a>(self) -> Text<'a> {
        Text::Json(Rc::new(self.made))
    }
}
