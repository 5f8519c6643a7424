//! Listing refused requests, within bounds that no flood can pass, and checking them again.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use switchboard_shared::{
    EventId, Headers, HubNumber, Name, RefusalId, Timestamp,
    model::{Order, Refusal},
};

use super::{Answer, Flood, Hint, refusal_budget::SourceRefusals, store_if_it_passes};
use crate::{
    base::{Result, unless_damaged},
    queue::Queue,
    senders::{Fault, Upload, Webhook, diagnose},
    store::{Body, Content, EventRow, Save, Saved, SavedMap, SavedState, Span},
    tx::{Context, Fact, Tx},
};

/// All refusals together take at most this part of the storage limit, so that they never push events out.
const PARTS_OF_STORAGE: u64 = 10;
/// Expiry waits this much longer, so that old refusals are removed together.
const GRACE: Duration = Duration::from_secs(3600);
const EXPIRED_PER_STEP: usize = 100;
/// For each source.
const MOST_LISTED: u64 = 1000;
const MOST_BYTES: u64 = 32 << 20;
/// The largest body that a re-check hands over to another hub, which takes several copies of it.
const MOST_HANDED_OVER_BYTES: u64 = 4 << 20;
/// How much is kept of a body that no re-check could admit.
const GLIMPSE_BYTES: usize = 1024;

pub struct Refusals {
    by_source: SavedMap<SourceRefusals>,
    /// No listed refusal is older.
    oldest_at: Saved<Option<Timestamp>>,
    /// Those that passed a re-check but belong to another hub, until that hub has answered.
    handovers: Saved<BTreeMap<RefusalId, HubNumber>>,
}

impl Refusals {
    pub fn new() -> Self {
        Self {
            by_source: SavedMap::new("refusals/"),
            oldest_at: Saved::new("oldest_refusal"),
            handovers: Saved::new("handovers"),
        }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 3] {
        [&mut self.by_source, &mut self.oldest_at, &mut self.handovers]
    }

