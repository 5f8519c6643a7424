//! Filters that put a list in order: as numbers if all its items are or spell numbers, as times likewise,
//! and otherwise as text.

use bigdecimal::BigDecimal;

use super::{Call, Function, lists};
use crate::expr::{
    budget::Reservation,
    failure::{Outcome, Place},
    members::Items,
    text::{ALLOCATION_BYTES, Text},
    time::Time,
    value::Value,
};

pub const FILTERS: &[Function] = &[
    Function {
        names: "sort",
        parameters: "reverse? case_sensitive? attribute?",
        example: (r#"[["10.00", "9.00"] | sort, ["b", "A"] | sort]"#, r#"[["9.00","10.00"],["A","b"]]"#),
        run: |call| Sorted::of(call, call.items()?, |item| call.attribute_of(item))?.into_list(call),
    },
    Function {
        names: "dictsort",
        parameters: "case_sensitive? by? reverse?",
        example: (r#"{"a": 2, "b": 1} | dictsort(by="value")"#, r#"[["b",1],["a",2]]"#),
        run: |call| {
            let by_value = call.text_argument("by")?.as_deref() == Some("value");
            let pairs = lists::pairs(call)?.items(call.on)?;
            Sorted::of(call, pairs, |pair| pair.item_at(by_value.into(), call.on))?.into_list(call)
        },
    },
    Function {
        names: "min",
        parameters: "case_sensitive? attribute?",
        example: (r#"["10.00", "9.00", none] | min"#, r#""9.00""#),
        run: |call| extreme(call, |keys| keys.first()),
    },
    Function {
        names: "max",
        parameters: "case_sensitive? attribute?",
        example: (r#"["10.00", "9.00"] | max"#, r#""10.00""#),
        run: |call| extreme(call, |keys| keys.last()),
    },
    Function {
        names: "unique",
        parameters: "case_sensitive? attribute?",
        example: (r#"["b", "a", "B"] | unique"#, r#"["b","a"]"#),
        run: |call| {
            let mut sorted = Sorted::as_text(call, |item| call.attribute_of(item))?;
            sorted.keys.dedup_by(|(a, _), (b, _)| a == b);
            sorted.keys.sort_unstable_by_key(|(_, position)| *position);
            sorted.into_list(call)
        },
    },
    Function {
        names: "groupby",
        parameters: "attribute default? case_sensitive?",
        example: (r#"[{"k": 1}, {"k": 1}] | groupby("k")"#, r#"[{"grouper":1,"list":[{"k":1},{"k":1}]}]"#),
        run: group,
    },
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// Null or absent.
    Missing,
    Number(BigDecimal),
    Time(Time),
    Text(String),
}

struct Sorted<'a> {
    items: Items<'a>,
    /// Each with its item's position.
    keys: Vec<(Key, usize)>,
    _reservations: [Reservation; 2],
}

impl<'a> Sorted<'a> {
    fn of(call: &Call<'a>, items: Items<'a>, by: impl Fn(&Value<'a>) -> Outcome<Value<'a>>) -> Outcome<Self> {
        let (mut all_numbers, mut all_times, budget) = (true, true, call.budget());
        for item in items.clone().each() {
            let value = by(&item?)?;
            if value.is_present() && !value.is_null() {
                all_numbers = all_numbers && value.as_number().is_some();
                all_times = all_times && value.as_time(budget)?.is_some();
            }
        }
        Self::with_keys(call, items, by, |value| match () {
            () if all_numbers => value.number()?.decimal(budget).map(Key::Number),
            () if all_times => value.time(budget).map(Key::Time),
            () => text_key(call, value),
        })
    }

    /// For telling values apart: two texts are equal only as text.
    fn as_text(call: &Call<'a>, by: impl Fn(&Value<'a>) -> Outcome<Value<'a>>) -> Outcome<Self> {
        Self::with_keys(call, call.items()?, by, |value| text_key(call, value))
    }

    fn with_keys(
        call: &Call<'a>,
        items: Items<'a>,
        by: impl Fn(&Value<'a>) -> Outcome<Value<'a>>,
        key_of: impl Fn(&Value<'a>) -> Outcome<Key>,
    ) -> Outcome<Self> {
        let budget = call.budget();
        let rounds = 1 + items.len().checked_ilog2().unwrap_or(0) as usize;
        let for_keys =
            budget.reserve(items.len().saturating_mul(size_of::<(Key, usize)>() + ALLOCATION_BYTES / 3))?;
        let (mut keys, mut for_texts) = (Vec::with_capacity(items.len()), budget.reserve(0)?);
        for (position, item) in items.clone().each().enumerate() {
            let value = by(&item?)?;
            let key = if value.is_present() && !value.is_null() { key_of(&value)? } else { Key::Missing };
            let bytes = if let Key::Text(text) = &key { text.len() } else { 0 };
            for_texts.grow::<u8>(0, 0, bytes)?;
            budget.spend(rounds.saturating_mul(3 + bytes / 64))?;
            keys.push((key, position));
        }
        let is_reversed = call.flag("reverse")?;
        keys.sort_unstable_by(|a, b| {
            if is_reversed { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) }.then(a.1.cmp(&b.1))
        });
        Ok(Self { items, keys, _reservations: [for_keys, for_texts] })
    }

    fn list(&self, keys: &[(Key, usize)], call: &Call<'a>) -> Outcome<Value<'a>> {
        call.make_list(keys.iter().map(|(_, position)| self.items.get(*position)))
    }

    fn into_list(self, call: &Call<'a>) -> Outcome<Value<'a>> {
        self.list(&self.keys, call)
    }
}

fn text_key<'a>(call: &Call<'a>, value: &Value<'a>) -> Outcome<Key> {
    let text = value.text(call.on)?;
    let _room = call.budget().reserve(text.len().saturating_mul(2))?;
    call.budget().spend(8 + text.len() / 2)?;
    Ok(Key::Text(if call.flag("case_sensitive")? { text.to_string() } else { text.to_lowercase() }))
}

type Keys = [(Key, usize)];

/// Absent if the list has only nulls, or nothing.
fn extreme<'a>(call: &Call<'a>, end: fn(&Keys) -> Option<&(Key, usize)>) -> Outcome<Value<'a>> {
    let mut sorted = Sorted::of(call, call.items()?, |item| call.attribute_of(item))?;
    sorted.keys.retain(|(key, _)| *key != Key::Missing);
    end(&sorted.keys).map_or(Ok(Value::Absent(Place::default())), |(_, position)| sorted.items.get(*position))
}

fn group<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let grouper = |item: &Value<'a>| {
        let value = Some(call.attribute_of(item)?).filter(|value| value.is_present() && !value.is_null());
        Ok(value.or_else(|| call.argument("default").cloned()).unwrap_or(Value::Null))
    };
    let sorted = Sorted::of(call, call.items()?, grouper)?;
    call.make_list(sorted.keys.chunk_by(|(a, _), (b, _)| a == b).map(|keys| {
        let list = sorted.list(keys, call)?;
        let fields = [("grouper", grouper(&list.item_at(0, call.on)?)?), ("list", list)];
        Value::object(fields.map(|(name, value)| Ok((Text::Borrowed(name), value))), call.budget())
    }))
}
