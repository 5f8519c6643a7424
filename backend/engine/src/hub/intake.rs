//! Storing an event once, with all its deliveries.

use serde_json::json;
use switchboard_shared::{
    DeliveryId, EventId, Headers, IdempotencyKey, Name, Timestamp, archive::Kept, model::DeliveryStatus,
};

use super::{Answer, Change, Hub};
use crate::{
    Arrival, Response,
    error::Result,
    front::Hint,
    intake::{Accepted, Verdict, Verified},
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
        let Accepted { event: verified, body, routed } = accepted;
        // An id is never older than its event, whatever the clock did since the request came.
        self.last_serial = self.last_serial.next(self.now.max(at), self.host.hub);
        let id = EventId(self.last_serial);
        let event = EventRow {
            id,
            source: source.clone(),
            sender_id: verified.sender_id.clone().unwrap_or_else(|| self.random_key().to_string()),
            event_type: verified.event_type.clone(),
            key: verified.key.clone(),
            received_at: at,
            size: body.bytes.len(),
            kept: Kept::Whole,
        };
        if !self.store.insert_event(&event, &verified.headers, body)? {
            let first = self.store.event_from(source, &event.sender_id)?;
            return Ok(Stored { id: first.map_or(id, |first| first.id), is_repeat: true });
        }
        self.note_event(&event);
        self.activity.record_event(source, at);
        match &verified.previous_secret {
            None => self.tally.source(source).matched_at = Some(at),
            Some(secret) => {
                self.tally.source(source).previous_matched = Some((secret.clone(), at));
                self.tally.must_save();
            }
        }
        let content =
            sending.then(|| Content { headers: verified.headers.clone(), body: body.bytes.clone() });
        for (routed, number) in routed.iter().zip(1..) {
            let delivery = DeliveryRow::new(&event, number, routed.destination.clone(), self.random_key());
            self.add_delivery(&event, delivery, &routed.payload, content.as_ref())?;
        }
        let has_queued = (1..=routed.len() as u32)
            .any(|number| self.flights.get(DeliveryId { event: id, number }).is_none());
        if has_queued {
            self.recent.keep(&event, &verified.headers, &body.bytes);
        }
        Ok(Stored { id, is_repeat: false })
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
                (DeliveryStatus::Failed, true, Some(cause.clone()));
            self.alert_failure(&delivery, cause);
        } else {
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

    /// Stores an event of the built-in source. With `only_to`, the routes are left out.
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
        let event = Verified { event_type: event_type.to_owned(), headers, ..Verified::default() };
        let mut accepted = self.rules.accept(&source, event, details.to_string().into());
        if let Some(destination) = only_to {
            accepted.routed = vec![Routed::only_to(destination, accepted.routed)];
        }
        Ok(self.store_event(&source, &accepted, self.now, false)?.id)
    }
}
