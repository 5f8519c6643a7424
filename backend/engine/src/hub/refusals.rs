//! Listing refused requests, within bounds that no flood can pass, and checking them again.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use switchboard_shared::{
    EventId, Headers, Name, RefusalId, Timestamp,
    model::{Order, Refusal},
};

use super::{Answer, Hub, alerts::Topic, clock::SetBack};
use crate::{
    Upload, Webhook,
    error::Result,
    front::{Flood, Hint, unknown_source},
    intake::{Fault, Verdict, diagnose},
    store::{Body, Content, EventRow, Span},
};

/// All refusals together take at most this part of the storage limit, so that they never push events out.
const PARTS_OF_STORAGE: u64 = 10;
/// Old refusals are removed together, and not each at its own time.
const GRACE: Duration = Duration::from_secs(3600);
const EXPIRED_PER_STEP: usize = 100;
// Each of the other bounds is for one source.
const MOST_LISTED: u64 = 1000;
const MOST_BYTES: u64 = 32 << 20;
const BURST_ROWS: u32 = 300;
/// After the burst. Forging at every source of a new server then takes a seventh of the free plan's rows.
const TIME_PER_KEPT_ROW: Duration = Duration::from_secs(120);
const TIME_PER_NOISE_ROW: Duration = Duration::from_secs(600);
/// The largest body that a re-check hands to another hub, which takes several copies of it.
const MOST_MAILED_BYTES: u64 = 4 << 20;
/// How much is shown of a body that no re-check could admit.
const GLIMPSE_BYTES: usize = 1024;
/// More requests to unknown sources than this in a second are a flood.
const STRANGERS_PER_SECOND: u32 = 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refused {
    pub total: u64,
    pub last_at: Option<Timestamp>,
    listed: u64,
    pub kept: u64,
    bytes: u64,
    /// When the rows written so far are paid for. Requests worth keeping have their own allowance, so
    /// that unsigned noise cannot use it up.
    kept_paid_at: Timestamp,
    noise_paid_at: Timestamp,
}

impl Refused {
    pub fn follow(&mut self, step: SetBack) {
        let times = self.last_at.iter_mut().chain([&mut self.kept_paid_at, &mut self.noise_paid_at]);
        times.for_each(|time| step.correct(time));
    }

    fn afford(&mut self, rows: usize, kept: bool, now: Timestamp) -> bool {
        let (paid_at, time_per_row) = if kept {
            (&mut self.kept_paid_at, TIME_PER_KEPT_ROW)
        } else {
            (&mut self.noise_paid_at, TIME_PER_NOISE_ROW)
        };
        let ceiling = now + time_per_row * BURST_ROWS;
        let after = (*paid_at).clamp(now, ceiling) + time_per_row * rows as u32;
        *paid_at = if after <= ceiling { after } else { (*paid_at).min(ceiling) };
        after <= ceiling
    }

    fn count(&mut self, refusal: &Refusal, bytes: u64, change: fn(u64, u64) -> u64) {
        self.listed = change(self.listed, 1);
        self.kept = change(self.kept, refusal.kept.into());
        self.bytes = change(self.bytes, bytes);
    }
}

/// Requests to unknown sources in the present second.
#[derive(Default)]
pub(super) struct Strangers {
    second: i64,
    count: u32,
}

impl Hub {
    pub(super) fn refuse_stranger(&mut self) -> Answer {
        if self.strangers.second != self.now.seconds() {
            self.strangers = Strangers { second: self.now.seconds(), count: 0 };
        }
        self.strangers.count += 1;
        let hint =
            (self.strangers.count > STRANGERS_PER_SECOND).then_some(Hint::Flooded(Flood::UnknownSources));
        Answer { response: unknown_source().into(), hint }
    }

    pub(super) fn refuse_webhook(&mut self, webhook: &Webhook, fault: &Fault) -> Result<Answer> {
        let Webhook { source, headers, upload, received_at, .. } = webhook;
        let (size, bytes) = match upload {
            Upload::Body(body) => (body.len() as u64, body.clone()),
            Upload::TooLarge(size) => (*size, Bytes::new()),
        };
        let kept = self.rules.sources.is_worth_keeping(webhook, fault);
        let bytes = if kept { bytes } else { bytes.slice(..bytes.len().min(GLIMPSE_BYTES)) };
        let refused = &mut self.tally.source(source).refused;
        refused.total += 1;
        refused.last_at = Some(*received_at);
        let response = fault.answer().into();
        if !refused.afford(1 + Body::parts(bytes.len()), kept, self.now) {
            return Ok(Answer {
                response,
                hint: Some(Hint::Flooded(Flood::Refusals { source: source.clone(), kept })),
            });
        }
        let refusal = Refusal {
            id: RefusalId(self.next_serial()),
            source: source.clone(),
            at: *received_at,
            reason: fault.reason(),
            diagnosis: diagnose(&self.rules.sources, webhook, fault),
            size,
            kept,
            admitted_as: None,
        };
        self.list_refusal(&refusal, headers, bytes)?;
        self.raise(Topic::Refused, source, 1, &refusal.reason.to_string());
        self.trim_refusals(source)?;
        self.fit_refusals_in_storage()?;
        Ok(response.into())
    }

    fn list_refusal(&mut self, refusal: &Refusal, headers: &Headers, body: Bytes) -> Result<()> {
        let bytes = self.store.insert_refusal(refusal, headers, &Body::new(body))?;
        self.tally.source(&refusal.source).refused.count(refusal, bytes, u64::saturating_add);
        self.tally.oldest_refusal_at.get_or_insert(refusal.at);
        self.tally.must_save();
        self.changes.touch();
        Ok(())
    }