    pub fn observe(&mut self, tx: &mut Tx, fact: &Fact) -> Result<()> {
        match fact {
            Fact::ConfigChanged(_) => self.fit_in_storage(tx)?,
            Fact::ClockSetBack(step) => {
                self.by_source.edit_all().for_each(|source| source.follow(*step));
                *self.oldest_at.edit() = self.oldest_at.map(|at| at.min(step.to));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn of(&self, source: &Name) -> SourceRefusals {
        self.by_source.get(source).copied().unwrap_or_default()
    }

    /// The requests of a flood are counted in memory only. This has those counts saved too.
    pub fn save_counts(&mut self) {
        self.by_source.flush();
    }

    pub(super) fn refuse(&mut self, tx: &mut Tx, webhook: &Webhook, fault: &Fault) -> Result<Answer> {
        let Webhook { source, headers, upload, received_at, .. } = webhook;
        let (size, body) = match upload {
            Upload::Body(body) => (body.len() as u64, body.clone()),
            Upload::TooLarge(size) => (*size, Bytes::new()),
        };
        let kept = tx.settings.sources().is_worth_keeping(webhook, fault);
        let body = if kept { body } else { body.slice(..body.len().min(GLIMPSE_BYTES)) };
        let counts = self.by_source.edit_to_save(source, Save::Later);
        (counts.total, counts.last_at) = (counts.total + 1, Some(*received_at));
        let is_listed = counts.try_spend(1 + Body::parts(body.len()), kept, tx.now);
        tx.record(Fact::RequestRefused { source: source.clone(), reason: is_listed.then(|| fault.reason()) });
        let response = fault.answer().into();
        if !is_listed {
            return Ok(Answer {
                response,
                hint: Some(Hint::Flooded(Flood::Refusals { source: source.clone(), kept })),
            });
        }
        let refusal = Refusal {
            id: RefusalId(tx.next_serial()),
            source: source.clone(),
            at: *received_at,
            reason: fault.reason(),
            diagnosis: diagnose(tx.settings.sources(), webhook, fault),
            size,
            kept,
            admitted_as: None,
        };
        self.list(tx, &refusal, headers, body)?;
        self.trim(tx, source)?;
        self.fit_in_storage(tx)?;
        Ok(response.into())
    }

    fn list(&mut self, tx: &mut Tx, refusal: &Refusal, headers: &Headers, body: Bytes) -> Result<()> {
        let bytes = tx.store.insert_refusal(refusal, headers, &Body::new(body))?;
        self.by_source.edit(&refusal.source).count(refusal, bytes, u64::saturating_add);
        self.oldest_at.edit().get_or_insert(refusal.at);
        Ok(())
    }

    fn unlist(&mut self, tx: &mut Tx, refusal: &Refusal) -> Result<()> {
        let bytes = tx.store.delete_refusal(refusal.id)?;
        self.by_source.edit(&refusal.source).count(refusal, bytes, u64::saturating_sub);
        self.handovers.edit().remove(&refusal.id);
        tx.record(Fact::RefusalsChanged { source: refusal.source.clone() });
        Ok(())
    }

    /// Past the bound on bytes the largest goes, so that one huge forgery cannot push out a weekend's events.
    fn trim(&mut self, tx: &mut Tx, source: &Name) -> Result<()> {
        loop {
            let SourceRefusals { listed, bytes, .. } = self.of(source);
            let surplus = if bytes > MOST_BYTES {
                tx.store.largest_refusal(source)?
            } else if listed > MOST_LISTED {
                // Of the oldest few, one that a re-check could not admit goes first.
                let oldest = tx.store.refusals(Some(source), Span::all(Order::Oldest), 50)?;
                oldest.into_iter().min_by_key(|refusal| refusal.kept)
            } else {
                None
            };
            let Some(surplus) = surplus else { return Ok(()) };
            self.unlist(tx, &surplus)?;
        }
    }

    fn fit_in_storage(&mut self, tx: &mut Tx) -> Result<()> {
        let Some(limit) = tx.storage_limit() else { return Ok(()) };
        while self.by_source.values().map(|source| source.bytes).sum::<u64>() > limit / PARTS_OF_STORAGE
            && let Some((heaviest, _)) = self.by_source.iter().max_by_key(|(_, source)| source.bytes)
            && let Some(largest) = tx.store.largest_refusal(heaviest)?
        {
            self.unlist(tx, &largest)?;
        }
        Ok(())
    }

    /// A refusal can be the only copy of an event, so it stays as long as a sender's id does.
    pub fn next_expiry(&self, context: &Context) -> Option<Timestamp> {
        Some(context.clock().time_to_check((*self.oldest_at)? + context.id_retention() + GRACE))
    }

    pub fn expire(&mut self, tx: &mut Tx) -> Result<()> {
        let oldest = tx.store.refusals(None, Span::all(Order::Oldest), EXPIRED_PER_STEP + 1)?;
        let cutoff = tx.clock().trusted() - tx.id_retention();
        let stored_at = |refusal: &Refusal| tx.clock().stored_at(refusal.id.0, refusal.at).min(refusal.at);
        let expired =
            oldest.iter().take(EXPIRED_PER_STEP).take_while(|refusal| stored_at(refusal) <= cutoff).count();
        *self.oldest_at.edit() = oldest.get(expired).map(stored_at);
        tx.record(Fact::ExpiryChecked);
        oldest.iter().take(expired).try_for_each(|refusal| self.unlist(tx, refusal))
    }

    /// Removes the refusals that hold an event's body: its sender may have been refused before it got through.
    pub fn erase_copies_of(&mut self, tx: &mut Tx, event: &EventRow) -> Result<()> {
        let mut alike =
            tx.store.refusals(Some(&event.source), Span::all(Order::Oldest), MOST_LISTED as usize)?;
        alike.retain(|refusal| refusal.size == event.size as u64);
        if alike.is_empty() {
            return Ok(());
        }
        // A damaged event can still be erased.
        let body = unless_damaged(tx.store.content(event))?.unwrap_or_default().body;
        for refusal in &alike {
            let held = tx.store.refused_content(refusal)?;
            let is_copy = match tx.settings.sources().claimed_id(&event.source, &held) {
                Some(sender_id) => sender_id == event.sender_id,
                None => !held.body.is_empty() && body.starts_with(&held.body),
            };
            if is_copy {
                self.unlist(tx, refusal)?;
            }
        }
        Ok(())
    }

    /// Judges a kept request again, as of the time that it came. True if it now passes.
    pub fn recheck(&mut self, tx: &mut Tx, queue: &mut Queue, refusal: &Refusal) -> Result<bool> {
        let webhook = Self::webhook(tx, refusal)?;
        if let Some(event) = store_if_it_passes(tx, queue, &webhook)? {
            return self.mark_admitted(tx, refusal, event).map(|()| true);
        }
        // The old config may not have been able to tell which hub it belongs to.
        let passed = tx.settings.sources().inspect(&webhook).filter(|inspected| inspected.result.is_ok());
        let home =
            passed.and_then(|inspected| inspected.hub).filter(|_| refusal.size <= MOST_HANDED_OVER_BYTES);
        self.handovers.edit().extend(home.map(|home| (refusal.id, home)));
        Ok(home.is_some())
    }

    /// A kept request, as it came.
    pub fn webhook(context: &Context, refusal: &Refusal) -> Result<Webhook> {
        let Content { headers, body } = context.store.refused_content(refusal)?;
        Ok(Webhook {
            source: refusal.source.clone(),
            headers,
            upload: Upload::Body(body),
            received_at: refusal.at,
            nonce: None,
        })
    }

    pub fn handovers(&self) -> &BTreeMap<RefusalId, HubNumber> {
        &self.handovers
    }

    /// For when the other hub has answered, with the event that it stored if it stored one.
    pub fn end_handover(&mut self, tx: &mut Tx, id: RefusalId, event: Option<EventId>) -> Result<()> {
        match (self.handovers.edit().remove(&id).and(event), tx.store.refusal(id)?) {
            (Some(event), Some(refusal)) => self.mark_admitted(tx, &refusal, event),
            _ => Ok(()),
        }
    }

    /// The refusal stays listed, but without its signature and body, which together could forge an event.
    fn mark_admitted(&mut self, tx: &mut Tx, refusal: &Refusal, event: EventId) -> Result<()> {
        self.unlist(tx, refusal)?;
        let admitted = Refusal { kept: false, admitted_as: Some(event), ..refusal.clone() };
        self.list(tx, &admitted, &Headers::default(), Bytes::new())
    }
}
