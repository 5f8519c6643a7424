//! State that saves itself. Borrowing it for a change is what puts it into the transaction's save of the [`Journal`].

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use switchboard_shared::Name;

use super::journal::{Changes, Journal};
use crate::base::Result;

/// When a change has to reach the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Save {
    /// With this transaction.
    Now,
    /// With the next save that something else causes. For a change that opening the hub would work out again, or
    /// that may be lost.
    Later,
}

/// What the hub needs of every [`Saved`] and [`SavedMap`].
pub trait SavedState {
    /// Replaces it with what is stored. False if some of that could not be read.
    fn load(&mut self, journal: &Journal) -> bool;

    /// Adds what was borrowed to be saved `when`, if it differs from what is stored.
    fn take_changes(&mut self, when: Save, journal: &Journal, changes: &mut Changes) -> Result<()>;
}

pub trait Value: Default + Serialize + DeserializeOwned {}

impl<T: Default + Serialize + DeserializeOwned> Value for T {}

/// A default value is stored as no entry at all.
fn add_change<T: Value>(
    key: &str,
    value: Option<&T>,
    is_forced: bool,
    journal: &Journal,
    changes: &mut Changes,
) -> Result<()> {
    let default = to_raw_value(&T::default())?;
    let json = value.map(to_raw_value).transpose()?.filter(|json| json.get() != default.get());
    if is_forced || json.as_deref().map(RawValue::get) != journal.get(key).map(RawValue::get) {
        changes.insert(key.into(), json);
    }
    Ok(())
}

/// One value for the whole hub.
pub struct Saved<T> {
    key: &'static str,
    value: T,
    to_save_now: bool,
    to_save_later: bool,
}

impl<T: Value> Saved<T> {
    pub fn new(key: &'static str) -> Self {
        Self { key, value: T::default(), to_save_now: false, to_save_later: false }
    }

    pub fn edit(&mut self) -> &mut T {
        self.edit_to_save(Save::Now)
    }

    pub fn edit_to_save(&mut self, when: Save) -> &mut T {
        *self.flag(when) = true;
        &mut self.value
    }

    fn flag(&mut self, when: Save) -> &mut bool {
        match when {
            Save::Now => &mut self.to_save_now,
            Save::Later => &mut self.to_save_later,
        }
    }
}

impl<T> Deref for Saved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Value> SavedState for Saved<T> {
    fn load(&mut self, journal: &Journal) -> bool {
        let stored = journal.get(self.key).map(|json| serde_json::from_str(json.get())).transpose();
        let is_whole = stored.is_ok();
        *self = Self { value: stored.ok().flatten().unwrap_or_default(), ..Self::new(self.key) };
        self.to_save_now = !is_whole;
        is_whole
    }

    fn take_changes(&mut self, when: Save, journal: &Journal, changes: &mut Changes) -> Result<()> {
        if !std::mem::take(self.flag(when)) {
            return Ok(());
        }
        // With a deferred change in it, this is saved even if it equals the stored value. Otherwise opening the hub
        // would apply that change again.
        add_change(self.key, Some(&self.value), self.to_save_later, journal, changes)
    }
}

/// A value for each source or destination that has one. Only those that change are written.
pub struct SavedMap<T> {
    /// An entry's key is this and the name.
    prefix: &'static str,
    values: BTreeMap<Name, T>,
    to_save_now: BTreeSet<Name>,
    to_save_later: BTreeSet<Name>,
}

impl<T: Value> SavedMap<T> {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, values: BTreeMap::new(), to_save_now: BTreeSet::new(), to_save_later: BTreeSet::new() }
    }

    pub fn edit(&mut self, name: &Name) -> &mut T {
        self.edit_to_save(name, Save::Now)
    }

    pub fn edit_to_save(&mut self, name: &Name, when: Save) -> &mut T {
        self.names_to_save(when).insert(name.clone());
        self.values.entry(name.clone()).or_default()
    }

    /// Like [`SavedMap::edit`], but a name that has no value gets none.
    pub fn edit_existing(&mut self, name: &Name) -> Option<&mut T> {
        self.values.contains_key(name).then(|| self.edit(name))
    }

    pub fn edit_all(&mut self) -> impl Iterator<Item = &mut T> {
        self.to_save_now.extend(self.values.keys().cloned());
        self.values.values_mut()
    }

    pub fn remove(&mut self, name: &Name) -> Option<T> {
        self.values.remove(name).inspect(|_| _ = self.to_save_now.insert(name.clone()))
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&Name, &T) -> bool) {
        let removed = self.values.extract_if(.., |name, value| !is_kept(name, value));
        self.to_save_now.extend(removed.map(|(name, _)| name));
    }

    /// Turns the changes that were to be saved later into changes to save now.
    pub fn flush(&mut self) {
        self.to_save_now.extend(self.to_save_later.iter().cloned());
    }

    fn names_to_save(&mut self, when: Save) -> &mut BTreeSet<Name> {
        match when {
            Save::Now => &mut self.to_save_now,
            Save::Later => &mut self.to_save_later,
        }
    }
}

impl<T> Deref for SavedMap<T> {
    type Target = BTreeMap<Name, T>;

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl<T: Value> SavedState for SavedMap<T> {
    fn load(&mut self, journal: &Journal) -> bool {
        *self = Self::new(self.prefix);
        for (name, json) in journal.with_prefix(self.prefix) {
            let Ok(name) = name.parse() else { continue };
            match serde_json::from_str(json.get()) {
                Ok(value) => _ = self.values.insert(name, value),
                Err(_) => _ = self.to_save_now.insert(name),
            }
        }
        self.to_save_now.is_empty()
    }

    fn take_changes(&mut self, when: Save, journal: &Journal, changes: &mut Changes) -> Result<()> {
        for name in std::mem::take(self.names_to_save(when)) {
            // With a deferred change in it, this is saved even if it equals the stored value. Otherwise opening the hub
            // would apply that change again.
            let is_forced = self.to_save_later.remove(&name);
            add_change(
                &format!("{}{name}", self.prefix),
                self.values.get(&name),
                is_forced,
                journal,
                changes,
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(map: &mut SavedMap<u32>, when: Save) -> Vec<String> {
        let mut changes = Changes::new();
        map.take_changes(when, &Journal::default(), &mut changes).unwrap();
        changes
            .iter()
            .map(|(key, json)| format!("{key}={}", json.as_deref().map_or("", RawValue::get)))
            .collect()
    }

    #[test]
    fn only_what_was_borrowed_and_differs_is_saved() {
        let (mut map, name) = (SavedMap::new("n/"), |name: &str| name.parse::<Name>().unwrap());
        *map.edit(&name("changed")) = 1;
        *map.edit(&name("same")) = 0;
        *map.edit_to_save(&name("lazy"), Save::Later) = 2;
        assert_eq!(changes(&mut map, Save::Now), ["n/changed=1"]);
        assert_eq!(changes(&mut map, Save::Now), [""; 0]);
        assert_eq!(changes(&mut map, Save::Later), ["n/lazy=2"]);
    }
}
