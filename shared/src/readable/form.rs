//! URL-encoded forms and query strings, as JSON.

use encoding_rs::{Encoding, UTF_8};
use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use super::{Unreadable, needs_decoding};
use crate::limits;

/// A name with more brackets than this stays one name.
const MOST_BRACKETS: usize = 6;

/// GitHub and Slack can send their JSON as the field `payload`.
pub(super) fn json_in_payload(form: &[u8]) -> Option<Vec<u8>> {
    let encoded = form.split(|byte| *byte == b'&').find_map(|field| field.strip_prefix(b"payload="))?;
    let json = unescaped(encoded);
    matches!(json.trim_ascii_start().first(), Some(b'{' | b'[')).then_some(json)
}

/// `form_urlencoded` knows only UTF-8, and would make three copies of what can be 25 MiB.
fn unescaped(encoded: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(encoded.len() + 1);
    for word in encoded.split(|byte| *byte == b'+') {
        bytes.extend(percent_decode(word).chain([b' ']));
    }
    bytes.pop();
    bytes
}

/// An object of texts. A name that comes twice gives a list, as do `a[0]` and `a[1]`. `a[b]` gives an object.
pub fn fields_as_json(form: &[u8]) -> Result<Vec<u8>, Unreadable> {
    fields_in_charset(form, UTF_8)
}

pub(super) fn fields_in_charset(form: &[u8], charset: &'static Encoding) -> Result<Vec<u8>, Unreadable> {
    let encoded = || form.trim_ascii().split(|byte| *byte == b'&').filter(|field| !field.is_empty());
    if form.len() > limits::FORM_BYTES || encoded().nth(limits::FORM_FIELDS).is_some() {
        return Err(Unreadable::FormTooLarge);
    }
    let text = |part: Option<&[u8]>| {
        let bytes = unescaped(part.unwrap_or_default());
        let charset = if needs_decoding(&bytes, charset) { charset } else { UTF_8 };
        charset.decode_without_bom_handling(&bytes).0.into_owned()
    };
    let mut fields = Map::new();
    for field in encoded() {
        let mut parts = field.splitn(2, |byte| *byte == b'=');
        let (name, value) = (text(parts.next()), text(parts.next()));
        if insert_nested(&mut fields, &name, &value).is_none() {
            insert(&mut fields, &name, &value);
        }
    }
    fields.values_mut().for_each(make_lists);
    Ok(Value::Object(fields).to_string().into_bytes())
}

/// PHP writes a list as fields named 0, 1 and so on. Other numbers may be ids, so they stay names.
fn make_lists(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_lists),
        Value::Object(object) => {
            object.values_mut().for_each(make_lists);
            let positions = (0..object.len()).map(|position| position.to_string());
            if positions.clone().all(|position| object.contains_key(&position)) {
                *value = positions.filter_map(|position| object.remove(&position)).collect();
            }
        }
        _ => {}
    }
}

/// `None` if the name has no brackets, or a text is in the way.
fn insert_nested(mut object: &mut Map<String, Value>, name: &str, value: &str) -> Option<()> {
    let (mut step, brackets) = name.strip_suffix(']')?.split_once('[')?;
    let steps: Vec<_> = brackets.split("][").take(MOST_BRACKETS + 1).collect();
    if steps.len() > MOST_BRACKETS || steps.split_last()?.1.contains(&"") {
        return None;
    }
    for next in steps {
        if next.is_empty() {
            object.entry(step).or_insert_with(|| Value::Array(Vec::new()));
            break;
        }
        object = object.entry(step).or_insert_with(|| Map::new().into()).as_object_mut()?;
        step = next;
    }
    insert(object, step, value);
    Some(())
}

fn insert(object: &mut Map<String, Value>, name: &str, value: &str) {
    match object.get_mut(name) {
        None => drop(object.insert(name.to_owned(), value.into())),
        Some(Value::Array(values)) => values.push(value.into()),
        Some(first) => *first = Value::Array(vec![first.take(), value.into()]),
    }
}
