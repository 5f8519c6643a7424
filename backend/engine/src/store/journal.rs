//! The hub's small state, such as counters and breakers, stored so that each save writes exactly one row.
//!
//! One row for each destination would multiply Cloudflare's bill, and one row for all would be rewritten whole with
//! each failed try. So the state is a map of entries, spread over a few rows as in a log-structured store. A save
//! overwrites the row that has the least still-current data, with that data and the entries that changed. Where
//! several rows have an entry, the newest row's counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use switchboard_shared::{EventId, Serial};

use super::{Store, column::Json};
use crate::base::Result;

/// Opening a hub reads them all.
const MOST_ROWS: usize = 64;
/// A save starts a new row, if it may, rather than copy more than this.
const MOST_COPIED_BYTES: usize = 1500;

/// Entries by key, as JSON. `None` removes an entry.
pub type Changes = BTreeMap<Rc<str>, Option<Box<RawValue>>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Page<Entries> {
    /// Rises with each save.
    pub sequence: u64,
    pub checkpoint: Serial,
    pub entries: Entries,
}

#[derive(Default)]
pub struct Journal {
    entries: BTreeMap<Rc<str>, Entry>,
    rows: BTreeMap<u32, StoredRow>,
    sequence: u64,
    checkpoint: Serial,
    is_damaged: bool,
}

struct Entry {
    /// `None` for a removed entry that an older row still has.
    json: Option<Box<RawValue>>,
    /// The row with its current value.
    row: u32,
}

#[derive(Default)]
struct StoredRow {
    /// Also those that have a newer value elsewhere.
    keys: BTreeSet<Rc<str>>,
    current_bytes: usize,
}

fn size(key: &str, json: Option<&RawValue>) -> usize {
    key.len() + json.map_or(0, |json| json.get().len())
}

impl Journal {
    pub fn load(store: &Store) -> Result<Self> {
        let mut journal = Self::default();
        let mut pages = store.all("SELECT number, page FROM journal", &[], |row| {
            let number: u32 = row.next()?;
            let page: Option<Json<Page<Changes>>> = row.next_or(None)?;
            Ok((number, page.map(|Json(page)| page)))
        })?;
        pages.sort_by_key(|(_, page)| page.as_ref().map(|page| page.sequence));
        for (number, page) in pages {
            journal.is_damaged |= page.is_none();
            journal.rows.insert(number, StoredRow::default());
            if let Some(Page { sequence, checkpoint, entries }) = page {
                (journal.sequence, journal.checkpoint) = (sequence, checkpoint);
                journal.place(number, entries);
            }
        }
        Ok(journal)
    }

    /// Whether a row could not be read, so that some entries may be missing or old.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// The highest serial at the latest save. What happened to later events is not in the journal: opening the hub
    /// reads it from their own rows, which spares most commits a save.
    pub fn checkpoint(&self) -> Serial {
        self.checkpoint
    }

    pub fn covers(&self, event: EventId) -> bool {
        event.0 <= self.checkpoint
    }

    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.entries.get(key)?.json.as_deref()
    }

    /// The entries whose keys start with `prefix`, with the rest of each key.
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a RawValue)> {
        let from = self.entries.range(Rc::from(prefix)..);
        from.map_while(move |(key, entry)| Some((key.strip_prefix(prefix)?, entry)))
            .filter_map(|(rest, entry)| Some((rest, entry.json.as_deref()?)))
    }

    /// If this fails, or its transaction does, the journal has to be loaded again.
    pub fn save(&mut self, store: &Store, mut entries: Changes, checkpoint: Serial) -> Result<()> {
        entries.keys().for_each(|key| drop(self.take(key)));
        let number = self.row_to_overwrite();
        for key in self.rows.insert(number, StoredRow::default()).unwrap_or_default().keys {
            if self.entries.get(&key).is_some_and(|entry| entry.row == number) {
                let copied = self.take(&key);
                entries.insert(key, copied);
            }
        }
        entries.retain(|key, json| json.is_some() || self.rows.values().any(|row| row.keys.contains(key)));
        (self.sequence, self.checkpoint) = (self.sequence + 1, checkpoint);
        store.write_journal_page(number, &Page { sequence: self.sequence, checkpoint, entries: &entries })?;
        self.place(number, entries);
        debug_assert_eq!(
            self.rows.values().map(|row| row.current_bytes).sum::<usize>(),
            self.entries.iter().map(|(key, entry)| size(key, entry.json.as_deref())).sum::<usize>()
        );
        Ok(())
    }

    fn row_to_overwrite(&self) -> u32 {
        // Of two equal rows, the one with more outdated entries goes, so that loading has less to read.
        let cheapest = self.rows.iter().min_by_key(|(_, row)| (row.current_bytes, Reverse(row.keys.len())));
        match cheapest {
            Some((number, row)) if row.current_bytes <= MOST_COPIED_BYTES || self.rows.len() >= MOST_ROWS => {
                *number
            }
            _ => self.rows.last_key_value().map_or(0, |(last, _)| last.saturating_add(1)),
        }
    }

    fn take(&mut self, key: &str) -> Option<Box<RawValue>> {
        let Entry { json, row } = self.entries.remove(key)?;
        if let Some(row) = self.rows.get_mut(&row) {
            row.current_bytes = row.current_bytes.saturating_sub(size(key, json.as_deref()));
        }
        json
    }

    fn place(&mut self, number: u32, entries: Changes) {
        for (key, json) in entries {
            self.take(&key);
            let row = self.rows.entry(number).or_default();
            row.current_bytes += size(&key, json.as_deref());
            row.keys.insert(key.clone());
            self.entries.insert(key, Entry { json, row: number });
        }
    }
}

impl Store {
    pub(super) fn write_journal_page(&self, number: u32, page: &Page<impl Serialize>) -> Result<()> {
        let statement = "INSERT INTO journal VALUES (?1, ?2) ON CONFLICT DO UPDATE SET page = ?2";
        self.execute(statement, params![number, Json(page)]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn a_save_writes_one_small_row_and_loading_gives_the_latest_values() {
        let (store, mut random) = (Store::in_memory(), StdRng::seed_from_u64(1));
        let (mut journal, mut expected) = (Journal::default(), BTreeMap::new());
        for round in 0..3000 {
            let key: Rc<str> = format!("counter/{}", random.random_range(0..1000)).into();
            let value = random.random_bool(0.9).then(|| format!("{round:0150}"));
            let json = value.as_ref().map(|value| to_raw_value(value).unwrap());
            journal.save(&store, [(key.clone(), json)].into(), Serial::new(round)).unwrap();
            expected.insert(key, value);
            if round % 200 == 199 {
                journal = Journal::load(&store).unwrap();
                assert_eq!(journal.checkpoint(), Serial::new(round));
                for (key, value) in &expected {
                    assert_eq!(journal.get(key).map(|json| json.get().trim_matches('"')), value.as_deref());
                }
            }
        }
        let sizes = store.all("SELECT length(page) FROM journal", &[], |row| row.next::<usize>()).unwrap();
        assert!(sizes.len() <= MOST_ROWS && sizes.iter().all(|size| *size < 4000), "{sizes:?}");
    }
}
