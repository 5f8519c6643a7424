//! What an operator does to one source or destination: its secrets, address, mode and pause.

use std::time::Duration;

use serde_json::json;
use switchboard_shared::{
    DeliveryId, Name, Secret,
    api::{ErrorCode, RotateDestinationSecret, RotateSourceSecret, SetAddress, SetMode},
    archive::Overlap,
    config::{Config, DestinationConfig, Retry, RouteConfig, RouteSource},
    model::{Delivery, Done, Pause, Revealed},
};

use super::unchanged;
use crate::{
    Hub, address,
    error::{Result, refuse},
    setup::{Fingerprint, Settings, random_secret},
};

const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 3600);
const ROTATIONS_REMEMBERED: usize = 200;

fn remember_rotation(settings: &mut Settings, old: &Secret) {
    settings.rotated_out.insert(0, Fingerprint::of(old));
    settings.rotated_out.truncate(ROTATIONS_REMEMBERED);
}

impl Hub {
    /// Edits the config, and checks the result as `apply` would.
    fn edit_config(
        &mut self,
        edit: impl FnOnce(&mut Config),
        also: impl FnOnce(&mut Settings),
    ) -> Result<bool> {
        let mut config = self.rules.settings.config.clone();
        edit(&mut config);
        let config = self.resolve_edited(config)?;
        self.change_settings(|settings| {
            settings.config = config;
            also(settings);
        })
    }

    pub(super) fn reveal_source(&self, name: &Name) -> Result<Revealed> {
        let source = self.source_config(name)?.clone();
        let secret = source.secret.unwrap_or_else(Secret::placeholder);
        Ok(Revealed { secret, previous_secret: source.previous_secret, previous_until: None, url: None })
    }

    pub(super) fn rotate_source(
        &mut self,
        RotateSourceSecret { name, secret }: RotateSourceSecret,
    ) -> Result<Revealed> {
        let old = self.reveal_source(&name)?.secret;
        let new = secret.unwrap_or_else(|| random_secret(&mut self.random));
        // Giving the same secret twice must not push the real previous one out.
        if new != old {
            // Nor must correcting a wrong paste, while the sender still signs with the previous one.
            let previous = self.source_config(&name)?.previous_secret.clone();
            let tally = self.tally.source(&name);
            let in_use = tally.previous_matched.as_ref().filter(|_| tally.matched_at.is_none());
            let kept =
                previous.filter(|it| in_use.is_some_and(|(matched, _)| *matched == Fingerprint::of(it)));
            let edit = |config: &mut Config| {
                if let Some(source) = config.sources.get_mut(&name) {
                    source.previous_secret = kept.or(source.secret.replace(new));
                }
            };
            self.edit_config(edit, |settings| remember_rotation(settings, &old))?;
            self.log(format!("Rotated the secret of source {name}."))?;
        }
        self.reveal_source(&name)
    }

    pub(super) fn retire_source_secret(&mut self, name: &Name) -> Result<Done> {
        let Some(previous) = self.source_config(name)?.previous_secret.clone() else {
            return unchanged(format!("{name} has no previous secret."));
        };
        self.change_settings(|settings| {
            settings.config.sources.entry(name.clone()).and_modify(|source| source.previous_secret = None);
            remember_rotation(settings, &previous);
        })?;
        self.done(format!("Retired the previous secret of source {name}."))
    }

    pub(super) fn overlap(&self, name: &Name) -> Option<&Overlap> {
        self.rules.settings.overlaps.get(name).filter(|overlap| self.now < overlap.until)
    }

    pub(super) fn reveal_destination(&self, name: &Name) -> Result<Revealed> {
        let DestinationConfig { secret: Some(secret), url, .. } = self.destination_config(name)?.clone()
        else {
            return refuse(ErrorCode::Conflict, format!("{name} is simulated, and has no secret."));
        };
        let (previous_secret, previous_until) =
            self.overlap(name).map(|it| (it.secret.clone(), it.until)).unzip();
        Ok(Revealed { secret, previous_secret, previous_until, url })
    }

    pub(super) fn rotate_destination(&mut self, rotate: RotateDestinationSecret) -> Result<Revealed> {
        let name = rotate.name;
        let old = self.reveal_destination(&name)?.secret;
        let new = rotate.secret.unwrap_or_else(|| random_secret(&mut self.random));
        if new != old {
            let until = self.now
                + rotate.overlap.map_or(DEFAULT_OVERLAP, |overlap| overlap.0).min(DEFAULT_OVERLAP * 365);
            self.edit_config(
                |config| config.destinations.entry(name.clone()).or_default().secret = Some(new),
                |settings| {
                    remember_rotation(settings, &old);
                    settings.overlaps.insert(name.clone(), Overlap { secret: old.clone(), until });
                },
            )?;
            self.log(format!("Rotated the secret of destination {name}."))?;
        }
        self.reveal_destination(&name)
    }

