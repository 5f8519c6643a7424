//! Merging an export into this server. Importing the same frames again changes nothing.

use std::collections::BTreeSet;

use bytes::Bytes;
use switchboard_shared::{
    DeliveryId, EventId, HubNumber, Serial, Timestamp,
    api::ErrorCode,
    archive::{ArchivedDelivery, ArchivedEvent, Imported, Kept, Record, Setup, check_format},
    limits,
    model::{DeliveryStatus, Outcome, Try},
};

use crate::{
    base::{Delivery, Error, Progress, Result, State, refuse},
    expr::Subject,
    queue::Queue,
    senders::variant,
    simulated::ledger_change,
    store::{Body, EventRow},
    tx::{Fact, Origin, Tx},
};

pub struct Importer<'a, 'tx> {
    pub tx: &'a mut Tx<'tx>,
    pub queue: &'a mut Queue,
}

/// `take_setup` is called on hub 0 only.
pub fn import(
    mut importer: Importer,
    mut frames: Bytes,
    mut take_setup: impl FnMut(&mut Tx, Setup) -> Result<()>,
) -> Result<Imported> {
    let mut imported = Imported::default();
    let unreadable =
        |error| ErrorCode::BadRequest.because(format!("Nothing of this call was imported: {error}."));
    while let Some((record, body)) = Record::take(&mut frames).map_err(unreadable)? {
        match record {
            Record::Switchboard { format, .. } => check_format(format).map_err(unreadable)?,
            Record::Setup(setup) if importer.tx.host.is_leader() => take_setup(importer.tx, *setup)?,
            Record::Event(event) => importer.take_event(*event, body, &mut imported)?,
            Record::Deliveries(more) => {
                if let Some(event) = importer.tx.store.event_from(&more.source, &more.sender_id)? {
                    importer.merge_deliveries(&event, more.deliveries, more.kept)?;
                }
            }
            _ => {}
        }
    }
    importer.tx.record(Fact::Imported);
    Ok(imported)
}

/// The numbers that one event's deliveries have on this hub.
#[derive(Default)]
struct Numbers(BTreeSet<u32>);

impl Numbers {
    /// Leaves room for every later replay of the event.
    const HIGHEST_WANTED: u32 = u32::MAX / 2;

    /// The wanted number if it is free, or else the one after the highest.
    fn take(&mut self, wanted: Option<u32>) -> u32 {
        let free =
            wanted.filter(|number| (1..Self::HIGHEST_WANTED).contains(number) && !self.0.contains(number));
        let number = free.unwrap_or_else(|| self.0.last().map_or(1, |highest| highest + 1));
        self.0.insert(number);
        number
    }
}

impl Importer<'_, '_> {
    fn take_event(&mut self, archived: ArchivedEvent, body: Bytes, imported: &mut Imported) -> Result<()> {
        if archived.sender_id.len() > limits::SENDER_ID_BYTES + variant::SUFFIX_BYTES
            || archived.headers.as_text().len() > 2 * limits::HEADER_BYTES
            || archived.size > limits::BODY_BYTES as u64
        {
            let message = format!(
                "{} is larger than any event that a server stores. The export is damaged.",
                archived.id
            );
            return refuse(ErrorCode::BadRequest, message);
        }
        let (home, is_certain) = self.home_of(&archived, &body);
        let is_home = home == self.tx.host.hub;
        if !is_home && is_certain {
            return Ok(());
        }
        let ArchivedEvent {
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
        } = archived;
        if let Some(present) = self.tx.store.event_from(&source, &sender_id)? {
            imported.merged += u64::from(is_home);
            return self.merge_deliveries(&present, deliveries, kept);
        }
        let (id, size) = (self.free_id_near(id.0.max(Serial::first_at(received_at)))?, size as usize);
        let event = EventRow {
            id,
            source,
            sender_id,
            event_type,
            ordering_key: key,
            received_at,
            size,
            kept,
            is_damaged: false,
        };
        if !is_home {
            self.tx.record(Fact::IdCopyStored(id));
            return self.tx.store.insert_event(&event.into_id_copy(), &headers, &Body::default()).map(drop);
        }
        self.tx.store.insert_event(
            &event,
            &headers,
            &if kept == Kept::Whole { Body::new(body) } else { Body::default() },
        )?;
        self.tx.record(Fact::event_stored(&event, Origin::Import));
        imported.added += 1;
        let mut numbers = Numbers::default();
        deliveries.into_iter().try_for_each(|delivery| {
            self.take_delivery(&event, numbers.take(delivery.number), delivery, None)
        })
    }

