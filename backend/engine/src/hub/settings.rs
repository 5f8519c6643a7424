//! Putting new settings into effect.

use std::sync::Arc;

use super::{Hub, health::Health};
use crate::{
    Rules,
    error::Result,
    setup::{Fingerprint, Settings},
    store::Meta,
};

impl Hub {
    /// On hub 0. False if `change` changed nothing.
    pub(crate) fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) -> Result<bool> {
        let old = &self.rules.settings;
        let mut new = old.clone();
        change(&mut new);
        let Settings { config, modes, pauses, resumes, overlaps, .. } = &mut new;
        modes.retain(|name, _| config.destinations.contains_key(name));
        pauses.retain(|name, _| config.destinations.contains_key(name));
        resumes.retain(|name, _| config.destinations.contains_key(name));
        overlaps.retain(|name, _| config.destinations.contains_key(name));
        if new == *old {
            return Ok(false);
        }
        new.revision += 1;
        new.config_version += u64::from(new.config != old.config);
        self.adopt(new).map(|()| true)
    }

    pub(super) fn adopt(&mut self, settings: Settings) -> Result<()> {
        self.store.set_meta(Meta::Settings, &settings)?;
        let rules = Arc::new(Rules::new(settings, self.host));
        let old_rules = std::mem::replace(&mut self.rules, rules.clone());
        let (old, new) = (&old_rules.settings, &rules.settings);
        for (name, source) in &new.config.sources {
            let before = old.config.sources.get(name);
            let tally = self.tally.source(name);
            tally.placed_by.clone_from(&source.key);
            if let Some(replaced) = before
                .and_then(|before| before.secret.as_ref())
                .filter(|it| Some(*it) != source.secret.as_ref())
            {
                let matched_at =
                    tally.matched_at.take().filter(|_| source.previous_secret.as_ref() == Some(replaced));
                if let Some(at) = matched_at {
                    tally.previous_matched = Some((Fingerprint::of(replaced), at));
                }
            }
            if source.expect_every.is_some() && before.is_none_or(|before| before.expect_every.is_none()) {
                tally.heard_at = Some(self.now);
            }
        }
        for (name, before) in &old.config.destinations {
            let after = new.config.destinations.get(name);
            if before.ordered && !after.is_some_and(|after| after.ordered) {
                self.store.unpark_all(name, self.now)?;
            }
            let health = &mut self.tally.destination(name).health;
            if after.is_none() {
                *health = Health::default();
            } else if after != Some(before)
                || old.resumes.get(name) != new.resumes.get(name)
                || old.modes.get(name) != new.modes.get(name)
            {
                // Someone has worked on it, and wants to know whether that helped.
                health.probe_at_once();
            }
            health.is_gone &= !new.pauses.contains_key(name);
        }
        self.tally.forget_unused(&new.config);
        self.tally.retention.reconsider();
        self.tally.must_save();
        self.unmeasured_bytes = u64::MAX;
        // The reason for waiting may have changed for any number of deliveries.
        self.changes.invalidate();
        self.fit_refusals_in_storage()?;
        self.load_lanes()
    }
}
