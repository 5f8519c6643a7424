//! From a webhook to a verdict: everything about intake that needs no database.

mod doctor;
mod headers;
mod identity;
mod source;

use bytes::Bytes;
pub use doctor::diagnose;
pub use headers::{content_type, descriptive_headers, masked_headers};
pub use source::{Fault, Inspected, Sources, Verified};
use switchboard_shared::{Headers, HubNumber, IdempotencyKey, Name, Timestamp};

use crate::{
    Rules,
    routing::{Routed, Subject},
    store::Body,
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
    pub event: Verified,
    pub body: Body,
    pub routed: Vec<Routed>,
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
            Some(Inspected { result: Ok((event, body)), .. }) => {
                Verdict::Accept(Box::new(self.accept(&webhook.source, event, body.clone())))
            }
        }
    }

    pub(crate) fn accept(&self, source: &Name, event: Verified, body: Bytes) -> Accepted {
        let sender_id = event.sender_id.as_deref().unwrap_or_default();
        let routed =
            self.router.route(&Subject::new(source, &event.event_type, sender_id, &event.headers, &body));
        Accepted { event, body: Body::new(body), routed }
    }
}
