//! Removing what is finished, in small steps. Waiting, failed and held work is never touched.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use switchboard_shared::{
    EventId, Name, Serial, Timestamp,
    archive::Kept,
    limits::SENDER_ID_RETENTION,
    model::{HostKind, Order},
};

use super::{Change, Hub, alerts::Topic};
use crate::{
    earliest,
    error::Result,
    store::{EventRow, Span},
};

const EVENTS_PER_STEP: usize = 100;
/// What Cloudflare's free plan gives one object.
const EDGE_STORAGE: u64 = 1_000_000_000;
/// Percentages of the storage limit at which making room begins and ends.
const NEARLY_FULL: u64 = 90;
const ROOMY: u64 = 80;
const REST_PER_UNFINISHED: Duration = Duration::from_millis(2);

/// A walk through the events from the oldest, each with its own purpose.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Removes finished events past the retention time, all but their senders' ids.
    Expire,
    /// Removes those ids when no repeat can come any more.
    Forget,
    /// Erases finished bodies, to make room.
    Shed,
    /// Expires finished events early, when erasing bodies was not enough.
    Evict,
}

enum Swept {
    Removed,
    Unfinished,
    /// Only a cancelled try keeps it, and nobody may hear of that one's end.
    InFlight,
    /// This pass has been here before.
    NothingLeft,
}

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Sweep {
    /// The first event that it still has to look at.
    from: Option<EventId>,
    /// After it has caught up, it rests, so that it works in batches and not once for every event.
    rested_at: Timestamp,
    /// Where the next walk begins. Going back at once, it would never get through a backlog that is draining.
    again_from: Option<EventId>,
    /// How many unfinished events its latest walk passed. They may all have to be passed again.
    unfinished: u32,
    /// The event that its latest step stopped at, and when that was received.
    stopped_at: Option<(EventId, Timestamp)>,
}

impl Sweep {
    fn is_walking(&self) -> bool {
        self.from.is_some() && self.rested_at == Timestamp::EPOCH
    }

    fn earliest(&self) -> Option<EventId> {
        earliest(self.from, self.again_from)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    expire: Sweep,
    forget: Sweep,
    shed: Sweep,
    evict: Sweep,
    pub is_nearly_full: bool,
}

impl Retention {
    fn sweeps(&mut self) -> [&mut Sweep; 4] {
        [&mut self.expire, &mut self.forget, &mut self.shed, &mut self.evict]
    }

    /// For an event that is new, or may have just finished after a sweep passed over it.
    pub fn note_event(&mut self, id: EventId) {
        for sweep in self.sweeps() {
            if sweep.from.is_none_or(|from| id < from) {
                let place = if sweep.is_walking() { &mut sweep.again_from } else { &mut sweep.from };
                *place = earliest(*place, Some(id));
            }
        }
    }

    pub fn reconsider(&mut self) {
        self.sweeps().into_iter().for_each(|sweep| sweep.rested_at = Timestamp::EPOCH);
    }

    fn sweep(&mut self, pass: Pass) -> &mut Sweep {
        match pass {
            Pass::Expire => &mut self.expire,
            Pass::Forget => &mut self.forget,
            Pass::Shed => &mut self.shed,
            Pass::Evict => &mut self.evict,
        }
    }
}

impl Hub {
    pub(crate) fn storage_limit(&self) -> Option<u64> {
        let configured = self.rules.settings.config.storage_limit.map(|limit| limit.as_u64());
        configured.or((self.host.kind == HostKind::Edge).then_some(EDGE_STORAGE))
    }

    pub(crate) fn watch_storage(&mut self) -> Result<()> {
        let Some(limit) = self.storage_limit() else {
            self.tally.retention.is_nearly_full = false;
            return Ok(());
        };
        if self.unmeasured_bytes < limit / 100 {
            return Ok(());
        }
        self.unmeasured_bytes = 0;
        let (size, was_nearly_full) = (self.store.size()?, self.tally.retention.is_nearly_full);
        let is_nearly_full = size > limit / 100 * if was_nearly_full { ROOMY } else { NEARLY_FULL };
        self.tally.retention.is_nearly_full = is_nearly_full;
        if is_nearly_full && !was_nearly_full {
            let detail = format!("{} of {}", ByteSize(size).display().si(), ByteSize(limit).display().si());
            self.raise(Topic::Storage, &Name::built_in_source(), 1, &detail);
            self.tally.retention.reconsider();
        }
        if is_nearly_full != was_nearly_full {
            self.changes.touch();
        }
        Ok(())
    }

    pub(super) fn id_retention(&self) -> Duration {
        self.rules.settings.config.retention().0.max(SENDER_ID_RETENTION)
    }

    /// How old an event has to be for a pass to take it. Making room does not go by the clock.
    fn age_for(&self, pass: Pass) -> Option<Duration> {
        match pass {
            Pass::Expire => Some(self.rules.settings.config.retention().0),
            Pass::Forget => Some(self.id_retention()),
            Pass::Shed | Pass::Evict => None,
        }
    }

