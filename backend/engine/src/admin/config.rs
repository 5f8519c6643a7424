//! Showing, planning and applying a config.

use std::collections::{BTreeMap, BTreeSet};

use switchboard_shared::{
    Name,
    api::{ApiError, ApplyConfig, ErrorCode},
    archive::Kept,
    config::{Config, DestinationConfig, Problem, SourceConfig},
    model::{Applied, CurrentConfig, DeliveryFilter, DeliveryStatus, Impact, Order, Plan, Stranded, Task},
};

use crate::{
    Hub,
    error::{Result, refuse, suggestion},
    intake::{Identity, Sources, subject_of},
    routing::{Payload, Router},
    setup,
    store::{EventRow, Span},
};

const EVENTS_CHECKED: usize = 500;
const BYTES_CHECKED: usize = 8 << 20;
const KEYS_CHECKED: usize = 20;
const KEY_BYTES_CHECKED: usize = BYTES_CHECKED / KEYS_CHECKED;

/// What stops a plan from being applied.
pub fn check_apply(apply: &ApplyConfig, version: u64, stranded: &[Stranded]) -> Result<(), ApiError> {
    if apply.version.is_some_and(|planned| planned != version) {
        return Err(ErrorCode::StalePlan.because(
            "Someone changed the config after this plan was made. Nothing was changed; plan again.",
        ));
    }
    if stranded.is_empty() || apply.discard_waiting {
        return Ok(());
    }
    let counts: Vec<_> = stranded.iter().map(|it| format!("{} for {}", it.waiting, it.destination)).collect();
    Err(ErrorCode::WouldDiscard.because(format!(
        "Waiting deliveries would have nowhere to go: {}. Nothing was changed; let them finish, or apply with --discard-waiting.",
        counts.join(", ")
    )))
}

impl Hub {
    pub(super) fn current_config(&self) -> CurrentConfig {
        let settings = &self.rules.settings;
        CurrentConfig { version: settings.config_version, config: setup::masked(&settings.config) }
    }

    pub(super) fn source_config(&self, name: &Name) -> Result<&SourceConfig> {
        look_up("source", name, &self.rules.settings.config.sources)
    }

    pub(super) fn destination_config(&self, name: &Name) -> Result<&DestinationConfig> {
        look_up("destination", name, &self.rules.settings.config.destinations)
    }

    pub(super) fn check_receives(&self, name: &Name) -> Result<()> {
        match self.destination_config(name)?.receives() {
            true => Ok(()),
            false => refuse(ErrorCode::Conflict, format!("{name} has no address yet. Give it one first.")),
        }
    }

    /// Fills in the secrets, and refuses a config that cannot be stored. An import opens with any other.
    pub(super) fn resolve(&mut self, config: Config) -> Result<Config> {
        self.resolve_unless(config, |_| true)
    }

    /// Like [`Hub::resolve`], for a config that a person wrote. It also refuses what would never work.
    fn resolve_written(&mut self, config: Config) -> Result<Config> {
        self.resolve_unless(config, |_| false)
    }

    /// For a change to one source or destination, which a mistake that is already stored elsewhere must not stop.
    pub(super) fn resolve_edited(&mut self, config: Config) -> Result<Config> {
        let stored = &self.rules.settings.config;
        let known = BTreeSet::from_iter(setup::mistakes(stored, stored));
        self.resolve_unless(config, |mistake| known.contains(mistake))
    }

    fn resolve_unless(
        &mut self,
        mut config: Config,
        is_tolerated: impl Fn(&Problem) -> bool,
    ) -> Result<Config> {
        let stored = &self.rules.settings.config;
        setup::fill_secrets(&mut config, stored, &mut self.random);
        let mut problems = setup::problems(&config, self.host);
        problems.extend(self.moves_between_hubs(&config));
        // Where a value has both, the mistake names the cause more exactly.
        let mut mistakes = setup::mistakes(&config, stored);
        mistakes.retain(|mistake| !is_tolerated(mistake));
        problems.retain(|problem| mistakes.iter().all(|mistake| mistake.path != problem.path));
        problems.append(&mut mistakes);
        if problems.is_empty() { Ok(config) } else { Err(ApiError::invalid_config(problems).into()) }
    }

