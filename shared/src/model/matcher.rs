//! What a filter matches. The server searches by this, and the console keeps a filtered list current by it.

use super::{DeliveryFilter, DeliveryStatus, EventFilter};
use crate::{IdempotencyKey, Name, Timestamp, config::fits_type, readable::Needle};

/// What a filter can ask of an event, but for its body.
pub struct EventFacts<'a> {
    pub source: &'a Name,
    pub event_type: &'a str,
    pub sender_id: &'a str,
    pub received_at: Timestamp,
    /// Whether its source's types end in an action, as `issues.opened` does.
    pub has_actions: bool,
}

/// A filter, ready to be held against many rows.
pub struct Matcher<'a> {
    status: Option<DeliveryStatus>,
    destination: Option<&'a Name>,
    source: Option<&'a Name>,
    event_type: Option<&'a str>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    text: Option<Needle>,
}

impl DeliveryFilter {
    /// The filter's text, if that is an idempotency key.
    pub fn idempotency_key(&self) -> Option<IdempotencyKey> {
        self.text.as_ref()?.to_ascii_lowercase().parse().ok()
    }
}

impl<'a> Matcher<'a> {
    pub fn of_deliveries(
        DeliveryFilter { status, destination, source, event_type, since, until, text }: &'a DeliveryFilter,
    ) -> Self {
        let (source, event_type, text) =
            (source.as_ref(), event_type.as_deref(), text.as_deref().map(Needle::new));
        Self {
            status: *status,
            destination: destination.as_ref(),
            source,
            event_type,
            since: *since,
            until: *until,
            text,
        }
    }

    /// The sender's id is left to the caller, who has an index for it.
    pub fn of_events(
        EventFilter { source, event_type, since, until, text, sender_id: _ }: &'a EventFilter,
    ) -> Self {
        let (source, event_type, text) =
            (source.as_ref(), event_type.as_deref(), text.as_deref().map(Needle::new));
        Self { status: None, destination: None, source, event_type, since: *since, until: *until, text }
    }

    /// By all but the text.
    pub fn takes_event(&self, event: &EventFacts) -> bool {
        self.source.is_none_or(|source| source == event.source)
            && self
                .event_type
                .is_none_or(|pattern| fits_type(pattern, event.event_type, || event.has_actions))
            && self.since.is_none_or(|since| event.received_at >= since)
            && self.until.is_none_or(|until| event.received_at < until)
    }

    pub fn text(&self) -> Option<&Needle> {
        self.text.as_ref()
    }

    /// True if the filter has no text.
    pub fn finds_text_in_names(&self, event: &EventFacts) -> bool {
        let names = [event.source, event.event_type, event.sender_id];
        self.text().is_none_or(|text| names.iter().any(|name| text.is_in(name.as_bytes())))
    }

    /// `has_idempotency_key` says whether the delivery has [`DeliveryFilter::idempotency_key`].
    pub fn takes_delivery(
        &self,
        event: &EventFacts,
        destination: &Name,
        status: DeliveryStatus,
        has_idempotency_key: bool,
    ) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
            && self.destination.is_none_or(|wanted| wanted == destination)
            && self.takes_event(event)
            && (has_idempotency_key
                || self.finds_text_in_names(event)
                || self.text().is_some_and(|text| text.is_in(destination.as_bytes())))
    }
}
