//! The values of an expression, and how each is read as another kind. With `operators`, this is the one place
//! that says what a webhook's values mean. docs/config.md has the table.

use std::rc::Rc;

use bigdecimal::BigDecimal;
use switchboard_shared::readable::json::{self, Token};

use super::{
    Subject,
    budget::{Budget, Reservation, deeper},
    failure::{Outcome, Place, Stop, fail},
    number::{self, Number},
    text::{ALLOCATION_BYTES, ALLOCATION_STEPS, Text, TextBuilder},
    time::{self, Time},
    write,
};

#[derive(Clone)]
pub enum Value<'a> {
    /// The event lacks the field at this place.
    Absent(Place),
    /// Computed from the absent field at this place. Unlike that field, it stays unknown under `not`.
    Unknown(Place),
    Null,
    Bool(bool),
    /// Its digits.
    Number(Text<'a>),
    Text(Text<'a>),
    Time(Time),
    /// A list or an object of the sender's, as the sender wrote it. It is read only where it is looked into.
    Sent(&'a [u8]),
    List(Rc<Built<Value<'a>>>),
    Object(Rc<Built<(Text<'a>, Value<'a>)>>),
}

/// The members of a list or an object that an expression makes.
pub struct Built<T> {
    members: Vec<T>,
    depth: u8,
    reservation: Reservation,
}

impl<T> Built<T> {
    pub fn new(budget: &Budget) -> Outcome<Self> {
        budget.spend(ALLOCATION_STEPS)?;
        Ok(Self { members: Vec::new(), depth: 1, reservation: budget.reserve(ALLOCATION_BYTES)? })
    }

    pub fn members(&self) -> &[T] {
        &self.members
    }

    fn add(&mut self, depth: u8, member: T) -> Outcome<()> {
        self.depth = self.depth.max(deeper(depth)?);
        self.reservation.push(&mut self.members, member)
    }
}

impl<'a> Built<Value<'a>> {
    pub fn push(&mut self, item: Value<'a>) -> Outcome<()> {
        self.add(item.depth(), item)
    }

    pub fn finish(self) -> Value<'a> {
        Value::List(Rc::new(self))
    }
}

impl<'a> Value<'a> {
    pub fn list(items: impl IntoIterator<Item = Outcome<Self>>, budget: &Budget) -> Outcome<Self> {
        let mut list = Built::new(budget)?;
        for item in items {
            budget.spend(2)?;
            list.push(item?)?;
        }
        Ok(list.finish())
    }

    /// Of two fields with one name, the later stands.
    pub fn object(
        fields: impl IntoIterator<Item = Outcome<(Text<'a>, Self)>>,
        budget: &Budget,
    ) -> Outcome<Self> {
        let mut object = Built::<(Text, Self)>::new(budget)?;
        for field in fields {
            let (name, value) = field?;
            budget.spend((1 + object.members.len()).saturating_mul(1 + name.len() / 64))?;
            object.members.retain(|(earlier, _)| **earlier != *name);
            object.add(value.depth(), (name, value))?;
        }
        Ok(Self::Object(Rc::new(object)))
    }

    pub fn of_integer(number: i64, budget: &Budget) -> Outcome<Self> {
        Text::copy_of(itoa::Buffer::new().format(number), budget).map(Self::Number)
    }

    pub fn of_decimal(number: BigDecimal, budget: &Budget) -> Outcome<Self> {
        number::digits_of(number, budget).map(Self::Number)
    }

    pub fn of_text(text: &str, budget: &Budget) -> Outcome<Self> {
        Text::copy_of(text, budget).map(Self::Text)
    }

    /// One JSON value of the sender's.
    pub fn sent(value: &'a [u8], budget: &Budget) -> Outcome<Self> {
        if !matches!(value, [b'{' | b'[', ..]) {
            budget.spend_on_bytes(value.len() / 4)?;
        }
        Ok(match Token::of(value).map_err(|_| malformed())? {
            Token::Null => Self::Null,
            Token::Bool(flag) => Self::Bool(flag),
            Token::Number(digits) => Self::Number(Text::Borrowed(digits)),
            Token::Container(container) => Self::Sent(container),
            Token::Text(escaped) => Self::Text(match json::plain_text(escaped) {
                Some(text) => Text::Borrowed(text),
                None => {
                    let mut text = TextBuilder::new(budget)?;
                    json::unescape(escaped, |piece| text.push(piece))?;
                    text.finish()
                }
            }),
        })
    }

    fn depth(&self) -> u8 {
        match self {
            Self::List(list) => list.depth,
            Self::Object(object) => object.depth,
            _ => 0,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Sent([b'[', ..]))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Sent([b'{', ..]))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_present(&self) -> bool {
        self.present().is_ok()
    }

    /// For an item of a list: one that is absent counts as null, so that it does not spoil the others.
    pub fn or_null(self) -> Self {
        if self.is_present() { self } else { Self::Null }
    }

    /// Stops the operation that needs this value, if it is absent or unknown.
    pub fn present(&self) -> Outcome<&Self> {
        match self {
            Self::Absent(place) | Self::Unknown(place) => Err(Stop::Absent(*place)),
            _ => Ok(self),
        }
    }

    /// For a message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Absent(_) | Self::Unknown(_) => "an absent field",
            Self::Null => "null",
            Self::Bool(_) => "true or false",
            Self::Number(_) if self.as_number().is_none() => "a number that is too long",
            Self::Number(_) => "a number",
            Self::Text(_) if self.as_number().is_none() => "text that is no number",
            Self::Text(_) => "text",
            Self::Time(_) => "a time",
            _ if self.is_list() => "a list",
            _ => "an object",
        }
    }

    /// The failure for a value that stands where `wanted` belongs.
    pub fn is_not<T>(&self, wanted: &str) -> Outcome<T> {
        fail(format!("{} stands where {wanted} belongs", self.present()?.kind()))
    }

    pub fn is_true(&self, budget: &Budget) -> Outcome<bool> {
        Ok(match self {
            Self::Absent(_) | Self::Unknown(_) | Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Number(_) => !self.as_number().is_some_and(Number::is_zero),
            Self::Text(text) => !text.is_empty(),
            Self::Time(_) => true,
            Self::Sent(container) => {
                let inside = container.get(1..).unwrap_or_default().trim_ascii_start();
                budget.spend_on_bytes(container.len() - inside.len())?;
                inside.len() > 1
            }
            Self::List(list) => !list.members.is_empty(),
            Self::Object(object) => !object.members.is_empty(),
        })
    }

    /// The number that it is or spells.
    pub fn as_number(&self) -> Option<Number<'_>> {
        match self {
            Self::Number(text) | Self::Text(text) => Number::spelled_by(text),
            Self::Bool(flag) => Number::spelled_by(if *flag { "1" } else { "0" }),
            _ => None,
        }
    }

    pub fn number(&self) -> Outcome<Number<'_>> {
        self.as_number().map_or_else(|| self.is_not("a number"), Ok)
    }

    pub fn integer(&self, budget: &Budget) -> Outcome<i64> {
        let integer = self.number()?.integer(budget)?;
        integer
            .ok_or_else(|| Stop::because("a fraction or a huge number stands where a whole number belongs"))
    }

    /// The time that it is or spells. A number is not taken for one here: see [`Value::time`].
    pub fn as_time(&self, budget: &Budget) -> Outcome<Option<Time>> {
        match self {
            Self::Time(time) => Ok(Some(*time)),
            Self::Text(text) => time::spelled_by(text, budget),
            _ => Ok(None),
        }
    }

    /// Where a time is wanted, a number is a Unix time.
    pub fn time(&self, budget: &Budget) -> Outcome<Time> {
        match (self.as_number().filter(|_| !matches!(self, Self::Bool(_))), self) {
            (Some(number), _) => time::from_unix(&number.decimal(budget)?),
            (None, Self::Text(_)) => self.as_time(budget)?.ok_or_else(|| Stop::because("a text is no time")),
            (None, _) => self.as_time(budget)?.map_or_else(|| self.is_not("a time"), Ok),
        }
    }

    /// Null is no text, and a list or an object is its JSON.
    pub fn text(&self, on: &'a Subject) -> Outcome<Text<'a>> {
        match self.present()? {
            Self::Null => Ok(Text::Borrowed("")),
            Self::Bool(flag) => Ok(Text::Borrowed(if *flag { "true" } else { "false" })),
            Self::Text(Text::Json(json)) => Ok(Text::Made(json.clone())),
            Self::Number(text) | Self::Text(text) => Ok(text.clone()),
            Self::Time(time) => {
                on.budget().spend(time::STEPS)?;
                Text::copy_of(&time::rfc_3339(*time), on.budget())
            }
            container => write::compact_json(container, on).map(TextBuilder::finish),
        }
    }
}

pub fn malformed() -> Stop {
    Stop::because("the body is not valid JSON here")
}