    /// With another key, a repeat would go to another hub than its first copy, and be stored again.
    fn moves_between_hubs(&self, config: &Config) -> Vec<Problem> {
        let moves = |(name, source): &(&Name, &SourceConfig)| {
            let held = self.tally.sources.get(*name).filter(|tally| tally.received > 0);
            // A key that does not compile has placed nothing, so it can be removed.
            let is_removal_of_broken = |key: &Option<String>| {
                let before = SourceConfig { key: key.clone(), ..SourceConfig::new(source.scheme) };
                source.key.is_none() && Identity::of(&before).key.is_some_and(|key| key.is_err())
            };
            self.host.hubs > 1
                && held.is_some_and(|tally| {
                    tally.placed_by != source.key && !is_removal_of_broken(&tally.placed_by)
                })
        };
        let problem = |(name, _): (&Name, _)| Problem {
            path: vec!["sources".into(), name.to_string(), "key".into()],
            message: format!(
                "With several hubs, events are placed by their key, so it cannot change once {name} has events. \
                 Keep it as it was, or add a source under a new name."
            ),
        };
        config.sources.iter().filter(moves).map(problem).collect()
    }

    /// The destinations that can be sent to now, and could not under `config`.
    fn cut_off_by(&self, config: &Config) -> impl Iterator<Item = &Name> {
        self.rules
            .destinations
            .keys()
            .filter(|name| !config.destinations.get(*name).is_some_and(DestinationConfig::receives))
    }

    fn stranded_by(&self, config: &Config) -> Vec<Stranded> {
        let stranded = |name: &Name| Stranded {
            destination: name.clone(),
            waiting: self.tally.deliveries(Some(name)).waiting,
        };
        self.cut_off_by(config).map(stranded).filter(|it| it.waiting > 0).collect()
    }

    pub(super) fn plan(&mut self, given: Config) -> Result<Plan> {
        let config = self.resolve_written(given.clone())?;
        let settings = &self.rules.settings;
        let changes = setup::changes(&settings.config, &config);
        let mut recent = if changes.is_empty() {
            Vec::new()
        } else {
            self.store.events(Span::all(Order::Newest), EVENTS_CHECKED)?
        };
        recent.retain(|event| event.kept == Kept::Whole);
        let (events_checked, impact) =
            if changes.is_empty() { Default::default() } else { self.impact_of(&config, &recent)? };
        Ok(Plan {
            version: settings.config_version,
            changes,
            warnings: [setup::warnings(&given, settings), self.absent_keys(&config, &recent)?].concat(),
            events_checked,
            impact,
            stranded: self.stranded_by(&config),
        })
    }

    /// A mistyped `key` would silently keep nothing in order.
    fn absent_keys(&self, config: &Config, recent: &[EventRow]) -> Result<Vec<Problem>> {
        let stored = &self.rules.settings.config.sources;
        let mut warnings = Vec::new();
        for (name, source) in &config.sources {
            let is_changed = stored.get(name).is_some_and(|before| before.key != source.key);
            if !is_changed || source.key.is_none() {
                continue;
            }
            let identity = Identity::of(source);
            let own = recent.iter().filter(|event| event.source == *name && event.size <= KEY_BYTES_CHECKED);
            // One that fails shows in the impact.
            let has_key =
                |event| Ok(identity.key_of(&subject_of(event, self.store.content(event)?)) != Ok(None));
            let found: Vec<bool> = own.take(KEYS_CHECKED).map(has_key).collect::<Result<_>>()?;
            if !found.is_empty() && !found.contains(&true) {
                let message = format!(
                    "None of the latest events of {name} has this key, so none would be kept in order."
                );
                warnings
                    .push(Problem { path: vec!["sources".into(), name.to_string(), "key".into()], message });
            }
        }
        Ok(warnings)
    }

