//! Removing what is finished, in small steps. Waiting, failed and held work is never touched.

mod sweep;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    EventId, Serial, Timestamp,
    archive::Kept,
    limits::SENDER_ID_RETENTION,
    model::{DeliveryStatus, Order},
};

use self::sweep::Sweep;
use crate::{
    base::Result,
    queue::Queue,
    senders::variant,
    stats::Counters,
    store::{EventRow, Save, Saved, SavedState, Span},
    tx::{Context, Fact, Tx},
};

const EVENTS_PER_STEP: usize = 100;
/// Percentages of the storage limit at which making room begins and ends.
const NEARLY_FULL: u64 = 90;
const ROOMY: u64 = 80;
/// About what an event takes beside its body.
const ROW_BYTES: u64 = 1024;

/// The four walks through the events, each with its own purpose.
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

/// What a pass did with one event.
enum Swept {
    Removed,
    Unfinished,
    /// It is finished, but a cancelled try is in flight. No fact may tell of that try's end.
    InFlight,
    /// This pass has been here before.
    NothingLeft,
}

pub struct Retention {
    state: Saved<Sweeps>,
    /// Bytes stored since the database's size was last read.
    unmeasured_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Sweeps {
    expire: Sweep,
    forget: Sweep,
    shed: Sweep,
    evict: Sweep,
    is_nearly_full: bool,
}

impl Sweeps {
    fn all(&mut self) -> [&mut Sweep; 4] {
        [&mut self.expire, &mut self.forget, &mut self.shed, &mut self.evict]
    }

    fn of(&mut self, pass: Pass) -> &mut Sweep {
        match pass {
            Pass::Expire => &mut self.expire,
            Pass::Forget => &mut self.forget,
            Pass::Shed => &mut self.shed,
            Pass::Evict => &mut self.evict,
        }
    }
}

impl Pass {
    /// How old an event has to be for this pass to take it. Making room does not go by the clock.
    fn age(self, context: &Context) -> Option<Duration> {
        match self {
            Self::Expire => Some(context.config().retention().0),
            Self::Forget => Some(context.id_retention()),
            Self::Shed | Self::Evict => None,
        }
    }
}

impl Retention {
    pub fn new() -> Self {
        Self { state: Saved::new("retention"), unmeasured_bytes: u64::MAX }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 1] {
        [&mut self.state]
    }

    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        match fact {
            Fact::EventStored { id, size, .. } => {
                self.unmeasured_bytes = self.unmeasured_bytes.saturating_add(*size as u64 + ROW_BYTES);
                self.revisit(context, *id);
            }
            Fact::IdCopyStored(id) => self.revisit(context, *id),
            Fact::DeliveryChanged { id, after, .. } if after.is_some_and(DeliveryStatus::is_finished) => {
                self.revisit(context, id.event);
            }
            Fact::ConfigChanged(_) => {
                self.state.edit().all().into_iter().for_each(Sweep::end_pause);
                self.measure_again();
            }
            _ => {}
        }
    }

    fn revisit(&mut self, context: &Context, id: EventId) {
        self.state
            .edit_to_save(context.save_urgency(id))
            .all()
            .into_iter()
            .for_each(|sweep| sweep.revisit(id));
    }

    /// For a damaged journal, which may have lost where the sweeps were.
    pub fn start_over(&mut self) {
        self.state.edit().all().into_iter().for_each(|sweep| sweep.revisit(EventId(Serial::MIN)));
    }

    /// Has the next [`Retention::watch_storage`] read the database's size.
    pub fn measure_again(&mut self) {
        self.unmeasured_bytes = u64::MAX;
    }

    pub fn is_nearly_full(&self) -> bool {
        self.state.is_nearly_full
    }

    /// Notices when storage becomes nearly full, or roomy again. It reads the size once for each hundredth of the limit.
    pub fn watch_storage(&mut self, tx: &mut Tx, counters: &Counters) -> Result<()> {
        let (limit, was_nearly_full) = (tx.storage_limit().unwrap_or(u64::MAX), self.is_nearly_full());
        if self.unmeasured_bytes < limit / 100 {
            return Ok(());
        }
        let size = tx.store.size()?;
        self.unmeasured_bytes = 0;
        let is_nearly_full = size > limit / 100 * if was_nearly_full { ROOMY } else { NEARLY_FULL };
        if is_nearly_full != was_nearly_full {
            let state = self.state.edit();
            state.is_nearly_full = is_nearly_full;
            state.all().into_iter().filter(|_| is_nearly_full).for_each(Sweep::end_pause);
            let backlog = counters.largest_backlog();
            tx.record(if is_nearly_full {
                Fact::StorageNearlyFull { size, limit, backlog }
            } else {
                Fact::StorageRoomy
            });
        }
        Ok(())
    }

