//! Retries keep their time while a working destination has a backlog, though the queue goes by `due` alone.
//!
//! Only this process knows of them. One that it forgets takes its turn in the queue.

use std::collections::BTreeSet;

use switchboard_shared::{DeliveryId, Name, Timestamp};

use super::{Hub, lane::Lane};
use crate::{error::Result, store::DeliveryRow};

const MOST_RETRIES: usize = 256;

/// A lane's earliest retries.
#[derive(Default)]
pub struct Punctual(BTreeSet<(Timestamp, DeliveryId)>);

impl Punctual {
    fn take_due(&mut self, now: Timestamp) -> Option<(Timestamp, DeliveryId)> {
        self.0.first().filter(|(at, _)| *at <= now)?;
        self.0.pop_first()
    }
}

impl Hub {
    pub(super) fn keep_time(&mut self, retry: &DeliveryRow, at: Timestamp) {
        if let Some(Lane { punctual: Punctual(retries), .. }) = self.lanes.get_mut(&retry.destination) {
            retries.insert((at, retry.id));
            if retries.len() > MOST_RETRIES {
                retries.pop_last();
            }
        }
    }

    /// Up to `room` of a lane's due deliveries, in the order to claim them in.
    pub(super) fn first_in_lane(&mut self, name: &Name, room: usize) -> Result<Vec<DeliveryRow>> {
        let mut queue = self.store.due_deliveries(name, self.now, room)?;
        // In an outage, hurrying would only use up a delivery's tries sooner.
        let is_up = self.tally.destinations.get(name).is_some_and(|tally| tally.health.down_since.is_none());
        let may_pass = is_up && queue.len() == room;
        let mut first = Vec::new();
        while first.len() < room
            && let Some((at, id)) = self.lanes.get_mut(name).and_then(|lane| lane.punctual.take_due(self.now))
        {
            if may_pass && let Some(retry) = self.store.delivery(id)?.filter(|retry| retry.due == Some(at)) {
                queue.retain(|queued| queued.id != id);
                first.push(retry);
            }
        }
        first.append(&mut queue);
        first.truncate(room);
        Ok(first)
    }
}
