//! Batching tries for Couriers. A batch has one try for each connection, or several if the destination is quick.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use switchboard_engine::transport::{Dispatch, LatencyClass};
use switchboard_shared::Timestamp;

use crate::protocol::{CONNECTIONS, MOST_TRIES};

/// A large body goes by itself, so that the small ones do not wait for it to be copied.
const BATCH_BYTES: usize = 1 << 20;
/// Hanging tries that start together also time out together, which would hold up everything else. So their
/// batches are spaced this far apart, unless the first try has less than [`LAST_CHANCE`] left to start.
const HANGING_SPACE: Duration = Duration::from_millis(20);
const LAST_CHANCE: Duration = Duration::from_millis(750);

/// Tries that are recorded but not yet sent. They wait here when the alarm has used up its calls.
#[derive(Default)]
pub struct UnsentTries {
    /// By expected latency, so that a hanging try does not delay the result of a quick one.
    queues: RefCell<BTreeMap<LatencyClass, Vec<Dispatch>>>,
    hanging_sent_at: Cell<Timestamp>,
}

impl UnsentTries {
    pub fn add(&self, dispatches: Vec<Dispatch>) {
        let mut queues = self.queues.borrow_mut();
        for dispatch in dispatches {
            queues.entry(dispatch.latency).or_default().push(dispatch);
        }
    }

    fn ready_at(&self, queue: &[Dispatch], now: Timestamp) -> Option<Timestamp> {
        let first = queue.first()?;
        let spaced =
            self.hanging_sent_at.get().pause_ends(HANGING_SPACE, now).min(first.start_by - LAST_CHANCE);
        Some(if first.latency == LatencyClass::Hanging { spaced } else { now })
    }

    /// When the next of the queued tries is to be sent.
    pub fn next_send(&self, now: Timestamp) -> Option<Timestamp> {
        self.queues.borrow().values().filter_map(|queue| self.ready_at(queue, now)).min()
    }

    pub fn next_batch(&self, now: Timestamp) -> Option<Vec<Dispatch>> {
        let (mut queues, mut bytes) = (self.queues.borrow_mut(), 0);
        let (latency, queue) =
            queues.iter_mut().find(|(_, queue)| self.ready_at(queue, now).is_some_and(|at| at <= now))?;
        if *latency == LatencyClass::Hanging {
            self.hanging_sent_at.set(now);
        }
        let (most, only_to) = match latency {
            // Tries take turns only with their own destination's, so that none waits for another's.
            LatencyClass::Quick { tries_per_connection } if queue.len() > CONNECTIONS => (
                MOST_TRIES.min(*tries_per_connection as usize * CONNECTIONS),
                Some(queue.first()?.destination.clone()),
            ),
            _ => (CONNECTIONS, None),
        };
        let fits = |dispatch: &mut Dispatch| {
            let fits = only_to.as_ref().is_none_or(|name| *name == dispatch.destination)
                && (bytes == 0 || bytes + dispatch.body.len() <= BATCH_BYTES);
            bytes += if fits { dispatch.body.len() } else { 0 };
            fits
        };
        Some(queue.extract_if(.., fits).take(most).collect())
    }
}
