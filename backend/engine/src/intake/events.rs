//! Storing an event once, with all its deliveries.

use serde_json::json;
use switchboard_shared::{EventId, Headers, Name, Timestamp, archive::Kept};

use super::verdict::{Accepted, Verdict};
use crate::{
    alerts::Announcement,
    base::{Response, Result},
    expr::Subject,
    queue::{NewDelivery, Queue},
    routing::{Payload, Routed},
    senders::{Identified, Webhook, variant},
    store::{Content, EventRow},
    tx::{Context, Fact, Tx},
};

pub(super) struct Stored {
    pub id: EventId,
    pub is_repeat: bool,
}

pub(super) fn store(
    tx: &mut Tx,
    queue: &mut Queue,
    source: &Name,
    accepted: &Accepted,
    received_at: Timestamp,
    may_send: bool,
) -> Result<Stored> {
    let Accepted { sender_id, event_type, ordering_key, headers, origin, body, routed } = accepted;
    let mut event = EventRow {
        // An id is never older than its event, whatever the clock did since the request came.
        id: EventId(tx.next_serial_at(received_at)),
        source: source.clone(),
        sender_id: sender_id.clone().unwrap_or_else(|| tx.new_idempotency_key().to_string()),
        event_type: event_type.clone(),
        ordering_key: ordering_key.clone(),
        received_at,
        size: body.bytes.len(),
        kept: Kept::Whole,
        is_damaged: false,
    };
    let (content, mut hold) = (Content { headers: headers.clone(), body: body.bytes.clone() }, None);
    if !tx.store.insert_event(&event, headers, body)? {
        let first = stored_under_same_id(tx, &event)?;
        let Some(digest) = digest_if_it_differs(tx, &first, event_type, &content)? else {
            return Ok(repeat_of(tx, first));
        };
        event.sender_id = variant::id(&event.sender_id, &digest);
        if !tx.store.insert_event(&event, headers, body)? {
            let same_variant = stored_under_same_id(tx, &event)?;
            return Ok(repeat_of(tx, same_variant));
        }
        tx.record(Fact::IdReused { source: source.clone(), event: event.id });
        hold = Some(format!(
            "Held, because {} came earlier with the same id and other content. Resend this to deliver it, or \
             cancel it if it is a repeat. If the events differ, give {source} an id that tells them apart.",
            first.id
        ));
    }
    tx.record(Fact::event_stored(&event, origin.clone()));
    let deliveries = routed.iter().zip(1..).map(|(Routed { destination, payload }, number)| NewDelivery {
        number,
        destination,
        payload,
        is_replay: false,
        hold: hold.as_deref(),
    });
    queue.enqueue(tx, &event, Some(&content), may_send, deliveries)?;
    Ok(Stored { id: event.id, is_repeat: false })
}

fn stored_under_same_id(context: &Context, event: &EventRow) -> Result<EventRow> {
    Ok(context.store.event_from(&event.source, &event.sender_id)?.unwrap_or_else(|| event.clone()))
}

fn repeat_of(tx: &mut Tx, first: EventRow) -> Stored {
    tx.record(Fact::EventRepeated { source: first.source });
    Stored { id: first.id, is_repeat: true }
}

/// The digest of a request that has the id of `first` but is another event.
fn digest_if_it_differs(
    context: &Context,
    first: &EventRow,
    event_type: &str,
    content: &Content,
) -> Result<Option<String>> {
    let sources = context.settings.sources();
    if !sources.has_own_id(&first.source) {
        return Ok(None);
    }
    let digest = variant::digest(event_type, content);
    let is_repeat = match variant::stored_digest(&context.store, sources, first)? {
        Some(first) => first == digest,
        // The first one's body is damaged, so this request may be the only good copy.
        None if first.kept == Kept::Whole => false,
        // Its body was erased with no digest kept, so its type and size have to do.
        None => first.event_type == event_type && first.size == content.body.len(),
    };
    Ok((!is_repeat).then_some(digest))
}

/// Judges a refused request again, as of the time that it came, and stores it if it now passes on this hub.
pub fn store_if_it_passes(tx: &mut Tx, queue: &mut Queue, webhook: &Webhook) -> Result<Option<EventId>> {
    let Verdict::Accept(accepted) = tx.settings.judge(webhook) else { return Ok(None) };
    Ok(Some(store(tx, queue, &webhook.source, &accepted, webhook.received_at, false)?.id))
}

/// Stores an event of the built-in source. With `only_to`, it goes to that destination alone, even with no route.
pub fn emit(
    tx: &mut Tx,
    queue: &mut Queue,
    announcement: Announcement,
    only_to: Option<&Name>,
) -> Result<EventId> {
    let (Announcement { event_type, text, details: mut body }, now) = (announcement, tx.now);
    if let Some(fields) = body.as_object_mut() {
        let common = [("type", json!(event_type)), ("text", json!(text)), ("at", json!(now))];
        fields.extend(common.map(|(name, value)| (name.into(), value)));
    }
    let (source, headers) = (Name::built_in_source(), Headers::from_iter([("content-type", Response::JSON)]));
    let mut subject = Subject::new(source.clone(), now, headers, body.to_string().into());
    event_type.clone_into(&mut subject.event_type);
    let mut accepted = tx.settings.accept(Identified {
        subject,
        has_id: false,
        ordering_key: Ok(None),
        previous_secret: None,
    });
    if let Some(destination) = only_to {
        let by_route = accepted.routed.into_iter().find(|routed| routed.destination == *destination);
        let payload = by_route.map_or(Payload::Original, |routed| routed.payload);
        accepted.routed = vec![Routed { destination: destination.clone(), payload }];
    }
    Ok(store(tx, queue, &source, &accepted, now, false)?.id)
}