    /// The hub that is to hold an event, and whether its repeats are certain to go there too. A repeat is placed by
    /// today's `key`, which cannot be worked out for an event that has lost its body.
    fn home_of(&self, event: &ArchivedEvent, body: &Bytes) -> (HubNumber, bool) {
        let sources = self.tx.settings.sources();
        let is_keyed = self.tx.host.hubs > 1
            && self.tx.config().sources.get(&event.source).is_some_and(|source| source.key.is_some());
        let ordering_key = match event.kept {
            _ if !is_keyed => None,
            Kept::Whole => {
                let mut subject = Subject::new(
                    event.source.clone(),
                    event.received_at,
                    event.headers.clone(),
                    body.clone(),
                );
                (subject.event_type, subject.sender_id) =
                    (event.event_type.clone(), variant::original_id(&event.sender_id).to_owned());
                sources.key_of(&subject).unwrap_or_default()
            }
            Kept::WithoutBody | Kept::IdOnly => event.key.clone(),
        };
        let home = sources.place(&event.source, ordering_key.as_deref(), Some(&event.sender_id));
        (home.unwrap_or(HubNumber::LEADER), event.kept == Kept::Whole || !is_keyed)
    }

    /// An event keeps its place in time, and so its place among those with its ordering key.
    fn free_id_near(&mut self, serial: Serial) -> Result<EventId> {
        let hub = self.tx.host.hub;
        let mut serial = serial.max(Serial::MIN.next(Timestamp::EPOCH, hub)).on(hub);
        if serial.time() > self.tx.now + limits::SENDER_ID_RETENTION {
            return Ok(EventId(self.tx.next_serial()));
        }
        while self.tx.store.event(EventId(serial))?.is_some() {
            serial = serial.next(Timestamp::EPOCH, hub);
        }
        self.tx.reserve_serial(serial);
        Ok(EventId(serial))
    }

    /// Of two copies of a delivery, the one that was resent more often stands, or else the one that has come further.
    fn merge_deliveries(
        &mut self,
        event: &EventRow,
        archived: Vec<ArchivedDelivery>,
        their_event: Kept,
    ) -> Result<()> {
        // What was erased here does not come back. An event that both sides erased still gets its history.
        if event.kept != Kept::Whole && (event.kept, their_event) != (Kept::WithoutBody, Kept::WithoutBody) {
            return Ok(());
        }
        let present = self.tx.store.deliveries_of(event.id)?;
        let (mut numbers, mut replaced) =
            (Numbers(present.iter().map(|ours| ours.id.number).collect()), BTreeSet::new());
        for mut theirs in archived {
            // If the sender gave the event to both servers, each made its own delivery of it.
            let is_twin = |ours: &&Delivery| {
                !ours.is_replay && !theirs.replay && ours.destination == theirs.destination
            };
            let Some(ours) = present
                .iter()
                .find(|ours| ours.idempotency_key == theirs.key)
                .or_else(|| present.iter().find(is_twin))
            else {
                // Erasing took what a template made. A resend has to route it again, and not send the raw body.
                theirs.misrouted |= event.kept == Kept::Whole && their_event != Kept::Whole;
                self.take_delivery(event, numbers.take(theirs.number), theirs, None)?;
                continue;
            };
            let Progress { state, tries, resends, .. } = *ours.progress();
            let their_tries = theirs.tries.last().map_or(0, |last| last.number);
            let is_further = (theirs.resends, theirs.status.is_finished(), their_tries)
                > (resends, ours.status().is_finished(), tries);
            let has_arrived_as_twin =
                ours.idempotency_key != theirs.key && theirs.status == DeliveryStatus::Delivered;
            if (is_further || has_arrived_as_twin)
                && state != State::Delivered
                && state.try_started().is_none()
                && replaced.insert(ours.id)
            {
                if their_event != Kept::Whole {
                    match self.tx.store.templated_body(ours) {
                        Err(Error::Damaged(_)) => theirs.misrouted = true,
                        body => theirs.body = body?,
                    }
                }
                self.take_delivery(event, ours.id.number, theirs, Some(ours))?;
            }
        }
        Ok(())
    }

