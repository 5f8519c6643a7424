//! Writing values as JSON. Nothing else puts a value into a template's output, so no payload can break out.

use serde::de::IgnoredAny;

use super::{
    Subject,
    failure::{Outcome, Place},
    text::{Text, TextBuilder},
    value::{Value, malformed},
};

#[derive(Clone, Copy, PartialEq)]
enum Spacing {
    AsSent,
    Compact,
}

/// What `{{ value }}` writes. A part of the body is copied exactly as its sender wrote it.
pub fn json<'a>(value: &Value<'a>, out: &mut TextBuilder, on: &'a Subject) -> Outcome<()> {
    match value {
        Value::Text(json @ Text::Json(_)) => out.push(json),
        _ => write(value, Spacing::AsSent, out, on),
    }
}

pub fn compact_json<'a>(value: &Value<'a>, on: &'a Subject) -> Outcome<TextBuilder<'a>> {
    let mut out = TextBuilder::new(on.budget())?;
    write(value, Spacing::Compact, &mut out, on).map(|()| out)
}

fn write<'a>(value: &Value<'a>, spacing: Spacing, out: &mut TextBuilder, on: &'a Subject) -> Outcome<()> {
    let comma = |position: usize| if position == 0 { "" } else { "," };
    match value.present()? {
        Value::Null => out.push("null"),
        Value::Bool(_) | Value::Number(_) => out.push(&value.text(on)?),
        Value::Sent(container) => copy(container, spacing, out, on),
        Value::List(list) => {
            out.push("[")?;
            for (position, item) in list.members().iter().enumerate() {
                out.push(comma(position))?;
                match item {
                    // `map` leaves this where an item lacks the attribute. A path that the author wrote has a place.
                    Value::Absent(place) if *place == Place::default() => out.push("null")?,
                    _ => write(item, spacing, out, on)?,
                }
            }
            out.push("]")
        }
        Value::Object(object) => {
            out.push("{")?;
            for (position, (name, field)) in object.members().iter().enumerate() {
                out.push(comma(position))?;
                quoted(name, out)?;
                out.push(":")?;
                write(field, spacing, out, on)?;
            }
            out.push("}")
        }
        _ => quoted(&value.text(on)?, out),
    }
}

fn quoted(text: &str, out: &mut TextBuilder) -> Outcome<()> {
    out.push("\"")?;
    within_quotes(text, out)?;
    out.push("\"")
}

/// Writes text as it stands between the quotes of a JSON string.
pub fn within_quotes(mut text: &str, out: &mut TextBuilder) -> Outcome<()> {
    // In pieces, because escaping can make a text six times as long before the budget has seen it.
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(4096));
        if piece.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            let escaped = serde_json::to_string(piece).unwrap_or_default();
            out.push(escaped.get(1..escaped.len().saturating_sub(1)).unwrap_or_default())?;
        } else {
            out.push(piece)?;
        }
        text = rest;
    }
    Ok(())
}

fn copy(container: &[u8], spacing: Spacing, out: &mut TextBuilder, on: &Subject) -> Outcome<()> {
    // The check takes a byte for each level of nesting.
    let _nesting = on.budget().reserve(container.len())?;
    on.budget().spend_on_bytes(container.len())?;
    // Reading is lenient, but a raw control character in an output could pose as the mark of a secret.
    serde_json::from_slice::<IgnoredAny>(container).map_err(|_| malformed())?;
    let (mut in_quotes, mut is_escaped) = (false, false);
    let mut is_spacing = |character: char| {
        in_quotes ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        !in_quotes && character.is_ascii_whitespace()
    };
    for chunk in container.utf8_chunks() {
        match spacing {
            Spacing::AsSent => out.push(chunk.valid())?,
            Spacing::Compact => chunk.valid().split(&mut is_spacing).try_for_each(|piece| out.push(piece))?,
        }
        out.extend((!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER))?;
    }
    Ok(())
}
