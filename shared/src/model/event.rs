use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Delivery, DeliveryCounts, Listed};
use crate::{Cursor, EventId, Name, Timestamp};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub id: EventId,
    pub source: Name,
    /// The id that the sender gave it.
    pub sender_id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    /// The value of the source's `key` for this event.
    pub key: Option<String>,
    pub received_at: Timestamp,
    /// The body's size in bytes, as received.
    pub size: u64,
    /// Whether the body was erased, by a person or to make room.
    pub erased: bool,
    /// Whether it has no delivery, because no route matched.
    pub unrouted: bool,
    pub deliveries: DeliveryCounts,
}

impl Listed for Event {
    fn cursor(&self) -> Cursor {
        self.id.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventDetail {
    pub event: Event,
    /// The sender's headers. Signatures, cookies and tokens are never stored with an event.
    pub headers: Vec<(String, String)>,
    /// The query of the request, without its tokens.
    pub query: String,
    /// Why filters and templates see no fields in its body, if they do not.
    pub unreadable: Option<String>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventFilter {
    pub source: Option<Name>,
    /// A pattern in which `*` stands for any text.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The exact id that the sender gave it.
    pub sender_id: Option<String>,
    /// Received at or after this time.
    pub since: Option<Timestamp>,
    /// Received before this time.
    pub until: Option<Timestamp>,
    /// Text in the body, source, type or sender's id. Case and JSON's escapes do not matter.
    pub text: Option<String>,
}

/// Events in the order they were stored, for a reader that must miss none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Feed {
    pub events: Vec<Event>,
    /// Stays valid across restarts of the server.
    pub cursor: String,
    /// Whether to call again at once.
    pub more: bool,
}