    /// The pass that is due first, and when.
    fn next_pass(&self, context: &Context) -> Option<(Pass, Timestamp)> {
        let Sweeps { expire, forget, shed, evict, is_nearly_full } = &*self.state;
        let due = |pass: Pass, sweep: &Sweep| {
            let (age, (id, received_at)) = (pass.age(context), sweep.earliest()?);
            let stored_at = context.clock().stored_at(id.0, received_at.unwrap_or_default());
            let old_enough =
                age.map(|age| context.clock().time_to_check(stored_at + age)).unwrap_or_default();
            Some((pass, old_enough.max(sweep.pause_ends(age.unwrap_or_default(), context.now))))
        };
        let passes = [
            due(Pass::Expire, expire),
            due(Pass::Forget, forget),
            due(Pass::Shed, shed).filter(|_| *is_nearly_full),
            // Early expiry waits until there is no finished body left to erase.
            due(Pass::Evict, evict).filter(|_| *is_nearly_full && !shed.is_walking()),
        ];
        passes.into_iter().flatten().min_by_key(|(_, at)| *at)
    }

    pub fn next_step_at(&self, context: &Context) -> Option<Timestamp> {
        self.next_pass(context).map(|(_, at)| at)
    }

    pub fn step(&mut self, tx: &mut Tx, queue: &mut Queue) -> Result<()> {
        let Some((pass, _)) = self.next_pass(tx) else { return Ok(()) };
        // A step that only looked can be made again, and is not worth a row.
        let sweep = self.state.edit_to_save(Save::Later).of(pass);
        let from = sweep.begin_step().map_or(Serial::MIN, |from| from.0);
        let events = tx.store.events(Span::all(Order::Oldest).starting_at(from), EVENTS_PER_STEP + 1)?;
        let cutoff = pass.age(tx).map(|age| tx.clock().trusted() - age);
        let is_too_young =
            |context: &Context, event| cutoff.is_some_and(|cutoff| stored_at(context, event) > cutoff);
        let (mut next, mut freed_bytes, mut has_removed) = (None, 0, false);
        for (position, event) in events.iter().enumerate() {
            // Making room takes no more than it needs.
            let is_enough =
                cutoff.is_none() && Some(freed_bytes) > tx.storage_limit().map(|limit| limit / 50);
            if position == EVENTS_PER_STEP || is_enough || is_too_young(tx, event) {
                next = Some(event);
                break;
            }
            match sweep_event(tx, queue, pass, event)? {
                Swept::Removed => {
                    has_removed = true;
                    freed_bytes += if event.kept == Kept::Whole { event.size as u64 } else { 0 };
                }
                Swept::Unfinished => sweep.pass_unfinished(),
                Swept::InFlight => sweep.revisit_in_next_walk(event.id),
                Swept::NothingLeft => {}
            }
        }
        let has_caught_up = next.is_none_or(|next| is_too_young(tx, next));
        sweep.end_step(next.map(|next| (next.id, next.received_at)), has_caught_up.then_some(tx.now));
        if has_removed || has_caught_up {
            tx.record(Fact::ExpiryChecked);
            self.measure_again();
        }
        Ok(())
    }
}

fn stored_at(context: &Context, event: &EventRow) -> Timestamp {
    context.clock().stored_at(event.id.0, event.received_at)
}

fn sweep_event(tx: &mut Tx, queue: &mut Queue, pass: Pass, event: &EventRow) -> Result<Swept> {
    let keeps_id = stored_at(tx, event) + SENDER_ID_RETENTION > tx.clock().trusted() && !event.is_damaged;
    match (pass, event.kept) {
        (_, Kept::IdOnly) if !keeps_id => return tx.store.delete_event(event).map(|()| Swept::Removed),
        (_, Kept::IdOnly) | (Pass::Shed, Kept::WithoutBody) => return Ok(Swept::NothingLeft),
        _ => {}
    }
    let deliveries = tx.store.deliveries_of(event.id)?;
    if !deliveries.iter().all(|delivery| delivery.status().is_finished()) {
        return Ok(Swept::Unfinished);
    }
    if deliveries.iter().any(|delivery| queue.try_in_flight(delivery.id).is_some()) {
        return Ok(Swept::InFlight);
    }
    if pass == Pass::Shed {
        return erase(tx, queue, event).map(|()| Swept::Removed);
    }
    deliveries.iter().try_for_each(|delivery| queue.delete(tx, delivery))?;
    tx.record(Fact::EventExpired { source: event.source.clone() });
    if keeps_id { strip(tx, event, Kept::IdOnly) } else { tx.store.delete_event(event) }
        .map(|()| Swept::Removed)
}

/// Erases an event's body and headers, and what its deliveries hold of them. Those must all be finished.
pub fn erase(tx: &mut Tx, queue: &mut Queue, event: &EventRow) -> Result<()> {
    queue.strip(tx, event)?;
    tx.record(Fact::EventErased(event.id));
    strip(tx, event, Kept::WithoutBody)
}

fn strip(context: &Context, event: &EventRow, kept: Kept) -> Result<()> {
    context.store.strip_event(
        event,
        kept,
        variant::stored_digest(&context.store, context.settings.sources(), event)?,
    )
}
