//! Judging a webhook: all of intake that needs no database, and so can run on any thread.

use switchboard_shared::{Headers, HubNumber};

use crate::{
    config::Settings,
    routing::{Payload, Routed},
    senders::{Fault, Identified, Inspected, Webhook},
    store::Body,
    tx::Origin,
};

/// A webhook that has been inspected, and waits to be committed.
pub struct Arrival {
    pub(super) webhook: Webhook,
    /// The revision of the settings that judged it. If they change before the commit, it is judged again.
    pub(super) revision: u64,
    pub(super) verdict: Verdict,
}

impl Arrival {
    /// About how much memory it holds beside its body, until it is committed.
    pub fn scratch_bytes(&self) -> usize {
        const DELIVERY_BYTES: usize = 128;
        let Verdict::Accept(event) = &self.verdict else { return 0 };
        let payloads = event.routed.iter().map(|routed| match &routed.payload {
            Payload::Original => DELIVERY_BYTES,
            Payload::Templated(text) | Payload::Broken(text) => DELIVERY_BYTES + text.len(),
        });
        let compressed = event.body.bytes.len().min(1 << 20);
        payloads.sum::<usize>() + compressed + event.ordering_key.as_ref().map_or(0, String::len)
    }
}

pub(super) enum Verdict {
    Accept(Box<Accepted>),
    Refuse(Fault),
    UnknownSource,
    /// It belongs to another hub.
    Elsewhere(HubNumber),
}

/// An event that is ready to be stored.
pub(super) struct Accepted {
    /// `None` for a source that has no ids.
    pub sender_id: Option<String>,
    pub event_type: String,
    pub ordering_key: Option<String>,
    /// Without secrets.
    pub headers: Headers,
    pub origin: Origin,
    pub body: Body,
    pub routed: Vec<Routed>,
}

impl Settings {
    /// Verifies a webhook, reads its id and type, routes it and compresses it.
    pub fn inspect(&self, webhook: Webhook) -> Arrival {
        Arrival { verdict: self.judge(&webhook), revision: self.switches.revision, webhook }
    }

    pub(super) fn judge(&self, webhook: &Webhook) -> Verdict {
        match self.sources().inspect(webhook) {
            None => Verdict::UnknownSource,
            Some(Inspected { hub: Some(hub), .. }) if hub != self.host.hub => Verdict::Elsewhere(hub),
            Some(Inspected { result: Err(fault), .. }) => Verdict::Refuse(fault),
            Some(Inspected { result: Ok(event), .. }) => Verdict::Accept(Box::new(self.accept(event))),
        }
    }

    pub(super) fn accept(
        &self,
        Identified { mut subject, has_id, ordering_key, previous_secret }: Identified,
    ) -> Accepted {
        let routed = self.router().route(&subject, ordering_key.as_ref().err().map(String::as_str));
        let (sender_id, event_type) =
            (std::mem::take(&mut subject.sender_id), std::mem::take(&mut subject.event_type));
        let (headers, body) = subject.into_parts();
        Accepted {
            sender_id: has_id.then_some(sender_id),
            event_type,
            ordering_key: ordering_key.unwrap_or_default(),
            headers,
            origin: previous_secret.map_or(Origin::Sender, Origin::SenderWithPreviousSecret),
            body: Body::new(body),
            routed,
        }
    }
}
