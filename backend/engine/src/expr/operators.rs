//! What the operators make of a webhook's values. Filters and tests that compare or add use these too.

use std::cmp::Ordering;

use memchr::memmem;

use super::{
    Subject,
    budget::deeper,
    failure::{Outcome, Stop, fail},
    text::{Text, TextBuilder},
    time,
    tree::{Arithmetic, Comparison},
    value::Value,
};

/// Stops as absent if either side is.
pub fn compare<'a>(
    left: &Value<'a>,
    comparison: Comparison,
    right: &Value<'a>,
    on: &'a Subject,
) -> Outcome<bool> {
    let (left, right) = (left.present()?, right.present()?);
    let is = |wanted: fn(Ordering) -> bool| Ok(order(left, right, on)?.is_some_and(wanted));
    match comparison {
        Comparison::Equal => equal(left, right, 0, on),
        Comparison::NotEqual => equal(left, right, 0, on).map(|equal| !equal),
        Comparison::Less => is(Ordering::is_lt),
        Comparison::LessOrEqual => is(Ordering::is_le),
        Comparison::Greater => is(Ordering::is_gt),
        Comparison::GreaterOrEqual => is(Ordering::is_ge),
        Comparison::In => contains(right, left, on),
        Comparison::NotIn => contains(right, left, on).map(|contains| !contains),
    }
}

fn equal<'a>(left: &Value<'a>, right: &Value<'a>, depth: u8, on: &'a Subject) -> Outcome<bool> {
    let budget = on.budget();
    budget.spend(2)?;
    let same_bytes = |left: &[u8], right: &[u8]| {
        budget
            .spend_on_bytes(if left.len() == right.len() { left.len() / 4 } else { 0 })
            .map(|()| left == right)
    };
    match (left, right) {
        (Value::Null, Value::Null) => Ok(true),
        (Value::Text(left), Value::Text(right)) => same_bytes(left.as_bytes(), right.as_bytes()),
        (Value::Number(left), Value::Number(right)) if same_bytes(left.as_bytes(), right.as_bytes())? => {
            Ok(true)
        }
        (Value::Sent(left), Value::Sent(right)) if same_bytes(left, right)? => Ok(true),
        (Value::Bool(flag), Value::Text(text)) | (Value::Text(text), Value::Bool(flag))
            if text.eq_ignore_ascii_case(if *flag { "true" } else { "false" }) =>
        {
            Ok(true)
        }
        _ if left.is_list() && right.is_list() || left.is_object() && right.is_object() => {
            equal_members(left, right, deeper(depth)?, on)
        }
        _ => Ok(order_as_numbers_or_times(left, right, on)? == Some(Ordering::Equal)),
    }
}