    /// The pass that is due first, and when.
    fn next_pass(&self) -> Option<(Pass, Timestamp)> {
        let Retention { expire, forget, shed, evict, is_nearly_full } = &self.tally.retention;
        let due = |pass, sweep: &Sweep| {
            let (age, earliest) = (self.age_for(pass), sweep.earliest()?);
            let rest = (age.unwrap_or_default() / 10 + REST_PER_UNFINISHED * sweep.unfinished)
                .clamp(Duration::from_secs(1), Duration::from_secs(3600));
            let received_at = sweep.stopped_at.filter(|(id, _)| *id == earliest).map(|(_, at)| at);
            let stored_at = self.tally.clock.stored_at(earliest.0, received_at.unwrap_or_default());
            let old_enough = age.map(|age| self.tally.clock.look_at(stored_at + age)).unwrap_or_default();
            Some((pass, old_enough.max(sweep.rested_at.pause_ends(rest, self.now))))
        };
        // Early expiry waits until there is no finished body left to erase.
        let all_are_shed = shed.from.is_none() || shed.rested_at > Timestamp::EPOCH;
        let passes = [
            due(Pass::Expire, expire),
            due(Pass::Forget, forget),
            due(Pass::Shed, shed).filter(|_| *is_nearly_full),
            due(Pass::Evict, evict).filter(|_| *is_nearly_full && all_are_shed),
        ];
        passes.into_iter().flatten().min_by_key(|(_, at)| *at)
    }

    pub(super) fn next_sweep(&self) -> Option<Timestamp> {
        self.next_pass().map(|(_, at)| at)
    }

    pub(super) fn sweep(&mut self) -> Result<()> {
        let Some((pass, _)) = self.next_pass() else { return Ok(()) };
        let mut sweep = *self.tally.retention.sweep(pass);
        if !sweep.is_walking() {
            sweep.unfinished = 0;
        }
        let from = Serial::new(sweep.from.map_or(0, |from| from.0.number()) - 1);
        let events = self.store.events(Span::all(Order::Oldest).above(from), EVENTS_PER_STEP + 1)?;
        let cutoff = self.age_for(pass).map(|age| self.tally.clock.trusted() - age);
        let is_too_young =
            |hub: &Self, event: &EventRow| cutoff.is_some_and(|cutoff| hub.stored_at(event) > cutoff);
        let (mut next, mut bytes, mut has_removed) = (None, 0, false);
        for (position, event) in events.iter().enumerate() {
            // Making room takes no more than it needs.
            let is_enough = cutoff.is_none() && Some(bytes) > self.storage_limit().map(|limit| limit / 50);
            if position == EVENTS_PER_STEP || is_enough || is_too_young(self, event) {
                next = Some(event);
                break;
            }
            match self.sweep_event(pass, event)? {
                Swept::Removed => {
                    has_removed = true;
                    bytes += if event.kept == Kept::Whole { event.size as u64 } else { 0 };
                }
                Swept::Unfinished => sweep.unfinished = sweep.unfinished.saturating_add(1),
                Swept::InFlight => sweep.again_from = earliest(sweep.again_from, Some(event.id)),
                Swept::NothingLeft => {}
            }
        }
        (sweep.from, sweep.rested_at) = (next.map(|next| next.id), Timestamp::EPOCH);
        sweep.stopped_at = next.map(|next| (next.id, next.received_at));
        let has_caught_up = next.is_none_or(|next| is_too_young(self, next));
        if has_caught_up {
            sweep = Sweep { from: sweep.earliest(), rested_at: self.now, again_from: None, ..sweep };
        }
        *self.tally.retention.sweep(pass) = sweep;
        // A step that only looked can be made again, and is not worth a row.
        if has_removed || has_caught_up {
            self.tally.must_save();
            self.unmeasured_bytes = u64::MAX;
        }
        self.watch_storage()
    }

    fn stored_at(&self, event: &EventRow) -> Timestamp {
        self.tally.clock.stored_at(event.id.0, event.received_at)
    }

    fn sweep_event(&mut self, pass: Pass, event: &EventRow) -> Result<Swept> {
        let keeps_id = self.stored_at(event) + SENDER_ID_RETENTION > self.tally.clock.trusted();
        match (pass, event.kept) {
            (_, Kept::IdOnly) if !keeps_id => return self.store.delete_event(event).map(|()| Swept::Removed),
            (_, Kept::IdOnly) | (Pass::Shed, Kept::WithoutBody) => return Ok(Swept::NothingLeft),
            _ => {}
        }
        let deliveries = self.store.deliveries_of(event.id)?;
        if !deliveries.iter().all(|delivery| delivery.status.is_finished()) {
            return Ok(Swept::Unfinished);
        }
        if deliveries.iter().any(|delivery| self.flights.get(delivery.id).is_some()) {
            return Ok(Swept::InFlight);
        }
        if pass == Pass::Shed {
            return self.erase(event).map(|()| Swept::Removed);
        }
        for delivery in &deliveries {
            self.store.delete_delivery(delivery)?;
            self.tally.uncount_delivery(delivery);
        }
        let stored = &mut self.tally.source(&event.source).stored;
        *stored = stored.saturating_sub(1);
        self.changes.invalidate();
        if keeps_id {
            self.store.strip_event(event, Kept::IdOnly, self.content_digest(event))?
        } else {
            self.store.delete_event(event)?
        }
        Ok(Swept::Removed)
    }

    /// The event's deliveries must all be finished.
    pub(crate) fn erase(&mut self, event: &EventRow) -> Result<()> {
        self.store.strip_deliveries(event.id)?;
        self.changes.push(Change::Event(event.id));
        self.store.strip_event(event, Kept::WithoutBody, self.content_digest(event))
    }
}
