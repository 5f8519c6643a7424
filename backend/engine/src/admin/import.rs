//! Merging an export into this server. Importing the same frames again changes nothing.

use std::collections::BTreeSet;

use bytes::Bytes;
use switchboard_shared::{
    EventId, HubNumber, Serial, Timestamp,
    api::ErrorCode,
    archive::{ArchivedDelivery, ArchivedEvent, Imported, Kept, MoreDeliveries, Record, Setup, check_format},
    limits,
    model::{DeliveryStatus, Outcome, Pause},
};

use crate::{
    Hub,
    error::{Result, refuse},
    expr::Subject,
    intake::variant,
    setup::{Fingerprint, lay_over},
    store::{Body, DeliveryRow, EventRow},
};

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

impl Hub {
    /// Every hub is given every frame, hub 0 first, and takes the events that belong to it.
    pub(super) fn import(&mut self, mut frames: Bytes) -> Result<Imported> {
        let mut imported = Imported::default();
        let unreadable =
            |error| ErrorCode::BadRequest.because(format!("Nothing of this call was imported: {error}."));
        while let Some((record, body)) = Record::take(&mut frames).map_err(unreadable)? {
            match record {
                Record::Switchboard { format, .. } => check_format(format).map_err(unreadable)?,
                Record::Deliveries(more) => self.import_more_deliveries(*more)?,
                Record::Setup(setup) if self.host.is_leader() => self.import_setup(*setup)?,
                Record::Event(event) => self.import_event(*event, body, &mut imported)?,
                _ => {}
            }
        }
        self.tally.must_save();
        self.changes.invalidate();
        self.watch_storage()?;
        Ok(imported)
    }

    /// The set-up replaces a new server's, and is laid over one that people have made. Importing the same
    /// one again only pauses, so that the second import of a move undoes nothing done since the first.
    fn import_setup(&mut self, Setup { config, modes, overlaps }: Setup) -> Result<()> {
        let paused: Vec<_> = config.destinations.keys().cloned().collect();
        let fingerprint = Some(Fingerprint::of(&serde_json::to_string(&config)?.into()));
        let present = &self.rules.settings;
        if present.imported != fingerprint {
            let is_new = present.config_version <= 1 && !self.tally.has_received_events();
            let config = self.resolve(if is_new { config } else { lay_over(config, present)? })?;
            self.change_settings(|settings| {
                (settings.config, settings.imported) = (config, fingerprint);
                settings.modes.extend(modes);
                settings.overlaps.extend(overlaps);
            })?;
        }
        self.change_settings(|settings| {
            settings.pauses.extend(paused.into_iter().map(|name| (name, Pause::Import)))
        })?;
        self.log("Began an import, and paused its destinations.".into())
    }

    fn import_event(&mut self, archived: ArchivedEvent, body: Bytes, imported: &mut Imported) -> Result<()> {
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
        if sender_id.len() > limits::SENDER_ID_BYTES + variant::SUFFIX_BYTES
            || headers.as_text().len() > 2 * limits::HEADER_BYTES
            || size > limits::BODY_BYTES as u64
        {
            return refuse(
                ErrorCode::BadRequest,
                format!("{id} is larger than any event that a server stores. The export is damaged."),
            );
        }
        // A repeat will be placed by today's key, whichever the event had when it came.
        let is_keyed = self.host.hubs > 1
            && self.rules.settings.config.sources.get(&source).is_some_and(|source| source.key.is_some());
        let placed_by = match kept {
            _ if !is_keyed => None,
            Kept::Whole => {
                let mut subject = Subject::new(source.clone(), received_at, headers.clone(), body.clone());
                (subject.event_type, subject.sender_id) =
                    (event_type.clone(), variant::original_id(&sender_id).to_owned());
                self.rules.sources.key_of(&subject).unwrap_or_default()
            }
            Kept::WithoutBody | Kept::IdOnly => key.clone(),
        };
        let home = self.rules.sources.place(&source, placed_by.as_deref(), Some(&sender_id));
        let is_home = home.unwrap_or(HubNumber::LEADER) == self.host.hub;
        // Without the body, today's key cannot be worked out, so a repeat could come to any hub.
        if !is_home && (kept == Kept::Whole || !is_keyed) {
            return Ok(());
        }
        if let Some(present) = self.store.event_from(&source, &sender_id)? {
            imported.merged += u64::from(is_home);
            return self.merge_deliveries(&present, deliveries, kept);
        }
        let id = self.free_id_near(id.0.max(Serial::first_at(received_at)))?;
        let event =
            EventRow { id, source, sender_id, event_type, key, received_at, size: size as usize, kept };
        if !is_home {
            self.tally.retention.note_event(id);
            return self.store.insert_event(&event.into_id_copy(), &headers, &Body::default()).map(drop);
        }
        self.store.insert_event(
            &event,
            &headers,
            &if kept == Kept::Whole { Body::new(body) } else { Body::default() },
        )?;
        self.note_event(&event);
        self.tally.source(&event.source).stored -= u64::from(kept == Kept::IdOnly);
        imported.added += 1;
        let mut numbers = Numbers::default();
        deliveries
            .into_iter()
            .try_for_each(|delivery| self.import_delivery(&event, numbers.take(delivery.number), delivery))
    }