fn equal_members<'a>(left: &Value<'a>, right: &Value<'a>, depth: u8, on: &'a Subject) -> Outcome<bool> {
    let (ours, theirs) = (left.items(on)?, right.items(on)?);
    if ours.len() != theirs.len() {
        return Ok(false);
    }
    for position in 0..ours.len() {
        let (our_member, their_member) = if left.is_list() {
            (ours.get(position)?, theirs.get(position)?)
        } else {
            let name = ours.get(position)?.text(on)?;
            (left.member(&name, on)?, right.member(&name, on)?)
        };
        if !equal(&our_member, &their_member, depth, on)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None` unless both are or spell numbers, or one is or spells a time and the other can be read as one.
fn order_as_numbers_or_times<'a>(
    left: &Value<'a>,
    right: &Value<'a>,
    on: &'a Subject,
) -> Outcome<Option<Ordering>> {
    let budget = on.budget();
    budget.spend(4)?;
    if let (Some(left), Some(right)) = (left.as_number(), right.as_number()) {
        return left.compare(right, budget).map(Some);
    }
    let unix = |value: &Value| value.as_number().and_then(|_| value.time(budget).ok());
    let times = match (left.as_time(budget)?, right.as_time(budget)?) {
        (None, None) => None,
        (Some(left), None) => Some(left).zip(unix(right)),
        (None, Some(right)) => unix(left).zip(Some(right)),
        (left, right) => left.zip(right),
    };
    Ok(times.map(|(left, right)| left.cmp(&right)))
}

/// `None` if either is null, which is neither less nor more than anything.
fn order<'a>(left: &Value<'a>, right: &Value<'a>, on: &'a Subject) -> Outcome<Option<Ordering>> {
    match (order_as_numbers_or_times(left, right, on)?, left, right) {
        (Some(order), ..) => Ok(Some(order)),
        (_, Value::Null, _) | (_, _, Value::Null) => Ok(None),
        (_, Value::Text(left), Value::Text(right)) => {
            on.budget().spend_on_bytes(left.len().min(right.len()))?;
            Ok(Some(str::cmp(left, right)))
        }
        _ => fail(format!("{} is compared with {}", left.kind(), right.kind())),
    }
}

fn contains<'a>(whole: &Value<'a>, part: &Value<'a>, on: &'a Subject) -> Outcome<bool> {
    match whole {
        _ if whole.is_list() => {
            for item in whole.items(on)?.each() {
                if equal(&item?, part, 0, on)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ if whole.is_null() || part.is_null() => Ok(false),
        _ if whole.is_object() => Ok(whole.member(&part.text(on)?, on)?.is_present()),
        Value::Text(text) | Value::Number(text) => {
            let part = part.text(on)?;
            on.budget().spend_on_bytes(text.len() + part.len())?;
            Ok(memmem::find(text.as_bytes(), part.as_bytes()).is_some())
        }
        _ => whole.is_not("a text, a list or an object"),
    }
}

/// `~`
pub fn join<'a>(left: &Value<'a>, right: &Value<'a>, on: &'a Subject) -> Outcome<Value<'a>> {
    let mut joined = TextBuilder::new(on.budget())?;
    joined.push(&left.text(on)?)?;
    joined.push(&right.text(on)?)?;
    Ok(Value::Text(joined.finish()))
}

pub fn compute<'a>(
    left: &Value<'a>,
    operator: Arithmetic,
    right: &Value<'a>,
    on: &'a Subject,
) -> Outcome<Value<'a>> {
    let (left, right, budget) = (left.present()?, right.present()?, on.budget());
    budget.spend(4)?;
    if let (Some(left), Some(right)) = (left.as_number(), right.as_number()) {
        return left.compute(operator, right, budget).map(Value::Number);
    }
    let is_word = |value: &Value| matches!(value, Value::Text(_)) && value.as_number().is_none();
    match (left, operator, right) {
        (Value::Null, ..) | (.., Value::Null) => Ok(Value::Null),
        (_, Arithmetic::Add, _) if is_word(left) && is_word(right) => join(left, right, on),
        (_, Arithmetic::Add, _) if left.is_list() && right.is_list() => {
            Value::list(left.items(on)?.each().chain(right.items(on)?.each()), budget)
        }
        (_, Arithmetic::Add | Arithmetic::Subtract, _) if left.as_time(budget)?.is_some() => {
            compute_with_time(left, operator, right, on)
        }
        (_, Arithmetic::Subtract, _) if left.as_number().is_some() && right.as_time(budget)?.is_some() => {
            compute_with_time(left, operator, right, on)
        }
        _ if left.as_number().is_some() => Err(not_a_number(right, operator)),
        _ => Err(not_a_number(left, operator)),
    }
}

/// The field `address-1` if there is one. Otherwise `count-1` subtracts, if `count` can be subtracted from.
pub fn member_or_difference<'a>(owner: &Value<'a>, name: &'a str, on: &'a Subject) -> Outcome<Value<'a>> {
    let member = owner.member(name, on)?;
    let Some((first, numbers)) = name.split_once('-').filter(|_| !member.is_present()) else {
        return Ok(member);
    };
    let first = owner.member(first, on)?;
    if !first.is_null() && first.as_number().is_none() && first.as_time(on.budget())?.is_none() {
        return Ok(member);
    }
    numbers.split('-').try_fold(first, |rest, digits| {
        compute(&rest, Arithmetic::Subtract, &Value::Number(Text::Borrowed(digits)), on)
    })
}

/// A time less a time, also a Unix time, is seconds. A time plus or less seconds is a time.
fn compute_with_time<'a>(
    left: &Value<'a>,
    operator: Arithmetic,
    right: &Value<'a>,
    on: &'a Subject,
) -> Outcome<Value<'a>> {
    let (budget, start) = (on.budget(), left.time(on.budget())?);
    if let (Arithmetic::Subtract, Some(earlier)) = (operator, right.as_time(budget)?) {
        return Value::of_decimal(time::seconds_between(earlier, start), budget);
    }
    let seconds = right.number()?.decimal(budget)?;
    if operator == Arithmetic::Subtract && seconds >= time::LEAST_UNIX_TIME {
        return Value::of_decimal(time::seconds_between(time::from_unix(&seconds)?, start), budget);
    }
    time::shift(start, &if operator == Arithmetic::Add { seconds } else { -seconds }).map(Value::Time)
}

fn not_a_number(value: &Value, operator: Arithmetic) -> Stop {
    let fix = if operator == Arithmetic::Add { "; write ~ to join texts" } else { "" };
    Stop::because(format!("{} is computed with{fix}", value.kind()))
}
