//! Looking into lists and objects, whether the sender wrote them or an expression built them.

use std::rc::Rc;

use switchboard_shared::readable::json;

use super::{
    Subject,
    failure::{Outcome, Place, fail},
    index::Index,
    text::{Text, TextBuilder},
    value::{Built, Value, malformed},
};

/// In an object up to this size, looking at every field is quicker than making an index.
const SMALL_OBJECT_BYTES: usize = 384;

/// What a loop goes through: a list's items, an object's names or a text's characters.
#[derive(Clone)]
pub struct Items<'a> {
    source: Source<'a>,
    on: &'a Subject,
}

#[derive(Clone)]
enum Source<'a> {
    Nothing,
    List(Rc<Built<Value<'a>>>),
    Names(Rc<Built<(Text<'a>, Value<'a>)>>),
    SentList(&'a [u8], Rc<Index>),
    SentNames(Rc<Index>),
}

impl<'a> Items<'a> {
    pub fn len(&self) -> usize {
        match &self.source {
            Source::Nothing => 0,
            Source::List(list) => list.members().len(),
            Source::Names(object) => object.members().len(),
            Source::SentList(_, index) => index.item_count(),
            Source::SentNames(index) => index.name_count(),
        }
    }

    /// Absent past the end.
    pub fn get(&self, position: usize) -> Outcome<Value<'a>> {
        let budget = self.on.budget();
        budget.spend(2)?;
        let found = match &self.source {
            Source::Nothing => None,
            Source::List(list) => list.members().get(position).cloned().map(Ok),
            Source::Names(object) => {
                object.members().get(position).map(|(name, _)| Ok(Value::Text(name.clone())))
            }
            Source::SentList(list, index) => index.item(list, position).map(|item| Value::sent(item, budget)),
            Source::SentNames(index) => index.name(position).map(|name| Value::of_text(name, budget)),
        };
        found.unwrap_or(Ok(absent()))
    }

    pub fn each(self) -> impl DoubleEndedIterator<Item = Outcome<Value<'a>>> {
        (0..self.len()).map(move |position| self.get(position))
    }
}

/// Evaluating gives it the place of the path that led to it.
fn absent<'a>() -> Value<'a> {
    Value::Absent(Place::default())
}

