//! The event, as filters, keys and templates see it.

use std::{cell::OnceCell, collections::BTreeMap};

use bytes::Bytes;
use minijinja::{Value, context};
use switchboard_shared::{Headers, Name, json_in};

use super::json;
use crate::store::{Content, EventRow};

pub const VARIABLES: [&str; 5] = ["source", "type", "id", "headers", "body"];

pub struct Subject<'a> {
    pub source: &'a Name,
    pub event_type: &'a str,
    sender_id: &'a str,
    headers: &'a Headers,
    body: &'a Bytes,
    /// Most routes look at the source and type alone, and never pay for this.
    variables: OnceCell<Value>,
}

impl<'a> Subject<'a> {
    /// `headers` must hold no secrets.
    pub fn new(
        source: &'a Name,
        event_type: &'a str,
        sender_id: &'a str,
        headers: &'a Headers,
        body: &'a Bytes,
    ) -> Self {
        Self { source, event_type, sender_id, headers, body, variables: OnceCell::new() }
    }

    pub fn of(event: &'a EventRow, content: &'a Content) -> Self {
        Self::new(&event.source, &event.event_type, &event.sender_id, &content.headers, &content.body)
    }

    pub(super) fn variables(&self) -> Value {
        let make = || {
            let headers: BTreeMap<String, String> =
                self.headers.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            context! {
                source => &**self.source,
                type => self.event_type,
                id => self.sender_id,
                headers => Value::make_object_map(
                    headers,
                    |headers| Box::new(headers.keys().map(Value::from)),
                    |headers, name| headers.get(&name.as_str()?.to_ascii_lowercase()).map(Value::from),
                ),
                body => json::value_of(&json_in(self.headers.get("content-type"), self.body)),
            }
        };
        self.variables.get_or_init(make).clone()
    }
}
