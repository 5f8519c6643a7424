//! Reading everything out, a page at a time, while the server runs.

use switchboard_shared::{
    Cursor, DeliveryId, HubNumber, Serial,
    archive::{ArchivedDelivery, ArchivedEvent, Batch, Kept, MoreDeliveries, Record, Setup},
    model::Order,
};

use crate::{
    Hub, Response,
    error::{Error, Result},
    hub::interrupted,
    store::{DeliveryRow, EventRow, PARKED, Span},
};

const EVENTS_PER_PAGE: usize = 200;
const BYTES_PER_PAGE: usize = 1 << 20;
/// Of one delivery's history. It bounds a frame, whatever months of probes have added.
const MOST_TRIES: usize = 1000;

fn start_of(hub: HubNumber) -> Cursor {
    Cursor { serial: Serial::MIN.on(hub), number: 0 }
}

impl Hub {
    /// The hubs are read one after another: the cursor names the hub. A cursor with a number is within an
    /// event, at the first delivery that is still to come.
    pub(super) fn export(&self, cursor: Option<Cursor>) -> Result<Response> {
        let mut frames = Vec::new();
        let next = match cursor {
            Some(cursor) if cursor.number > 0 => Some(self.export_deliveries(cursor.into(), &mut frames)?),
            Some(cursor) => self.export_events(cursor, &mut frames)?,
            None => {
                let settings = self.rules.settings.clone();
                let setup =
                    Setup { config: settings.config, modes: settings.modes, overlaps: settings.overlaps };
                Record::Setup(Box::new(setup)).write::<Error>(&mut frames, |_| Ok(()))?;
                self.export_events(start_of(HubNumber::LEADER), &mut frames)?
            }
        };
        if let Some(cursor) = next {
            Record::More { cursor }.write::<Error>(&mut frames, |_| Ok(()))?;
        }
        Ok(Response::bytes(Response::BINARY, frames))
    }

    /// Fills a page with the events after `cursor`, and says where the next page starts.
    fn export_events(&self, mut cursor: Cursor, frames: &mut Vec<u8>) -> Result<Option<Cursor>> {
        let events = self.store.events(Span::all(Order::Oldest).past(cursor), EVENTS_PER_PAGE)?;
        for event in &events {
            if !event.is_id_copy() {
                // A large body gets a page of its own.
                if !frames.is_empty() && frames.len() + event.size > BYTES_PER_PAGE {
                    return Ok(Some(cursor));
                }
                if let Some(left_out) = self.export_event(event, frames)? {
                    return Ok(Some(left_out.into()));
                }
            }
            cursor = event.id.into();
        }
        let next_hub = Some(self.host.hub.0 + 1).filter(|hub| *hub < self.host.hubs).map(HubNumber);
        Ok(if events.len() == EVENTS_PER_PAGE { Some(cursor) } else { next_hub.map(start_of) })
    }

    /// Gives the first delivery that did not fit in the event's frame.
    fn export_event(&self, event: &EventRow, frames: &mut Vec<u8>) -> Result<Option<DeliveryId>> {
        let EventRow { id, source, sender_id, event_type, key, received_at, size, kept } = event.clone();
        let mut rows = if kept == Kept::IdOnly { Vec::new() } else { self.store.deliveries_of(id)? };
        // An unfinished delivery goes first: see `ArchivedEvent::deliveries`.
        if let Some(position) = rows.iter().position(|row| !row.status.is_finished()) {
            let unfinished = rows.remove(position);
            rows.insert(0, unfinished);
        }
        let (deliveries, left_out) = self.fill_batch(rows)?;
        let (size, headers) = (size as u64, self.store.headers(id)?);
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
        Record::Event(Box::new(archived))
            .write(frames, |frames| self.store.append_body(event, frames).map(drop))?;
        Ok(left_out)
    }

    /// Writes one frame of an event's deliveries, and says where the next page starts.
    fn export_deliveries(&self, from: DeliveryId, frames: &mut Vec<u8>) -> Result<Cursor> {
        // Retention may have removed the event since the last page.
        let Some(EventRow { source, sender_id, kept, .. }) = self.store.event(from.event)? else {
            return Ok(from.event.into());
        };
        let mut rows = self.store.deliveries_of(from.event)?;
        rows.retain(|row| row.id >= from);
        let (deliveries, left_out) = self.fill_batch(rows)?;
        Record::Deliveries(Box::new(MoreDeliveries { source, sender_id, kept, deliveries }))
            .write::<Error>(frames, |_| Ok(()))?;
        Ok(left_out.map_or(from.event.into(), Cursor::from))
    }

    /// As many of `rows` as fit in a frame, and the first that does not.
    fn fill_batch(&self, rows: Vec<DeliveryRow>) -> Result<(Vec<ArchivedDelivery>, Option<DeliveryId>)> {
        let mut batch = Batch::default();
        for row in rows {
            let id = row.id;
            if !batch.add(self.archive_delivery(row)?) {
                return Ok((batch.finish(), Some(id)));
            }
        }
        Ok((batch.finish(), None))
    }

    fn archive_delivery(&self, row: DeliveryRow) -> Result<ArchivedDelivery> {
        let mut tries = self.store.tries_of(&row, MOST_TRIES)?;
        // The copy will never hear how a try in flight ends.
        tries.extend(row.started.map(|_| interrupted(&row)));
        Ok(ArchivedDelivery {
            number: Some(row.id.number),
            tries,
            body: if row.templated { self.store.delivery_body(row.id)? } else { None },
            ledger: self.store.ledger_line(&row)?,
            due_at: row.due.filter(|due| *due != PARKED),
            destination: row.destination,
            key: row.key,
            status: row.status,
            used: row.used,
            resends: row.resends,
            replay: row.replay,
            misrouted: row.misrouted,
            note: row.note,
        })
    }
}
