//! What changed lately, for held polls. It lives in memory: a cursor that it cannot serve gets a gap.

use std::collections::VecDeque;

use switchboard_shared::{DeliveryId, EventId};

const KEPT: usize = 1000;

#[derive(Clone, Copy)]
pub enum Change {
    Event(EventId),
    Delivery(DeliveryId),
    SentAgain(EventId),
}

pub struct ChangeLog {
    /// Tells this process's cursors from an earlier one's.
    epoch: u32,
    version: u64,
    recent: VecDeque<(u64, Change)>,
    /// The version of the latest change that has been dropped.
    forgotten: u64,
}

impl ChangeLog {
    pub fn new(epoch: u32) -> Self {
        Self { epoch, version: 0, recent: VecDeque::new(), forgotten: 0 }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// For a change that shows in the overview alone.
    pub fn touch(&mut self) {
        self.version += 1;
    }

    /// For a change that makes every list suspect.
    pub fn invalidate(&mut self) {
        self.touch();
        self.forgotten = self.version;
    }

    pub fn push(&mut self, change: Change) {
        self.touch();
        if self.recent.len() == KEPT {
            self.forgotten = self.forgotten.max(self.recent.pop_front().map_or(0, |(version, _)| version));
        }
        self.recent.push_back((self.version, change));
    }

    pub fn cursor(&self) -> String {
        format!("{:x}.{}", self.epoch, self.version)
    }

    /// The known changes since `cursor`, and whether they are all.
    pub fn since(&self, cursor: Option<&str>) -> (Vec<Change>, bool) {
        let Some(cursor) = cursor else { return (Vec::new(), false) };
        // A cursor of an earlier process has seen nothing of this one.
        let seen: Option<u64> =
            cursor.strip_prefix(&format!("{:x}.", self.epoch)).and_then(|seen| seen.parse().ok());
        let newer =
            self.recent.iter().filter(|(version, _)| Some(*version) > seen).map(|(_, change)| *change);
        (newer.collect(), seen.is_some_and(|seen| (self.forgotten..=self.version).contains(&seen)))
    }
}