impl<'a> Value<'a> {
    /// Null has none.
    pub fn items(&self, on: &'a Subject) -> Outcome<Items<'a>> {
        let source = match self {
            Self::Null => Source::Nothing,
            Self::List(list) => Source::List(list.clone()),
            Self::Object(object) => Source::Names(object.clone()),
            Self::Sent(list @ [b'[', ..]) => Source::SentList(list, on.index_of(list)?),
            Self::Sent(object) => Source::SentNames(on.index_of(object)?),
            Self::Text(text) => {
                let character = |it: char| Self::of_text(it.encode_utf8(&mut [0; 4]), on.budget());
                return Self::list(text.chars().map(character), on.budget())?.items(on);
            }
            other => return other.is_not("a list"),
        };
        Ok(Items { source, on })
    }

    /// An object's field, or the item of a list or text at the position that `name` spells. Whatever is not
    /// there is absent.
    pub fn member(&self, name: &str, on: &'a Subject) -> Outcome<Self> {
        let budget = on.budget();
        budget.spend_on_bytes(name.len())?;
        let sent = |found: Option<&'a [u8]>| found.map_or(Ok(absent()), |value| Self::sent(value, budget));
        match self {
            Self::Absent(_) | Self::Unknown(_) => Ok(self.clone()),
            Self::Sent(object @ [b'{', ..]) if object.len() <= SMALL_OBJECT_BYTES => {
                budget.spend_on_bytes(object.len() * 3)?;
                let mut found = None;
                for field in json::members(object) {
                    let field = field.map_err(|_| malformed())?;
                    found = if json::text(field.name) == name { Some(field.value) } else { found };
                }
                sent(found)
            }
            Self::Sent(object @ [b'{', ..]) => sent(on.index_of(object)?.field(object, name)),
            Self::Object(object) => {
                budget.spend(object.members().len().saturating_mul(1 + name.len() / 64))?;
                let found = object.members().iter().find(|(field, _)| **field == *name);
                Ok(found.map_or(absent(), |(_, value)| value.clone()))
            }
            Self::Sent(_) | Self::List(_) | Self::Text(_) => match name.parse() {
                Ok(position) => self.item_at(position, on),
                Err(_) if name == "length" => fail("a list or a text has no fields; write | length"),
                Err(_) => Ok(absent()),
            },
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::Time(_) => Ok(absent()),
        }
    }

    /// A negative position counts from the end.
    pub fn item_at(&self, position: i64, on: &'a Subject) -> Outcome<Self> {
        let distance = usize::try_from(if position < 0 { !position } else { position }).unwrap_or(usize::MAX);
        if let Self::Text(text) = self {
            on.budget().spend(distance.min(text.len()) / 4)?;
            let found =
                if position < 0 { text.chars().nth_back(distance) } else { text.chars().nth(distance) };
            return found.map_or(Ok(absent()), |it| Self::of_text(it.encode_utf8(&mut [0; 4]), on.budget()));
        }
        let items = self.items(on)?;
        match position {
            ..0 if distance >= items.len() => Ok(absent()),
            ..0 => items.get(items.len() - 1 - distance),
            _ => items.get(distance),
        }
    }

    /// Follows a path such as `customer.id`.
    pub fn at_path(&self, path: &str, on: &'a Subject) -> Outcome<Self> {
        path.split('.').try_fold(self.clone(), |value, name| value.member(name, on))
    }

    /// Like [`Value::at_path`], but what lies below a null is null.
    pub fn at_path_through_null(&self, path: &str, on: &'a Subject) -> Outcome<Self> {
        let step = |value: Self, name| if value.is_null() { Ok(value) } else { value.member(name, on) };
        path.split('.').try_fold(self.clone(), step)
    }

    /// An object's names, each with its value.
    pub fn fields(&self, on: &'a Subject) -> Outcome<impl Iterator<Item = Outcome<(Text<'a>, Self)>>> {
        if !self.is_object() && !self.is_null() {
            return self.is_not("an object");
        }
        Ok(self.items(on)?.each().map(move |name| {
            let name = name?.text(on)?;
            self.member(&name, on).map(|value| (name, value))
        }))
    }

    pub fn length(&self, on: &'a Subject) -> Outcome<usize> {
        match self {
            Self::Text(text) | Self::Number(text) => {
                on.budget().spend_on_bytes(text.len() / 4)?;
                Ok(text.chars().count())
            }
            _ => self.items(on).map(|items| items.len()),
        }
    }

    /// `value[start:stop:step]`, as in Python.
    pub fn slice(&self, [start, stop, step]: [Option<i64>; 3], on: &'a Subject) -> Outcome<Self> {
        let (budget, step) = (on.budget(), step.unwrap_or(1));
        if step == 0 {
            return fail("a slice has the step 0");
        }
        let length = self.length(on)? as i64;
        // Going backwards, positions are counted from the end, so that both directions skip and take.
        let skipped = |bound: i64| {
            let position = if bound < 0 { bound.saturating_add(length) } else { bound };
            (if step < 0 { (length - 1).saturating_sub(position) } else { position }).clamp(0, length)
                as usize
        };
        let range = start.map_or(0, skipped)..stop.map_or(length as usize, skipped);
        let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
        match self {
            Self::Null => Ok(Self::Null),
            Self::Text(text) | Self::Number(text) => {
                budget.spend(range.end / 4)?;
                let mut characters = text.chars();
                let walk =
                    std::iter::from_fn(|| if step < 0 { characters.next_back() } else { characters.next() });
                let mut part = TextBuilder::new(budget)?;
                part.extend(walk.take(range.end).skip(range.start).step_by(stride))?;
                Ok(Self::Text(part.finish()))
            }
            _ => {
                let items = self.items(on)?;
                let item = |skipped| items.get(if step < 0 { items.len() - 1 - skipped } else { skipped });
                Self::list(range.step_by(stride).map(item), budget)
            }
        }
    }
}
