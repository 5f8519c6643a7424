//! One event as its expressions see it. They share its budget, and what has been read of its body.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use bytes::Bytes;
use switchboard_shared::{
    Headers, Name, Readable, Timestamp,
    readable::{Unreadable, fields_as_json},
};

use super::{
    budget::{Budget, MEMORY_BYTES},
    failure::{Outcome, Place, Stop, fail},
    index::Index,
    text::Text,
    tree::Variable,
    value::Value,
};

/// Indexes of smaller containers are kept only while memory is plentiful, since they are quick to make again.
const ALWAYS_INDEXED_BYTES: usize = 64 << 10;
const UNVERIFIED_BYTES: usize = 256 << 10;

pub struct Subject {
    pub source: Name,
    pub event_type: String,
    pub sender_id: String,
    pub received_at: Timestamp,
    headers: Headers,
    body: Bytes,
    budget: Budget,
    // Most routes look at the source and type alone, and never pay for these.
    readable: OnceCell<Readable>,
    json: OnceCell<Result<Bytes, Unreadable>>,
    headers_as_json: OnceCell<Vec<u8>>,
    query_as_json: OnceCell<Result<Vec<u8>, Unreadable>>,
    /// By the address of the container's first byte.
    indexes: RefCell<BTreeMap<usize, Rc<Index>>>,
}

impl Subject {
    /// An event whose type and id are still to be found.
    pub fn new(source: Name, received_at: Timestamp, headers: Headers, body: Bytes) -> Self {
        Self {
            source,
            event_type: String::new(),
            sender_id: String::new(),
            received_at,
            headers,
            body,
            budget: Budget::default(),
            readable: OnceCell::new(),
            json: OnceCell::new(),
            headers_as_json: OnceCell::new(),
            query_as_json: OnceCell::new(),
            indexes: RefCell::default(),
        }
    }

    /// For a request whose signature did not pass. It gets few steps, and nothing large is unpacked or decoded.
    pub fn unverified(self) -> Self {
        let headers = if self.body.len() <= UNVERIFIED_BYTES { &self.headers } else { &Headers::default() };
        let readable = Readable::within(UNVERIFIED_BYTES, headers, &self.body).into();
        Self { readable, budget: Budget::frugal(), ..self }
    }

    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    pub fn replace_headers(&mut self, headers: Headers) {
        self.headers = headers;
        if self.headers_as_json.take().is_some() | self.query_as_json.take().is_some() {
            self.forget_indexes();
        }
    }

    pub fn into_parts(self) -> (Headers, Bytes) {
        (self.headers, self.body)
    }

    pub fn readable(&self) -> &Readable {
        self.readable.get_or_init(|| Readable::of(&self.headers, &self.body))
    }

    /// The body's JSON, or why it has none.
    pub fn json(&self) -> Result<&Bytes, Unreadable> {
        let read = || {
            let bytes = self.readable().bytes();
            self.budget.allow_for_body(bytes.len());
            self.readable().json().map(|json| bytes.slice_ref(json))
        };
        self.json.get_or_init(read).as_ref().map_err(|cause| *cause)
    }

    /// Why the body has no fields, if something has asked for them.
    pub(super) fn unreadable(&self) -> Option<Unreadable> {
        self.json.get()?.as_ref().err().copied()
    }

    /// The work done on it so far, as the bytes that could be read in that time. A caller that goes through many
    /// events adds this to their sizes, to know when to stop.
    pub fn bytes_worked(&self) -> usize {
        self.budget.steps_spent() as usize
    }

    pub(super) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(super) fn variable(&self, variable: Variable) -> Outcome<Value<'_>> {
        let text = |text| Ok(Value::Text(Text::Borrowed(text)));
        match variable {
            Variable::Source => text(&self.source),
            Variable::Type => text(&self.event_type),
            Variable::Id => text(&self.sender_id),
            Variable::ReceivedAt => Ok(Value::Time(self.received_at.to_utc().fixed_offset())),
            Variable::Headers => {
                let write =
                    || serde_json::to_vec(&BTreeMap::from_iter(self.headers.iter())).unwrap_or_default();
                Ok(Value::Sent(self.headers_as_json.get_or_init(write)))
            }
            Variable::Query => {
                let json = self.query_as_json.get_or_init(|| fields_as_json(self.headers.query().as_bytes()));
                json.as_deref().map(Value::Sent).map_err(|_| Stop::because("the query has too many fields"))
            }
            Variable::Body => match self.json() {
                Ok(json) => Value::sent(json, &self.budget),
                Err(cause) if cause.is_past_limit() => {
                    fail(format!("the body cannot be looked into: {cause}"))
                }
                Err(_) => Ok(Value::Absent(Place::default())),
            },
        }
    }

    /// Case does not matter, and `_` can stand for `-`.
    pub(super) fn header(&self, name: &str) -> Outcome<Value<'_>> {
        self.budget.spend_on_bytes(2 * (name.len() + self.headers.as_text().len()))?;
        let name = name.to_ascii_lowercase();
        let found = self.headers.get(&name).or_else(|| self.headers.get(&name.replace('_', "-")));
        Ok(found.map_or(Value::Absent(Place::default()), |value| Value::Text(Text::Borrowed(value))))
    }

    pub(super) fn index_of(&self, container: &[u8]) -> Outcome<Rc<Index>> {
        self.budget.spend(4)?;
        let address = container.as_ptr().addr();
        if let Some(index) = self.indexes.borrow().get(&address) {
            return Ok(index.clone());
        }
        let index = Rc::new(Index::of(container, &self.budget)?);
        if container.len() >= ALWAYS_INDEXED_BYTES || self.budget.bytes_held() < MEMORY_BYTES / 4 {
            self.indexes.borrow_mut().insert(address, index.clone());
        }
        Ok(index)
    }

    /// Gives the next expression its share of the steps, and at least half of the memory.
    pub(super) fn begin_expression(&self) {
        self.budget.begin_expression();
        if self.budget.bytes_held() > MEMORY_BYTES / 2 {
            self.forget_indexes();
        }
    }

    fn forget_indexes(&self) {
        self.indexes.borrow_mut().clear();
    }
}
