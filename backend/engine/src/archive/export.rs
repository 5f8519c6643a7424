//! Reading everything out, a page at a time, while the server runs.

use switchboard_shared::{
    Cursor, DeliveryId, HubNumber, Serial,
    archive::{ArchivedDelivery, ArchivedEvent, Batch, Kept, MoreDeliveries, Record, Setup},
    model::{DeliveryStatus, Order},
};

use crate::{
    base::{Buffer, Delivery, Error, Response, Result},
    store::{EventRow, Span, Store},
    tx::Context,
};

const EVENTS_PER_PAGE: usize = 200;
const BYTES_PER_PAGE: usize = 1 << 20;
/// Of one delivery's history. It bounds a frame, whatever months of probes have added.
const MOST_TRIES: usize = 1000;

fn start_of(hub: HubNumber) -> Cursor {
    Cursor { serial: Serial::MIN.on(hub), number: 0 }
}

/// The hubs are read one after another: the cursor names the hub. A cursor with a number is within an event, at the
/// first delivery that is still to come.
pub fn export(context: &Context, cursor: Option<Cursor>) -> Result<Response> {
    let mut frames = Buffer::default();
    let next = match cursor {
        Some(cursor) if cursor.number > 0 => {
            Some(write_more_deliveries(&context.store, cursor.into(), &mut frames)?)
        }
        Some(cursor) => write_events(context, cursor, &mut frames)?,
        None => {
            let switches = context.settings.switches.clone();
            let setup = Setup {
                config: context.config().clone(),
                modes: switches.modes,
                overlaps: switches.overlaps,
            };
            Record::Setup(Box::new(setup)).write::<Error>(&mut frames, |_| Ok(()))?;
            write_events(context, start_of(HubNumber::LEADER), &mut frames)?
        }
    };
    if let Some(cursor) = next {
        Record::More { cursor }.write::<Error>(&mut frames, |_| Ok(()))?;
    }
    Ok(Response::bytes(Response::BINARY, frames))
}

/// Fills a page with the events after `cursor`, and says where the next page starts.
fn write_events(
    Context { store, host, .. }: &Context,
    mut cursor: Cursor,
    frames: &mut Buffer,
) -> Result<Option<Cursor>> {
    let events = store.events(Span::all(Order::Oldest).past(cursor), EVENTS_PER_PAGE)?;
    for event in &events {
        if !event.is_id_copy() {
            // A large body gets a page of its own.
            let start = frames.len();
            if start > 0 && start + event.size > BYTES_PER_PAGE {
                return Ok(Some(cursor));
            }
            frames.expect_body(event.size);
            let left_out = match write_event(store, event, frames) {
                // One damaged body must not make every backup fail. The event goes out as if it were erased.
                Err(Error::Damaged(_)) => {
                    frames.truncate(start);
                    write_event(store, &EventRow { kept: Kept::WithoutBody, ..event.clone() }, frames)?
                }
                left_out => left_out?,
            };
            if let Some(left_out) = left_out {
                return Ok(Some(left_out.into()));
            }
        }
        cursor = event.id.into();
    }
    let next_hub = Some(host.hub.0 + 1).filter(|hub| *hub < host.hubs).map(HubNumber);
    Ok(if events.len() == EVENTS_PER_PAGE { Some(cursor) } else { next_hub.map(start_of) })
}

/// Gives the first delivery that did not fit in the event's frame.
fn write_event(store: &Store, event: &EventRow, frames: &mut Vec<u8>) -> Result<Option<DeliveryId>> {
    let EventRow { id, source, sender_id, event_type, ordering_key: key, received_at, size, kept, .. } =
        event.clone();
    let mut all = if kept == Kept::IdOnly { Vec::new() } else { store.deliveries_of(id)? };
    // An unfinished delivery goes first: see `ArchivedEvent::deliveries`.
    if let Some(position) = all.iter().position(|delivery| !delivery.status().is_finished()) {
        let unfinished = all.remove(position);
        all.insert(0, unfinished);
    }
    let ((deliveries, left_out), size, headers) = (fill_batch(store, all)?, size as u64, store.headers(id)?);
    let archived = ArchivedEvent {
        id,
        source,
        sender_id,
        event_type,
        key,
        received_at,
        size,
        kept,
        headers,
        deliveries,
    };
    let write_body = |frames: &mut _| {
        if kept == Kept::Whole { store.append_body(event, frames).map(drop) } else { Ok(()) }
    };
    Record::Event(Box::new(archived)).write(frames, write_body)?;
    Ok(left_out)
}

/// Writes one frame of an event's deliveries, and says where the next page starts.
fn write_more_deliveries(store: &Store, from: DeliveryId, frames: &mut Vec<u8>) -> Result<Cursor> {
    // Retention may have removed the event since the last page.
    let Some(EventRow { source, sender_id, kept, .. }) = store.event(from.event)? else {
        return Ok(from.event.into());
    };
    let mut rest = store.deliveries_of(from.event)?;
    rest.retain(|delivery| delivery.id >= from);
    let (deliveries, left_out) = fill_batch(store, rest)?;
    Record::Deliveries(Box::new(MoreDeliveries { source, sender_id, kept, deliveries }))
        .write::<Error>(frames, |_| Ok(()))?;
    Ok(left_out.map_or(from.event.into(), Cursor::from))
}

/// As many of `deliveries` as fit in a frame, and the first that does not.
fn fill_batch(
    store: &Store,
    deliveries: Vec<Delivery>,
) -> Result<(Vec<ArchivedDelivery>, Option<DeliveryId>)> {
    let mut batch = Batch::default();
    for delivery in deliveries {
        let id = delivery.id;
        if !batch.add(archived(store, delivery)?) {
            return Ok((batch.finish(), Some(id)));
        }
    }
    Ok((batch.finish(), None))
}

fn archived(store: &Store, delivery: Delivery) -> Result<ArchivedDelivery> {
    let mut tries = store.tries_of(&delivery, MOST_TRIES)?;
    // The copy will never hear how a try in flight ends.
    tries.extend(delivery.unended_try());
    let (body, is_damaged) = match store.templated_body(&delivery) {
        Err(Error::Damaged(_)) => (None, true),
        body => (body?, delivery.is_damaged),
    };
    let (progress, must_not_be_sent) =
        (delivery.progress().clone(), is_damaged && !delivery.status().is_finished());
    Ok(ArchivedDelivery {
        number: Some(delivery.id.number),
        tries,
        body,
        ledger: store.ledger_line(&delivery)?,
        due_at: progress.state.due(),
        status: if must_not_be_sent { DeliveryStatus::Failed } else { delivery.status() },
        destination: delivery.destination,
        key: delivery.idempotency_key,
        used: progress.counted_tries,
        resends: progress.resends,
        replay: delivery.is_replay,
        misrouted: progress.is_misrouted || is_damaged,
        note: if must_not_be_sent {
            Some("Its stored row was damaged when it was exported.".into())
        } else {
            progress.note
        },
    })
}
