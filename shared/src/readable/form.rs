//! URL-encoded forms and query strings, as JSON.

use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use super::Unreadable;
use crate::limits;

/// A name with more brackets than this stays one name.
const MOST_BRACKETS: usize = 6;

/// GitHub and Slack can send their JSON as the field `payload`.
pub(super) fn json_in_payload(form: &[u8]) -> Option<Vec<u8>> {
    let encoded = form.split(|byte| *byte == b'&').find_map(|field| field.strip_prefix(b"payload="))?;
    // `form_urlencoded` would make three copies of what can be 25 MiB.
    let mut json = Vec::with_capacity(encoded.len() + 1);
    for word in encoded.split(|byte| *byte == b'+') {
        json.extend(percent_decode(word).chain([b' ']));
    }
    json.pop();
    matches!(json.trim_ascii_start().first(), Some(b'{' | b'[')).then_some(json)
}

/// An object of texts. A name that comes twice gives a list, and `a[b]` gives an object within it.
pub fn fields_as_json(form: &[u8]) -> Result<Vec<u8>, Unreadable> {
    if form.len() > limits::FORM_BYTES || form_urlencoded::parse(form).nth(limits::FORM_FIELDS).is_some() {
        return Err(Unreadable::FormTooLarge);
    }
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(form.trim_ascii()) {
        if insert_nested(&mut fields, &name, &value).is_none() {
            insert(&mut fields, &name, &value);
        }
    }
    Ok(Value::Object(fields).to_string().into_bytes())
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
