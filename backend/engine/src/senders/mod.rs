//! What a webhook says and whether it can be believed: its signature, id, type and ordering key. None of this needs
//! the database.

mod doctor;
mod headers;
mod identity;
mod source;
pub mod variant;

use bytes::Bytes;
pub use doctor::diagnose;
pub use headers::{content_type, descriptive_headers, masked_headers};
pub use identity::Identity;
pub use source::{Fault, Identified, Inspected, Sources};
use switchboard_shared::{Headers, IdempotencyKey, Name, Timestamp};

use crate::{
    expr::Subject,
    store::{Content, EventRow},
};

/// A POST to `/hooks/<source>`.
#[derive(Debug, Clone)]
pub struct Webhook {
    /// The source that the path names. It may not exist.
    pub source: Name,
    /// All of them, with the query.
    pub headers: Headers,
    /// The body, if it was read.
    pub upload: Upload,
    /// When the request came, which is the time that a signature's age is judged by.
    pub received_at: Timestamp,
    /// The id of an event whose source has none. A host that may pass a webhook on twice has to give one.
    pub nonce: Option<IdempotencyKey>,
}

/// What a host has read of a request's body.
#[derive(Debug, Clone)]
pub enum Upload {
    /// All of it.
    Body(Bytes),
    /// It passed the limit at or before this many bytes, and the rest was not read.
    TooLarge(u64),
}

/// A stored event, as its expressions see it.
pub fn subject_of(event: &EventRow, Content { headers, body }: Content) -> Subject {
    let mut subject = Subject::new(event.source.clone(), event.received_at, headers, body);
    subject.event_type.clone_from(&event.event_type);
    variant::original_id(&event.sender_id).clone_into(&mut subject.sender_id);
    subject
}