    fn import_more_deliveries(&mut self, more: MoreDeliveries) -> Result<()> {
        let event = self.store.event_from(&more.source, &more.sender_id)?;
        event.map_or(Ok(()), |event| self.merge_deliveries(&event, more.deliveries, more.kept))
    }

    /// An event keeps its place in time, and so its place among those with its key.
    fn free_id_near(&mut self, serial: Serial) -> Result<EventId> {
        let mut serial = serial.max(Serial::MIN.next(Timestamp::EPOCH, self.host.hub)).on(self.host.hub);
        if serial.time() > self.now + limits::SENDER_ID_RETENTION {
            return Ok(EventId(self.next_serial()));
        }
        while self.store.event(EventId(serial))?.is_some() {
            serial = serial.next(Timestamp::EPOCH, self.host.hub);
        }
        self.last_serial = self.last_serial.max(serial);
        Ok(EventId(serial))
    }

    /// Of two copies of a delivery, the one that was resent more often stands, or else the one that has
    /// come further.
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
        let present = self.store.deliveries_of(event.id)?;
        let mut numbers = Numbers(present.iter().map(|ours| ours.id.number).collect());
        for mut theirs in archived {
            // If the sender gave the event to both servers, each made its own delivery of it.
            let is_twin = |ours: &&DeliveryRow| {
                !ours.replay && !theirs.replay && ours.destination == theirs.destination
            };
            let Some(ours) =
                present.iter().find(|ours| ours.key == theirs.key).or_else(|| present.iter().find(is_twin))
            else {
                // Erasing took what a template made. A resend has to route it again, and not send the raw body.
                theirs.misrouted |= event.kept == Kept::Whole && their_event != Kept::Whole;
                self.import_delivery(event, numbers.take(theirs.number), theirs)?;
                continue;
            };
            let their_tries = theirs.tries.last().map_or(0, |last| last.number);
            let is_further = (theirs.resends, theirs.status.is_finished(), their_tries)
                > (ours.resends, ours.status.is_finished(), ours.tries);
            let has_arrived_as_twin = ours.key != theirs.key && theirs.status == DeliveryStatus::Delivered;
            if (is_further || has_arrived_as_twin)
                && ours.status != DeliveryStatus::Delivered
                && ours.started.is_none()
            {
                if their_event != Kept::Whole {
                    theirs.body = self.store.delivery_body(ours.id)?;
                }
                self.forget_delivery_counts(ours)?;
                self.store.delete_delivery(ours)?;
                self.import_delivery(event, ours.id.number, theirs)?;
            }
        }
        Ok(())
    }

    fn forget_delivery_counts(&mut self, delivery: &DeliveryRow) -> Result<()> {
        self.tally.uncount_delivery(delivery);
        let line = self.store.ledger_line(delivery)?.unwrap_or_default();
        let tries = self.store.tries_of(delivery, delivery.tries as usize)?;
        let failed = tries.iter().filter(|ended| ended.outcome != Outcome::Delivered).count();
        let tally = self.tally.destination(&delivery.destination);
        tally.tries = tally.tries.saturating_sub(tries.len() as u64);
        tally.failed_tries = tally.failed_tries.saturating_sub(failed as u64);
        tally.applied = tally.applied.saturating_sub(line.applied_at.is_some().into());
        tally.repeats = tally.repeats.saturating_sub(line.repeats.into());
        Ok(())
    }

    fn import_delivery(&mut self, event: &EventRow, number: u32, archived: ArchivedDelivery) -> Result<()> {
        let ArchivedDelivery {
            number: _,
            destination,
            key,
            status,
            due_at,
            used,
            resends,
            tries,
            replay,
            misrouted,
            note,
            body,
            ledger,
        } = archived;
        let mut delivery = DeliveryRow {
            status,
            used,
            resends,
            replay,
            misrouted,
            note,
            ..DeliveryRow::new(event, number, destination, key)
        };
        delivery.used = delivery.used.min(u16::MAX.into());
        if status == DeliveryStatus::Waiting {
            // The other server's clock may have been ahead. An untried delivery has nothing to wait for.
            let latest = if tries.is_empty() { self.now } else { self.now + limits::SENDER_ID_RETENTION * 2 };
            self.enqueue(&mut delivery, due_at.unwrap_or(self.now).min(latest))?;
        }
        self.store.insert_delivery(&delivery, body.as_deref())?;
        let tally = self.tally.destination(&delivery.destination);
        for ended in tries {
            tally.tries += 1;
            tally.failed_tries += u64::from(ended.outcome != Outcome::Delivered);
            delivery.tries = ended.number.min(u32::MAX / 2);
            self.store.push_try(&mut delivery, ended)?;
        }
        if delivery.tries > 0 || delivery.used > 0 || delivery.resends > 0 {
            self.store.update_delivery(&delivery)?;
        }
        if let Some(line) = ledger {
            tally.applied += u64::from(line.applied_at.is_some());
            tally.repeats += u64::from(line.repeats);
            self.store.set_ledger_line(&delivery, line)?;
        }
        self.tally.count_delivery(&delivery);
        self.tally.retention.note_event(event.id);
        self.note_delivery(&delivery);
        self.release_line(&delivery)
    }
}