    pub(super) fn set_address(&mut self, request: SetAddress) -> Result<Done> {
        let SetAddress { name, url, create, sources, retry } = request;
        match (self.destination_config(&name), create) {
            (Ok(_), true) => {
                return refuse(
                    ErrorCode::Conflict,
                    format!("There is a destination {name} already. Pick another name."),
                );
            }
            (Err(unknown), false) => return Err(unknown),
            _ => {}
        }
        if create == sources.is_empty() {
            let message = match create {
                true => format!("Name the sources whose events {name} gets in `sources`, or `*` for all."),
                false => {
                    format!("`sources` goes with `create`. To change what {name} gets, edit its routes.")
                }
            };
            return refuse(ErrorCode::BadRequest, message);
        }
        let sources = self.distinct_sources(sources)?;
        let schedule = retry.as_ref().map(|retry| format!(", with retry {retry}")).unwrap_or_default();
        let edit = |config: &mut Config| {
            let destination = config.destinations.entry(name.clone()).or_default();
            destination.url = Some(url);
            if create {
                destination.retry = Some(Retry::Patient);
            }
            if let Some(retry) = retry {
                destination.reschedule(retry);
            }
            config.routes.extend(sources.iter().map(|source| RouteConfig {
                source: source.clone(),
                types: None,
                when: None,
                template: None,
                to: vec![name.clone()],
            }));
        };
        let has_changed = self.edit_config(edit, |_| {})?;
        let shown = address::masked(self.destination_config(&name)?)
            .unwrap_or_default()
            .replace(Secret::PLACEHOLDER, "...");
        match has_changed {
            true if create => {
                let describe = |source: &RouteSource| match source {
                    RouteSource::Every => "every source".to_owned(),
                    RouteSource::Named(name) => name.to_string(),
                };
                let sources = sources.iter().map(describe).collect::<Vec<_>>().join(", ");
                self.done(format!(
                    "Added destination {name} at {shown}{schedule}. It gets the events of {sources}."
                ))
            }
            true => self.done(format!("Set the address of {name} to {shown}{schedule}.")),
            false => unchanged(format!("{name} has this address already.")),
        }
    }

    /// Refuses an unknown source, and drops those that are named twice or that `*` covers.
    fn distinct_sources(&self, sources: Vec<RouteSource>) -> Result<Vec<RouteSource>> {
        let has_every = sources.contains(&RouteSource::Every);
        let mut distinct = Vec::new();
        for source in sources {
            if let RouteSource::Named(name) = &source
                && !name.is_built_in_source()
            {
                self.source_config(name)?;
                if has_every {
                    continue;
                }
            }
            if !distinct.contains(&source) {
                distinct.push(source);
            }
        }
        Ok(distinct)
    }

    pub(super) fn set_mode(&mut self, SetMode { name, mode }: &SetMode) -> Result<Done> {
        if !self.destination_config(name)?.simulated {
            return refuse(
                ErrorCode::Conflict,
                format!("{name} is not simulated, so it has no modes. Pause it instead."),
            );
        }
        if self.rules.settings.modes.get(name).copied().unwrap_or_default() == *mode {
            return unchanged(format!("{name} is {mode} already."));
        }
        self.change_settings(|settings| settings.modes.extend([(name.clone(), *mode)]))?;
        self.done(format!("Switched {name} to {mode}."))
    }

    pub(super) fn pause(&mut self, name: &Name) -> Result<Done> {
        self.destination_config(name)?;
        if self.rules.settings.pauses.contains_key(name) {
            return unchanged(format!("{name} is paused already."));
        }
        self.change_settings(|settings| settings.pauses.extend([(name.clone(), Pause::Operator)]))?;
        self.done(format!("Paused {name}."))
    }

    pub(super) fn resume(&mut self, name: &Name) -> Result<Done> {
        self.destination_config(name)?;
        let was_paused = self.rules.settings.pauses.contains_key(name);
        let was_held = self
            .rules
            .destinations
            .get(name)
            .is_some_and(|it| self.is_paused(name, it) || self.probe_at(name, it).is_some());
        // Even if this hub sees no reason: another hub's breaker may be open.
        self.change_settings(|settings| {
            settings.pauses.remove(name);
            settings.resumes.insert(name.clone(), settings.revision);
        })?;
        match (was_paused, was_held) {
            (true, _) => self.done(format!("Resumed {name}.")),
            (false, true) => self.done(format!("Probing {name} now.")),
            (false, false) => unchanged(format!("{name} is not paused.")),
        }
    }

    pub(super) fn test_destination(&mut self, name: &Name) -> Result<Delivery> {
        self.check_receives(name)?;
        let text = format!("A test event for {name}, from Switchboard.");
        let event = self.emit("test", &text, json!({ "destination": name }), Some(name))?;
        self.log(format!("Sent a test event to {name}."))?;
        self.show_delivery(self.find_delivery(DeliveryId { event, number: 1 })?, &self.store.event_of(event)?)
    }
}