    fn unlist_refusal(&mut self, refusal: &Refusal) -> Result<()> {
        let bytes = self.store.delete_refusal(refusal.id)?;
        self.tally.source(&refusal.source).refused.count(refusal, bytes, u64::saturating_sub);
        self.tally.misplaced.remove(&refusal.id);
        self.tally.must_save();
        self.changes.touch();
        Ok(())
    }

    /// Over the byte bound the largest goes, so that one huge forgery cannot push out a weekend's events.
    fn trim_refusals(&mut self, source: &Name) -> Result<()> {
        loop {
            let Refused { listed, bytes, .. } = self.tally.source(source).refused;
            let surplus = if bytes > MOST_BYTES {
                self.store.largest_refusal(source)?
            } else if listed > MOST_LISTED {
                // Of the oldest few, one that a re-check could not admit goes first.
                let oldest = self.store.refusals(Some(source), Span::all(Order::Oldest), 50)?;
                oldest.into_iter().min_by_key(|refusal| refusal.kept)
            } else {
                None
            };
            let Some(surplus) = surplus else { return Ok(()) };
            self.unlist_refusal(&surplus)?;
        }
    }

    pub(super) fn fit_refusals_in_storage(&mut self) -> Result<()> {
        let Some(limit) = self.storage_limit() else { return Ok(()) };
        let sizes = |hub: &Self| hub.tally.sources.values().map(|tally| tally.refused.bytes).sum::<u64>();
        while sizes(self) > limit / PARTS_OF_STORAGE
            && let Some((heaviest, _)) =
                self.tally.sources.iter().max_by_key(|(_, tally)| tally.refused.bytes)
            && let Some(largest) = self.store.largest_refusal(heaviest)?
        {
            self.unlist_refusal(&largest)?;
        }
        Ok(())
    }

    /// A refusal can be the only copy of an event, so it stays as long as a sender's id does.
    pub(super) fn next_refusal_expiry(&self) -> Option<Timestamp> {
        Some(self.tally.clock.look_at(self.tally.oldest_refusal_at? + self.id_retention() + GRACE))
    }

    pub(super) fn expire_refusals(&mut self) -> Result<()> {
        let oldest = self.store.refusals(None, Span::all(Order::Oldest), EXPIRED_PER_STEP + 1)?;
        let clock = &self.tally.clock;
        let cutoff = clock.trusted() - self.id_retention();
        let stored_at = |refusal: &Refusal| clock.stored_at(refusal.id.0, refusal.at).min(refusal.at);
        let expired =
            oldest.iter().take(EXPIRED_PER_STEP).take_while(|refusal| stored_at(refusal) <= cutoff).count();
        self.tally.oldest_refusal_at = oldest.get(expired).map(stored_at);
        self.tally.must_save();
        oldest.iter().take(expired).try_for_each(|refusal| self.unlist_refusal(refusal))
    }

    /// Removes the refusals that hold an event's body: its sender may have been refused before it got through.
    pub(crate) fn erase_refused_copies(&mut self, event: &EventRow) -> Result<()> {
        let mut alike =
            self.store.refusals(Some(&event.source), Span::all(Order::Oldest), MOST_LISTED as usize)?;
        alike.retain(|refusal| refusal.size == event.size as u64);
        if alike.is_empty() {
            return Ok(());
        }
        // A damaged event can still be erased.
        let body = self.store.content(event).unwrap_or_default().body;
        for refusal in &alike {
            let held = self.store.refused_content(refusal)?;
            let is_copy = match self.rules.sources.claimed_id(&event.source, &held) {
                Some(sender_id) => sender_id == event.sender_id,
                None => !held.body.is_empty() && body.starts_with(&held.body),
            };
            if is_copy {
                self.unlist_refusal(refusal)?;
            }
        }
        Ok(())
    }

    /// Judges a kept request again, as of the time it arrived. True if it now passes.
    pub(super) fn recheck(&mut self, refusal: &Refusal) -> Result<bool> {
        let webhook = self.refused_webhook(refusal)?;
        if let Some(event) = self.store_if_it_passes(&webhook)? {
            return self.mark_admitted(refusal, event).map(|()| true);
        }
        // Under the old config it may not have been possible to tell which hub it belongs to.
        let inspected = self.rules.sources.inspect(&webhook).filter(|inspected| inspected.result.is_ok());
        let Some(home) =
            inspected.and_then(|inspected| inspected.hub).filter(|_| refusal.size <= MOST_MAILED_BYTES)
        else {
            return Ok(false);
        };
        self.tally.misplaced.insert(refusal.id, home);
        self.tally.must_save();
        Ok(true)
    }

    pub(super) fn refused_webhook(&self, refusal: &Refusal) -> Result<Webhook> {
        let Content { headers, body } = self.store.refused_content(refusal)?;
        let (source, upload) = (refusal.source.clone(), Upload::Body(body));
        Ok(Webhook { source, headers, upload, received_at: refusal.at, nonce: None })
    }

    pub(super) fn store_if_it_passes(&mut self, webhook: &Webhook) -> Result<Option<EventId>> {
        let Verdict::Accept(accepted) = self.rules.judge(webhook) else { return Ok(None) };
        Ok(Some(self.store_event(&webhook.source, &accepted, webhook.received_at, false)?.id))
    }

    /// It stays listed, without the signature and body that together could forge an event.
    pub(super) fn mark_admitted(&mut self, refusal: &Refusal, event: EventId) -> Result<()> {
        self.unlist_refusal(refusal)?;
        let admitted = Refusal { kept: false, admitted_as: Some(event), ..refusal.clone() };
        self.list_refusal(&admitted, &Headers::default(), Bytes::new())
    }
}
