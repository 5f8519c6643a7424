//! From a webhook to a verdict: everything about intake that needs no database.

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
use switchboard_shared::{Headers, HubNumber, IdempotencyKey, Name, Timestamp};

use crate::{
    Rules,
    expr::Subject,
    routing::Routed,
    setup::Fingerprint,
    store::{Body, Content, EventRow},
};

/// A POST to `/hooks/<source>`.
#[derive(Debug, Clone)]
pub struct Webhook {
    pub source: Name,
    pub headers: Headers,
    pub upload: Upload,
    pub received_at: Timestamp,
    /// The id of an event whose source has none. A host that may pass a webhook on twice has to give one.
    pub nonce: Option<IdempotencyKey>,
}

#[derive(Debug, Clone)]
pub enum Upload {
    Body(Bytes),
    /// It passed the limit at or before this many bytes, and the rest was not read.
    TooLarge(u64),
}

/// A webhook that has been inspected, and waits to be committed.
pub struct Arrival {
    pub(crate) webhook: Webhook,
    /// The settings it was judged by. If they change before the commit, it is judged again.
    pub(crate) revision: u64,
    pub(crate) verdict: Verdict,
}

pub enum Verdict {
    Accept(Box<Accepted>),
    Refuse(Fault),
    UnknownSource,
    /// It belongs to another hub.
    Elsewhere(HubNumber),
}

/// An event that is ready to be stored.
pub struct Accepted {
    /// `None` for a source that has no ids.
    pub sender_id: Option<String>,
    pub event_type: String,
    pub key: Option<String>,
    /// Without secrets.
    pub headers: Headers,
    /// Set if it was the previous secret that matched.
    pub previous_secret: Option<Fingerprint>,
    pub body: Body,
    pub routed: Vec<Routed>,
}

/// A stored event, as its expressions see it.
pub fn subject_of(event: &EventRow, Content { headers, body }: Content) -> Subject {
    let mut subject = Subject::new(event.source.clone(), event.received_at, headers, body);
    subject.event_type.clone_from(&event.event_type);
    variant::original_id(&event.sender_id).clone_into(&mut subject.sender_id);
    subject
}

impl Rules {
    /// Verifies, identifies, routes and compresses.
    pub fn inspect(&self, webhook: Webhook) -> Arrival {
        Arrival { verdict: self.judge(&webhook), revision: self.settings.revision, webhook }
    }

    pub(crate) fn judge(&self, webhook: &Webhook) -> Verdict {
        match self.sources.inspect(webhook) {
            None => Verdict::UnknownSource,
            Some(Inspected { hub: Some(hub), .. }) if hub != self.host.hub => Verdict::Elsewhere(hub),
            Some(Inspected { result: Err(fault), .. }) => Verdict::Refuse(fault),
            Some(Inspected { result: Ok(event), .. }) => Verdict::Accept(Box::new(self.accept(event))),
        }
    }

    pub(crate) fn accept(
        &self,
        Identified { mut subject, has_id, key, previous_secret }: Identified,
    ) -> Accepted {
        let routed = self.router.route(&subject, key.as_ref().err().map(String::as_str));
        let (sender_id, event_type) =
            (std::mem::take(&mut subject.sender_id), std::mem::take(&mut subject.event_type));
        let (headers, body) = subject.into_parts();
        let (sender_id, key) = (has_id.then_some(sender_id), key.unwrap_or_default());
        Accepted { sender_id, event_type, key, headers, previous_secret, body: Body::new(body), routed }
    }
}
