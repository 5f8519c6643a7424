//! What changed lately, for held polls. It lives in memory, so a cursor that it cannot serve gets a gap.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use switchboard_shared::{DeliveryId, EventId, Name, Timestamp};

use crate::tx::Fact;

const KEPT: usize = 1000;
/// How often the sources and destinations whose status changes with time alone count as changed.
const REFRESH: Duration = Duration::from_secs(20);

/// A row of a list that has changed.
#[derive(Clone, Copy)]
pub enum Change {
    Event(EventId),
    Delivery(DeliveryId),
    SentAgain(EventId),
}

pub struct Feed {
    /// Tells this process's cursors from an earlier one's.
    epoch: u32,
    /// Rises with every change.
    version: u64,
    rows: VecDeque<(u64, Change)>,
    /// Rows that changed up to this version may be missing from `rows`.
    rows_forgotten: u64,
    /// The version at which each source's or destination's status last changed.
    statuses: BTreeMap<Name, u64>,
    /// Any status, and the config, may have changed up to this version.
    statuses_forgotten: u64,
    refreshed_at: Timestamp,
}

/// What changed since a cursor.
pub struct Since {
    pub rows: Vec<Change>,
    pub has_all_rows: bool,
    /// The sources and destinations whose status changed. `None` if any may have.
    pub statuses: Option<BTreeSet<Name>>,
}

impl Feed {
    pub fn new(epoch: u32) -> Self {
        Self {
            epoch,
            version: 0,
            rows: VecDeque::new(),
            rows_forgotten: 0,
            statuses: BTreeMap::new(),
            statuses_forgotten: 0,
            refreshed_at: Timestamp::EPOCH,
        }
    }

    /// For a fact of a transaction that has committed.
    pub fn observe(&mut self, fact: &Fact) {
        match fact {
            Fact::EventStored { id, source, .. } => self.add(Some(Change::Event(*id)), Some(source)),
            Fact::EventErased(id) => self.add(Some(Change::Event(*id)), None),
            Fact::EventSentAgain(id) => self.add(Some(Change::SentAgain(*id)), None),
            Fact::DeliveryChanged { id, destination, .. } => {
                self.add(Some(Change::Delivery(*id)), Some(destination))
            }
            Fact::EventRepeated { source: name }
            | Fact::RequestRefused { source: name, reason: Some(_) }
            | Fact::RefusalsChanged { source: name }
            | Fact::SourceFellSilent { source: name, .. }
            | Fact::SourceHeardElsewhere { source: name, .. }
            | Fact::TryLost { destination: name }
            | Fact::LedgerChanged { destination: name, .. }
            | Fact::OverlapChanged(name) => self.add(None, Some(name)),
            // A flood of refusals shows with the next change, and wakes no poll itself.
            Fact::RequestRefused { source, reason: None } => {
                _ = self.statuses.insert(source.clone(), self.version + 1)
            }
            // Rows are gone, or the reason for waiting has changed for any number of them.
            Fact::EventExpired { source: name }
            | Fact::DestinationPaused(name)
            | Fact::DestinationAdjusted(name) => {
                self.add(None, Some(name));
                self.rows_forgotten = self.version;
            }
            Fact::ConfigChanged(_) | Fact::Imported | Fact::ClockSetBack(_) => self.forget_all(),
            Fact::JobChanged | Fact::ActionLogged | Fact::StorageNearlyFull { .. } | Fact::StorageRoomy => {
                self.add(None, None)
            }
            _ => {}
        }
    }

    fn add(&mut self, row: Option<Change>, status: Option<&Name>) {
        self.version += 1;
        if row.is_some() && self.rows.len() == KEPT {
            self.rows_forgotten =
                self.rows_forgotten.max(self.rows.pop_front().map_or(0, |(version, _)| version));
        }
        self.rows.extend(row.map(|row| (self.version, row)));
        self.statuses.extend(status.map(|name| (name.clone(), self.version)));
    }

    fn forget_all(&mut self) {
        self.version += 1;
        (self.rows_forgotten, self.statuses_forgotten) = (self.version, self.version);
        self.statuses.clear();
    }

    /// For a failed transaction, after which tries in flight may be forgotten that no fact tells of.
    pub fn forget_statuses(&mut self) {
        self.statuses_forgotten = self.version + 1;
    }

    /// Counts these statuses as changed, unless that was done a moment ago. Some change with time alone.
    pub fn refresh(&mut self, now: Timestamp, names: impl Iterator<Item = Name>) {
        if self.refreshed_at.pause_ends(REFRESH, now) <= now {
            self.refreshed_at = now;
            names.for_each(|name| self.add(None, Some(&name)));
        }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn cursor(&self) -> String {
        format!("{:x}.{}", self.epoch, self.version)
    }

    pub fn since(&self, cursor: Option<&str>) -> Since {
        // A cursor of an earlier process has seen nothing of this one.
        let seen: Option<u64> =
            cursor.and_then(|cursor| cursor.strip_prefix(&format!("{:x}.", self.epoch))?.parse().ok());
        let knows_from = |forgotten: u64| seen.is_some_and(|seen| (forgotten..=self.version).contains(&seen));
        let is_new = |version: u64| cursor.is_some() && Some(version) > seen;
        let statuses =
            self.statuses.iter().filter(|(_, version)| is_new(**version)).map(|(name, _)| name.clone());
        Since {
            rows: self.rows.iter().filter(|(version, _)| is_new(*version)).map(|(_, row)| *row).collect(),
            has_all_rows: knows_from(self.rows_forgotten),
            statuses: knows_from(self.statuses_forgotten).then(|| statuses.collect()),
        }
    }
}
