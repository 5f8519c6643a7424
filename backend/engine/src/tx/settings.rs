//! Putting new settings into effect, and recording how they differ from the old.

use std::{collections::BTreeMap, sync::Arc};

use switchboard_shared::{Name, config::Config, limits};

use super::{Fact, Tx, fact::Replaced};
use crate::{
    base::Result,
    config::{CompiledConfig, Removal, Settings, Switches},
    store::Meta,
};

impl Tx<'_> {
    /// On hub 0: replaces the config if one is given, and edits the switches. False if neither changed.
    ///
    /// `edit` sees the removals that the new config brings.
    pub fn change_settings(
        &mut self,
        config: Option<&Config>,
        edit: impl FnOnce(&mut Switches),
    ) -> Result<bool> {
        let old = self.settings.clone();
        // A new server stores its first config even if that is empty.
        let changed = config.filter(|config| *config != old.config() || old.switches.revision == 0);
        let compiled = changed
            .map_or_else(|| Ok(old.compiled.clone()), |config| CompiledConfig::of(config, self.host))?;
        let (mut switches, revision) = (old.switches.clone(), old.switches.revision + 1);
        if changed.is_some() {
            switches.config_version += 1;
            note_removals(&mut switches.removals, &old.compiled, &compiled, revision);
        }
        edit(&mut switches);
        let exists = |name: &Name| compiled.config.destinations.contains_key(name);
        switches.modes.retain(|name, _| exists(name));
        switches.pauses.retain(|name, _| exists(name));
        switches.resumes.retain(|name, _| exists(name));
        switches.overlaps.retain(|name, _| exists(name));
        if switches == old.switches {
            return Ok(false);
        }
        self.adopt_settings(compiled, Switches { revision, ..switches }).map(|()| true)
    }

    /// Stores settings that hub 0 has decided on.
    pub fn adopt_settings(&mut self, compiled: Arc<CompiledConfig>, switches: Switches) -> Result<()> {
        let new = Arc::new(Settings { compiled, switches, host: self.host });
        let old = std::mem::replace(&mut self.context.settings, new.clone());
        self.store.set_meta(Meta::Switches, &new.switches)?;
        let (before, after) = (&old.switches, &new.switches);
        for (name, removal) in &after.removals {
            if before.removals.get(name).is_none_or(|known| known.revision != removal.revision) {
                self.record(Fact::DestinationRemoved {
                    destination: name.clone(),
                    discard_job: removal.discard_job,
                });
            }
        }
        if before.config_version != after.config_version {
            self.store.set_meta(Meta::Config, &new.compiled.json)?;
            self.record(Fact::ConfigChanged(Replaced(old.compiled.clone())));
            let edited = differing(&old.config().destinations, &new.config().destinations);
            edited.for_each(|name| self.record(Fact::DestinationAdjusted(name)));
        }
        let adjusted =
            differing(&before.resumes, &after.resumes).chain(differing(&before.modes, &after.modes));
        adjusted.for_each(|name| self.record(Fact::DestinationAdjusted(name)));
        differing(&before.pauses, &after.pauses).for_each(|name| self.record(Fact::DestinationPaused(name)));
        differing(&before.overlaps, &after.overlaps).for_each(|name| self.record(Fact::OverlapChanged(name)));
        Ok(())
    }
}

/// The names that are new in `after`, or have another value there.
fn differing<T: PartialEq>(
    before: &BTreeMap<Name, T>,
    after: &BTreeMap<Name, T>,
) -> impl Iterator<Item = Name> {
    after.iter().filter(|(name, value)| before.get(*name) != Some(value)).map(|(name, _)| name.clone())
}

fn note_removals(
    removals: &mut BTreeMap<Name, Removal>,
    old: &CompiledConfig,
    new: &CompiledConfig,
    revision: u64,
) {
    // A hub that has yet to hear of a removal must not discard what was queued after the destination came back.
    for (_, removal) in removals.iter_mut().filter(|(name, _)| new.destinations.contains_key(*name)) {
        removal.discard_job = None;
    }
    let removed = old.destinations.keys().filter(|name| !new.destinations.contains_key(*name));
    removals.extend(removed.map(|name| (name.clone(), Removal { revision, discard_job: None })));
    while removals.len() > limits::DESTINATIONS
        && let Some(oldest) =
            removals.iter().min_by_key(|(_, removal)| removal.revision).map(|(name, _)| name.clone())
    {
        removals.remove(&oldest);
    }
}