    /// Runs the old and the new routes over recent events.
    fn impact_of(&self, config: &Config, recent: &[EventRow]) -> Result<(u64, Vec<Impact>)> {
        let (router, sources) = (Router::new(config), Sources::new(&config.sources, self.host.hubs));
        let mut impacts = BTreeMap::new();
        let (mut checked, mut bytes) = (0, 0);
        for event in recent {
            if bytes > BYTES_CHECKED {
                break;
            }
            (checked, bytes) = (checked + 1, bytes + event.size);
            let content = self.store.content(event)?;
            // Each gets a subject of its own, and so a whole budget.
            let subject = || subject_of(event, content.clone());
            let is_heard = event.source.is_built_in_source() || config.sources.contains_key(&event.source);
            let before = if self.rules.has_source(&event.source) || event.source.is_built_in_source() {
                self.rules.router.route(&subject(), None)
            } else {
                Vec::new()
            };
            let subject = subject();
            let key_failure = sources.key_of(&subject).err();
            let after = if is_heard { router.route(&subject, key_failure.as_deref()) } else { Vec::new() };
            bytes += subject.bytes_worked();
            let mut note = |name: &Name, change: &dyn Fn(&mut Impact)| {
                let empty =
                    || Impact { destination: name.clone(), gained: 0, lost: 0, errors: 0, first_error: None };
                change(impacts.entry(name.clone()).or_insert_with(empty));
            };
            for routed in &after {
                if let Payload::Broken(cause) = &routed.payload {
                    note(&routed.destination, &|impact| {
                        impact.errors += 1;
                        impact.first_error.get_or_insert_with(|| cause.to_string());
                    });
                } else if before.iter().all(|old| old.destination != routed.destination) {
                    note(&routed.destination, &|impact| impact.gained += 1);
                }
            }
            for old in before.iter().filter(|old| after.iter().all(|new| new.destination != old.destination))
            {
                note(&old.destination, &|impact| impact.lost += 1);
            }
        }
        Ok((checked, impacts.into_values().collect()))
    }

    pub(super) fn apply(&mut self, apply: ApplyConfig) -> Result<Applied> {
        let config = self.resolve_written(apply.config.clone())?;
        let stranded = self.stranded_by(&config);
        check_apply(&apply, self.rules.settings.config_version, &stranded)?;
        let changes = setup::changes(&self.rules.settings.config, &config);
        // With several hubs, the others may hold what this one does not.
        let may_wait =
            |name: &&Name| self.host.hubs > 1 || stranded.iter().any(|it| it.destination == **name);
        let discarded: Vec<_> = self
            .cut_off_by(&config)
            .filter(|name| apply.discard_waiting && may_wait(name))
            .cloned()
            .collect();
        if self.change_settings(|settings| settings.config = config)? {
            let summary: Vec<_> = changes.iter().take(10).map(|change| change.subject.as_str()).collect();
            let more = if changes.len() > summary.len() { ", and more" } else { "" };
            self.log(format!(
                "Applied config version {}: {}{more}.",
                self.rules.settings.config_version,
                summary.join("; ")
            ))?;
        }
        let discard = |name: Name| {
            let (status, destination) = (Some(DeliveryStatus::Waiting), Some(name));
            self.start_job(
                Task::Cancel { filter: DeliveryFilter { status, destination, ..Default::default() } },
                None,
                None,
            )
        };
        let jobs = discarded.into_iter().map(discard).collect::<Result<_>>()?;
        Ok(Applied { version: self.rules.settings.config_version, changes, jobs })
    }
}

fn look_up<'a, T>(what: &str, name: &Name, all: &'a BTreeMap<Name, T>) -> Result<&'a T> {
    all.get(name).map_or_else(
        || {
            refuse(
                ErrorCode::NotFound,
                format!("There is no {what} {name}{}", suggestion(name, all.keys().map(|name| &**name))),
            )
        },
        Ok,
    )
}
