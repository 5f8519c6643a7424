//! Where each sender puts an event's id and type.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use switchboard_shared::{
    Headers,
    config::{Field, SourceConfig},
    json_in, limits,
    signature::{Scheme, header},
};

use super::Fault;

/// The type of an event that names none.
const UNTYPED: &str = "event";

/// The sender's id, unless the source has none, and the type.
pub fn read(
    source: &SourceConfig,
    headers: &Headers,
    body: &Bytes,
) -> Result<(Option<String>, String), Fault> {
    let json = || json_in(headers.get("content-type"), body);
    let header = |name: &str| headers.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
    let (id, event_type) = match source.scheme {
        Scheme::Shopify => {
            let family =
                if headers.get(header::SHOPIFY_EVENTS_SIGNATURE).is_some() { "shopify" } else { "x-shopify" };
            let own = |name| header(&format!("{family}-{name}"));
            let topic = own("topic");
            // One merchant action has one event id under several topics.
            let by_event = || Some(format!("{}:{}", topic.as_deref().unwrap_or(UNTYPED), own("event-id")?));
            (own("webhook-id").or_else(by_event), topic)
        }
        Scheme::Stripe => fields(&json(), ["id", "type"]).map(text).into(),
        Scheme::Github => {
            let [action] = fields(&json(), ["action"]).map(text);
            let event_type = header("x-github-event").map(|event| match action {
                Some(action) => format!("{event}.{action}"),
                None => event,
            });
            (header("x-github-delivery"), event_type)
        }
        Scheme::Standard => {
            let event_type = fields(&json(), ["type", "event", "event_type"]).into_iter().find_map(text);
            (header(header::StandardNames::of(headers).id), event_type)
        }
        Scheme::Hmac => {
            let find = |field: &Option<Field>| match field.as_ref()? {
                Field::Header(name) => header(name),
                Field::Body(path) => text(descend(&json(), path)),
            };
            (find(&source.id), find(&source.event_type))
        }
    };
    match &id {
        None if source.scheme != Scheme::Hmac || source.id.is_some() => Err(Fault::NoId),
        Some(id) if id.len() > limits::SENDER_ID_BYTES => Err(Fault::LongId),
        _ => {
            let mut event_type = event_type.unwrap_or_else(|| UNTYPED.to_owned());
            event_type.truncate(event_type.floor_char_boundary(limits::EVENT_TYPE_BYTES));
            Ok((id, event_type))
        }
    }
}

/// A string that is not empty, or a number with all its digits.
fn text(value: Option<&RawValue>) -> Option<String> {
    let raw = value?.get();
    if raw.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        return Some(raw.to_owned());
    }
    serde_json::from_str::<String>(raw).ok().filter(|text| !text.is_empty())
}

fn descend<'a>(json: &'a [u8], path: &[String]) -> Option<&'a RawValue> {
    let (step, rest) = path.split_first()?;
    let found = match step.parse::<usize>() {
        Ok(index) if json.starts_with(b"[") => {
            *serde_json::from_slice::<Vec<&RawValue>>(json).ok()?.get(index)?
        }
        _ => fields(json, [step]).into_iter().next()??,
    };
    if rest.is_empty() { Some(found) } else { descend(found.get().as_bytes(), rest) }
}

/// Top-level fields of a JSON object, found without building the rest. It stops once it has them all.
fn fields<'a, const N: usize>(json: &'a [u8], names: [&str; N]) -> [Option<&'a RawValue>; N] {
    #[derive(Deserialize)]
    struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Pick<'p, 'a, const N: usize> {
        names: [&'p str; N],
        found: &'p mut [Option<&'a RawValue>; N],
    }

    impl<'a, const N: usize> Visitor<'a> for Pick<'_, 'a, N> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
            while self.found.iter().any(Option::is_none) {
                let Some(FieldName(name)) = object.next_key()? else { break };
                match self.names.iter().zip(self.found.iter_mut()).find(|(wanted, _)| **wanted == name) {
                    Some((_, slot)) => *slot = Some(object.next_value()?),
                    None => drop(object.next_value::<IgnoredAny>()?),
                }
            }
            Ok(())
        }
    }

    let mut found = [None; N];
    // Stopping early is an error to the parser, and so is a body that is not JSON. Neither matters here.
    serde_json::Deserializer::from_slice(json).deserialize_map(Pick { names, found: &mut found }).ok();
    found
}