    /// Stores a delivery, in place of `ours` if that is given.
    fn take_delivery(
        &mut self,
        event: &EventRow,
        number: u32,
        archived: ArchivedDelivery,
        ours: Option<&Delivery>,
    ) -> Result<()> {
        let Self { tx, queue } = self;
        let (mut counted_before, mut line_before) = ((0, 0), Default::default());
        if let Some(ours) = ours {
            counted_before = count_tries(&tx.store.tries_of(ours, ours.progress().tries as usize)?);
            line_before = tx.store.ledger_line(ours)?.unwrap_or_default();
            queue.delete(tx, ours)?;
        }
        let (id, progress) = (DeliveryId { event: event.id, number }, progress_of(&archived, event, tx.now));
        let mut delivery = Delivery::new(id, archived.destination, archived.key, progress);
        (delivery.ordering_key, delivery.is_replay) = (event.scoped_ordering_key(), archived.replay);

        // The totals of tries never fall.
        let (tries, failed) = count_tries(&archived.tries);
        let (tries, failed) =
            (tries.saturating_sub(counted_before.0), failed.saturating_sub(counted_before.1));
        tx.record(Fact::TriesFound {
            event: event.id,
            destination: delivery.destination.clone(),
            tries,
            failed,
        });
        tx.record(ledger_change(&delivery, line_before, archived.ledger.unwrap_or_default()));
        archived.ledger.map(|line| tx.store.set_ledger_line(&delivery, line)).transpose()?;
        queue.import(tx, delivery, archived.body.as_deref(), archived.tries)
    }
}

/// How many there are, and how many of them failed.
fn count_tries(tries: &[Try]) -> (u64, u64) {
    (tries.len() as u64, tries.iter().filter(|ended| ended.outcome != Outcome::Delivered).count() as u64)
}

fn progress_of(archived: &ArchivedDelivery, event: &EventRow, now: Timestamp) -> Progress {
    // The other server's clock may have been ahead. An untried delivery has nothing to wait for.
    let latest = if archived.tries.is_empty() { now } else { now + limits::SENDER_ID_RETENTION * 2 };
    let lacks_body = archived.status == DeliveryStatus::Waiting && event.kept != Kept::Whole;
    let state = match archived.status {
        DeliveryStatus::Waiting if !lacks_body => {
            State::Scheduled { due: archived.due_at.unwrap_or(now).clamp(Timestamp::EPOCH, latest) }
        }
        DeliveryStatus::Waiting | DeliveryStatus::Failed => State::Failed,
        DeliveryStatus::Delivered => State::Delivered,
        DeliveryStatus::Cancelled => State::Cancelled { try_started: None },
    };
    Progress {
        state,
        tries: archived.tries.last().map_or(0, |last| last.number.min(u32::MAX / 2)),
        counted_tries: archived.used.min(u16::MAX.into()),
        interruptions: 0,
        resends: archived.resends,
        is_misrouted: archived.misrouted,
        note: if lacks_body {
            Some("Its body was damaged when it was exported.".into())
        } else {
            archived.note.clone()
        },
    }
}
