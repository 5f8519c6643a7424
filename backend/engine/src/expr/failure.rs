//! The two ways in which evaluating can stop short of a value.

use std::ops::Range;

/// A stretch of an expression's text, for messages.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Place {
    start: u16,
    end: u16,
}

impl Place {
    /// Offsets fit, because [`switchboard_shared::limits::EXPRESSION_BYTES`] bounds the text.
    pub fn new(range: Range<u32>) -> Self {
        Self { start: range.start as u16, end: range.end as u16 }
    }

    /// From the start of this place to the end of `last`.
    pub fn through(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn text_in(self, source: &str) -> &str {
        source.get(self.start.into()..self.end.into()).unwrap_or_default().trim()
    }

    /// " at `the text`", or nothing if the place is not known.
    pub fn mention(self, source: &str) -> String {
        let text: String = self.text_in(source).chars().take(80).collect();
        if text.is_empty() { text } else { format!(" at `{text}`") }
    }
}

#[derive(Debug)]
pub enum Stop {
    /// An operation needed the field at this place, and the event lacks it. Its result is unknown.
    Absent(Place),
    /// The cause never quotes a value: that could be a secret, or text that must be erasable.
    Failed(Box<str>, Place),
}

pub type Outcome<T> = Result<T, Stop>;

impl Stop {
    pub fn because(cause: impl Into<String>) -> Self {
        Self::Failed(cause.into().into(), Place::default())
    }

    /// Gives it a place, unless it has one from further inside.
    pub fn at(mut self, place: Place) -> Self {
        let (Self::Absent(known) | Self::Failed(_, known)) = &mut self;
        if *known == Place::default() {
            *known = place;
        }
        self
    }

    pub fn describe(&self, source: &str) -> String {
        match self {
            Self::Absent(place) => format!(
                "a field is absent{}; correct its name, or add | default(none) to allow that",
                place.mention(source)
            ),
            Self::Failed(cause, place) => match cause.split_once("; ") {
                Some((cause, fix)) => format!("{cause}{}; {fix}", place.mention(source)),
                None => format!("{cause}{}", place.mention(source)),
            },
        }
    }
}

pub fn fail<T>(cause: impl Into<String>) -> Outcome<T> {
    Err(Stop::because(cause))
}
