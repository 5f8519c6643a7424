//! Reading everything out, a page at a time, while the server runs.

use switchboard_shared::{
    Cursor, HubNumber, Serial,
    archive::{ArchivedDelivery, ArchivedEvent, Kept, Record, Setup},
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

impl Hub {
    /// The hubs are read one after another: the cursor names the hub.
    pub(super) fn export(&self, cursor: Option<Cursor>) -> Result<Response> {
        let mut frames = Vec::new();
        if cursor.is_none() {
            let settings = self.rules.settings.clone();
            let setup = Setup { config: settings.config, modes: settings.modes, overlaps: settings.overlaps };
            Record::Setup(Box::new(setup)).write::<Error>(&mut frames, |_| Ok(()))?;
        }
        let events = self.store.events(Span::all(Order::Oldest).past(cursor), EVENTS_PER_PAGE)?;
        let mut next = None;
        for event in &events {
            // A large body gets a page of its own.
            if next.is_some() && frames.len() + event.size > BYTES_PER_PAGE {
                break;
            }
            let record = Record::Event(Box::new(self.archive_event(event)?));
            record.write(&mut frames, |frames| self.store.append_body(event, frames).map(drop))?;
            next = Some(event.id.into());
        }
        if events.len() < EVENTS_PER_PAGE && next == events.last().map(|last| last.id.into()) {
            let next_hub = Some(self.host.hub.0 + 1).filter(|hub| *hub < self.host.hubs);
            next = next_hub.map(|hub| Cursor { serial: Serial::MIN.on(HubNumber(hub)), number: 0 });
        }
        if let Some(cursor) = next {
            Record::More { cursor }.write::<Error>(&mut frames, |_| Ok(()))?;
        }
        Ok(Response::bytes(Response::BINARY, frames))
    }

    fn archive_event(&self, event: &EventRow) -> Result<ArchivedEvent> {
        let EventRow { id, source, sender_id, event_type, key, received_at, size, kept } = event.clone();
        let rows = if kept == Kept::IdOnly { Vec::new() } else { self.store.deliveries_of(id)? };
        let deliveries = rows.into_iter().map(|row| self.archive_delivery(row)).collect::<Result<_>>()?;
        let (size, headers) = (size as u64, self.store.headers(id)?);
        Ok(ArchivedEvent {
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
        })
    }

    fn archive_delivery(&self, row: DeliveryRow) -> Result<ArchivedDelivery> {
        let mut tries = self.store.tries_of(&row, MOST_TRIES)?;
        // The copy will never hear how a try in flight ends.
        tries.extend(row.started.map(|_| interrupted(&row)));
        Ok(ArchivedDelivery {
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
