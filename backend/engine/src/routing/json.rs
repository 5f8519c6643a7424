//! A JSON body for expressions to look into.
//!
//! It is parsed one level at a time, when asked, so a filter on a 25 MiB body costs little memory, and a
//! template that copies part of it copies the sender's exact text.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use minijinja::{
    Error, ErrorKind, Value,
    value::{Enumerator, Object, ObjectRepr},
};
use serde::{
    Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// Deeper values can be copied but not looked into, which keeps comparisons off the stack's end.
const DEEPEST: u8 = 32;
const MOST_MEMBERS: usize = 100_000;

/// The value of a JSON text. Undefined if it is not JSON. A name in another encoding spoils only itself.
pub fn value_of(json: &Bytes) -> Value {
    let Ok(text) = str::from_utf8(json) else {
        let is_json_like = matches!(json.trim_ascii_start().first(), Some(b'{' | b'['));
        return if is_json_like {
            value_of(&String::from_utf8_lossy(json).into_owned().into())
        } else {
            Value::UNDEFINED
        };
    };
    match serde_json::from_str::<&RawValue>(text) {
        Ok(raw) => Member::new(json, raw).value(0),
        Err(_) => Value::UNDEFINED,
    }
}

/// The sender's own text for a value, if it is an object, an array or a number too long for any integer.
pub fn raw_text(value: &Value) -> Option<&str> {
    value.downcast_object_ref::<Node>().and_then(|node| str::from_utf8(&node.raw).ok())
}

#[derive(Debug)]
struct Member {
    raw: Bytes,
    value: OnceLock<Value>,
}

impl Member {
    fn new(parent: &Bytes, raw: &RawValue) -> Self {
        Self { raw: parent.slice_ref(raw.get().as_bytes()), value: OnceLock::new() }
    }

    fn value(&self, depth: u8) -> Value {
        let node =
            |repr| Value::from_object(Node { raw: self.raw.clone(), repr, depth, members: OnceLock::new() });
        let convert = || match self.raw.first() {
            Some(b'{' | b'[') if depth >= DEEPEST => node(ObjectRepr::Plain),
            Some(b'{') => node(ObjectRepr::Map),
            Some(b'[') => node(ObjectRepr::Seq),
            Some(b'"') => serde_json::from_slice::<String>(&self.raw)
                .map_or_else(|_| node(ObjectRepr::Plain), Value::from),
            Some(b't') => true.into(),
            Some(b'f') => false.into(),
            Some(b'n') => ().into(),
            _ => str::from_utf8(&self.raw).ok().and_then(number).unwrap_or_else(|| node(ObjectRepr::Plain)),
        };
        self.value.get_or_init(convert).clone()
    }
}

fn number(text: &str) -> Option<Value> {
    if text.contains(['.', 'e', 'E']) {
        return text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    }
    text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<i128>().map(Value::from)).ok()
}

#[derive(Debug)]
enum Members {
    Fields(BTreeMap<String, Member>),
    Items(Vec<Member>),
    TooMany,
}

#[derive(Debug)]
struct Node {
    raw: Bytes,
    repr: ObjectRepr,
    depth: u8,
    members: OnceLock<Members>,
}

impl Node {
    fn members(&self) -> Option<&Members> {
        let parse = || {
            let mut parser = serde_json::Deserializer::from_slice(&self.raw);
            parser.deserialize_any(OneLevel(&self.raw)).unwrap_or(Members::TooMany)
        };
        (self.repr != ObjectRepr::Plain).then(|| self.members.get_or_init(parse))
    }
}

fn too_many() -> Value {
    let message = format!("the body has an object or list with more than {MOST_MEMBERS} members");
    Error::new(ErrorKind::InvalidOperation, message).into()
}

impl Object for Node {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.repr
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let member = match self.members()? {
            Members::Fields(fields) => fields.get(key.as_str()?)?,
            Members::Items(items) => items.get(key.as_usize()?)?,
            Members::TooMany => return Some(too_many()),
        };
        Some(member.value(self.depth + 1))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.members() {
            Some(Members::Fields(fields)) => Enumerator::Values(fields.keys().map(Value::from).collect()),
            Some(Members::Items(items)) => Enumerator::Seq(items.len()),
            Some(Members::TooMany) | None => Enumerator::NonEnumerable,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.raw))
    }
}

struct OneLevel<'a>(&'a Bytes);

impl<'de> Visitor<'de> for OneLevel<'de> {
    type Value = Members;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Members, A::Error> {
        let mut fields = BTreeMap::new();
        while let Some((name, raw)) = object.next_entry::<&RawValue, _>()? {
            // Half of a surrogate pair is valid JSON, but no text.
            let name = serde_json::from_str(name.get()).unwrap_or_else(|_| name.get().to_owned());
            fields.insert(name, Member::new(self.0, raw));
            within_limit::<A::Error>(fields.len())?;
        }
        Ok(Members::Fields(fields))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Members, A::Error> {
        let mut items = Vec::new();
        while let Some(raw) = array.next_element()? {
            items.push(Member::new(self.0, raw));
            within_limit::<A::Error>(items.len())?;
        }
        Ok(Members::Items(items))
    }
}

fn within_limit<E: de::Error>(members: usize) -> Result<(), E> {
    if members > MOST_MEMBERS { Err(E::custom("too many members")) } else { Ok(()) }
}
