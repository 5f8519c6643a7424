//! When each destination's queue next has to be read. A destination with nothing scheduled has no entry, and so costs
//! nothing.

use std::collections::BTreeMap;

use switchboard_shared::{Name, Timestamp};

use crate::base::earliest;

#[derive(Default)]
pub struct Backlogs(BTreeMap<Name, Backlog>);

pub struct Backlog {
    /// No delivery that is not in flight is due before this.
    pub next_due: Timestamp,
    pub room_wait: Option<RoomWait>,
}

/// The destination's first deliveries are due, but have to wait for tries in flight to end: their bodies do not fit in
/// the host's memory yet, or they are to be tried alone.
#[derive(Clone, Copy)]
pub struct RoomWait {
    pub since: Timestamp,
    /// When the next delivery behind them comes due. That one may be small enough to pass them.
    pub next_candidate: Option<Timestamp>,
}

impl Backlogs {
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Backlog)> {
        self.0.iter()
    }

    pub fn next_due(&self, destination: &Name) -> Option<Timestamp> {
        self.0.get(destination).map(|backlog| backlog.next_due)
    }

    /// For a delivery that was just scheduled.
    pub fn note_due(&mut self, destination: &Name, due: Timestamp) {
        let backlog = self.0.entry(destination.clone()).or_insert(Backlog { next_due: due, room_wait: None });
        backlog.next_due = backlog.next_due.min(due);
        if let Some(wait) = &mut backlog.room_wait {
            wait.next_candidate = earliest(wait.next_candidate, Some(due));
        }
    }

    /// For what was just read from the table.
    pub fn set_next_due(&mut self, destination: &Name, next_due: Option<Timestamp>) {
        match next_due {
            Some(next_due) => _ = self.0.insert(destination.clone(), Backlog { next_due, room_wait: None }),
            None => _ = self.0.remove(destination),
        }
    }

    /// A destination that was waiting already keeps its place.
    pub fn wait_for_room(&mut self, destination: &Name, now: Timestamp, next_candidate: Option<Timestamp>) {
        let backlog = self.0.entry(destination.clone()).or_insert(Backlog { next_due: now, room_wait: None });
        let since = backlog.room_wait.map_or(now, |wait| wait.since);
        backlog.room_wait = Some(RoomWait { since, next_candidate });
    }

    /// The destinations with something due. Those that wait for room come first, the longest waiting at the front.
    pub fn due(&self, now: Timestamp) -> Vec<Name> {
        let mut due: Vec<_> = self.0.iter().filter(|(_, backlog)| backlog.next_due <= now).collect();
        due.sort_by_key(|(_, backlog)| {
            (backlog.room_wait.is_none(), backlog.room_wait.map(|wait| wait.since))
        });
        due.into_iter().map(|(name, _)| name.clone()).collect()
    }
}
