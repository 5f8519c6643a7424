//! Storing an event once, with all its deliveries.

use serde_json::json;
use switchboard_shared::{
    DeliveryId, EventId, Headers, IdempotencyKey, Name, Timestamp, archive::Kept, model::DeliveryStatus,
};

use super::{Answer, Change, Hub, alerts::Topic};
use crate::{
    Arrival, Response,
    error::Result,
    expr::Subject,
    front::Hint,
    intake::{Accepted, Identified, Verdict, variant},
    routing::{Payload, Routed},
    store::{Content, DeliveryRow, EventRow},
};

pub struct Stored {
    pub id: EventId,
    pub is_repeat: bool,
}

impl Hub {
    pub(super) fn admit(&mut self, arrival: &Arrival, sending: bool) -> Result<Answer> {
        let Arrival { webhook, revision, verdict } = arrival;
        let fresh = (*revision != self.rules.settings.revision).then(|| self.rules.judge(webhook));
        match fresh.as_ref().unwrap_or(verdict) {
            Verdict::Accept(accepted) => {
                let Stored { id, is_repeat } =
                    self.store_event(&webhook.source, accepted, webhook.received_at, sending)?;
                Ok(Response::bytes(Response::JSON, format!(r#"{{"id":"{id}","repeat":{is_repeat}}}"#)).into())
            }
            Verdict::Refuse(fault) => self.refuse_webhook(webhook, fault),
            Verdict::UnknownSource => Ok(self.refuse_stranger()),
            Verdict::Elsewhere(hub) => Ok(Hint::Elsewhere(*hub).into_answer()),
        }
    }

    pub(super) fn store_event(
        &mut self,
        source: &Name,
        accepted: &Accepted,
        at: Timestamp,
        sending: bool,
    ) -> Result<Stored> {
        let Accepted { sender_id, event_type, key, headers, previous_secret, body, routed } = accepted;
        // An id is never older than its event, whatever the clock did since the request came.
        self.last_serial = self.last_serial.next(self.now.max(at), self.host.hub);
        let id = EventId(self.last_serial);
        let mut event = EventRow {
            id,
            source: source.clone(),
            sender_id: sender_id.clone().unwrap_or_else(|| self.random_key().to_string()),
            event_type: event_type.clone(),
            key: key.clone(),
            received_at: at,
            size: body.bytes.len(),
            kept: Kept::Whole,
        };
        let mut hold_note = None;
        if !self.store.insert_event(&event, headers, body)? {
            let content = Content { headers: headers.clone(), body: body.bytes.clone() };
            let Some(first) = self.store.event_from(source, &event.sender_id)? else {
                return Ok(self.count_repeat(&event));
            };
            let Some(digest) = self.digest_if_it_differs(&first, event_type, &content) else {
                return Ok(self.count_repeat(&first));
            };
            event.sender_id = variant::id(&event.sender_id, &digest);
            if !self.store.insert_event(&event, headers, body)? {
                return Ok(
                    self.count_repeat(&self.store.event_from(source, &event.sender_id)?.unwrap_or(event))
                );
            }
            self.raise(Topic::ReusedId, source, 1, &id.to_string());
            hold_note = Some(format!(
                "Held, because {} came earlier with the same id and other content. Resend this to deliver it, or \
                 cancel it if it is a repeat. If the events differ, give {source} an id that tells them apart.",
                first.id
            ));
        }
        self.note_event(&event);
        self.activity.record_event(source, at);
        match previous_secret {
            None => self.tally.source(source).matched_at = Some(at),
            Some(secret) => {
                self.tally.source(source).previous_matched = Some((secret.clone(), at));
                self.tally.must_save();
            }
        }
        let content = sending.then(|| Content { headers: headers.clone(), body: body.bytes.clone() });
        for (routed, number) in routed.iter().zip(1..) {
            let mut delivery =
                DeliveryRow::new(&event, number, routed.destination.clone(), self.random_key());
            if hold_note.is_some() {
                (delivery.status, delivery.note) = (DeliveryStatus::Failed, hold_note.clone());
            }
            self.add_delivery(&event, delivery, &routed.payload, content.as_ref())?;
        }
        let has_queued = (1..=routed.len() as u32)
            .any(|number| self.flights.get(DeliveryId { event: id, number }).is_none());
        if has_queued {
            self.recent.keep(&event, headers, &body.bytes);
        }
        Ok(Stored { id, is_repeat: false })
    }

    fn count_repeat(&mut self, first: &EventRow) -> Stored {
        self.tally.source(&first.source).repeats += 1;
        self.tally.must_save();
        self.changes.touch();
        Stored { id: first.id, is_repeat: true }
    }

    /// The digest of a request that has the id of `first` but is another event.
    fn digest_if_it_differs(&self, first: &EventRow, event_type: &str, content: &Content) -> Option<String> {
        if !self.rules.sources.has_own_id(&first.source) {
            return None;
        }
        let digest = variant::digest(event_type, content);
        // Where nothing is left of the first one's body, its type and size have to do.
        let looks_alike = || first.event_type == event_type && first.size == content.body.len();
        let is_repeat = self.content_digest(first).map_or_else(looks_alike, |first| first == digest);
        (!is_repeat).then_some(digest)
    }

    /// Of an event whose source has an id of the user's choosing. It is kept when the content is erased.
    pub(super) fn content_digest(&self, event: &EventRow) -> Option<String> {
        match event.kept {
            _ if !self.rules.sources.has_own_id(&event.source) => None,
            Kept::Whole => Some(variant::digest(&event.event_type, &self.store.content(event).ok()?)),
            _ => self.store.headers(event.id).ok()?.content_digest().map(str::to_owned),
        }
    }

    /// Counts an event that was just inserted.
    pub(crate) fn note_event(&mut self, event: &EventRow) {
        self.tally.count_event(event);
        self.unmeasured_bytes = self.unmeasured_bytes.saturating_add(event.size as u64 + 1024);
        self.changes.push(Change::Event(event.id));
    }

    /// With `content` at hand, a delivery that could be claimed at once is stored as claimed. That saves
    /// writing it twice and reading the body back.
    pub(super) fn add_delivery(
        &mut self,
        event: &EventRow,
        mut delivery: DeliveryRow,
        payload: &Payload,
        content: Option<&Content>,
    ) -> Result<()> {
        let templated = payload.body();
        delivery.templated = templated.is_some();
        if let Payload::Broken(cause) = payload {
            (delivery.status, delivery.misrouted, delivery.note) =
                (DeliveryStatus::Failed, true, Some(cause.to_string()));
            self.alert_failure(&delivery, cause);
        } else if delivery.status == DeliveryStatus::Waiting {
            self.enqueue(&mut delivery, self.now)?;
            if let Some(content) = content {
                self.start_at_once(&mut delivery, event, content, templated);
            }
        }
        self.store.insert_delivery(&delivery, templated)?;
        self.tally.count_delivery(&delivery);
        self.note_delivery(&delivery);
        Ok(())
    }

    pub(crate) fn random_key(&mut self) -> IdempotencyKey {
        IdempotencyKey(rand::RngExt::random(&mut self.random))
    }

    /// Stores an event of the built-in source. With `only_to`, it goes there alone, even with no route.
    pub(crate) fn emit(
        &mut self,
        event_type: &str,
        text: &str,
        mut details: serde_json::Value,
        only_to: Option<&Name>,
    ) -> Result<EventId> {
        if let Some(fields) = details.as_object_mut() {
            fields.extend(
                [("type", json!(event_type)), ("text", json!(text)), ("at", json!(self.now))]
                    .map(|(k, v)| (k.into(), v)),
            );
        }
        let source = Name::built_in_source();
        let headers = Headers::from_iter([("content-type", Response::JSON)]);
        let mut subject = Subject::new(source.clone(), self.now, headers, details.to_string().into());
        event_type.clone_into(&mut subject.event_type);
        let mut accepted =
            self.rules.accept(Identified { subject, has_id: false, key: Ok(None), previous_secret: None });
        if let Some(destination) = only_to {
            let by_route = accepted.routed.into_iter().find(|routed| routed.destination == *destination);
            let payload = by_route.map_or(Payload::Original, |routed| routed.payload);
            accepted.routed = vec![Routed { destination: destination.clone(), payload }];
        }
        Ok(self.store_event(&source, &accepted, self.now, false)?.id)
    }
}
