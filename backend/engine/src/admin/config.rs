//! Showing, checking, planning and applying a config.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use rand::{SeedableRng, rngs::StdRng};
use switchboard_shared::{
    JobId, Name,
    api::{ApiError, ApplyConfig, ErrorCode},
    archive::{Imported, Setup},
    config::{Config, DestinationConfig, Problem, SourceConfig},
    model::{Applied, CurrentConfig, Pause, Plan, Stranded},
};

use super::{impact, jobs, log};
use crate::{
    archive::{self, Importer},
    base::{Fingerprint, Result, refuse, suggestion},
    config,
    parts::Parts,
    senders::Identity,
    stats::Counters,
    tx::{Context, Tx},
};

/// Which of a config's mistakes refuse it. A mistake is something that can be stored but would never work.
#[derive(Clone, Copy)]
pub enum Mistakes {
    /// For a config that a person wrote.
    All,
    /// For a change to one source or destination, which a mistake that is already stored must not stop.
    OnlyNew,
    /// For an import, which has to open whatever a server held.
    None,
}

/// Fills in a config's secrets, and refuses it if it cannot be stored.
pub fn resolve(
    context: &Context,
    counters: &Counters,
    random: &mut StdRng,
    mut config: Config,
    refused: Mistakes,
) -> Result<Config> {
    let stored = context.config();
    config::fill_secrets(&mut config, stored, random);
    // This comes first, because looking for mistakes compiles the expressions.
    if !matches!(refused, Mistakes::None)
        && let Some(problem) = config::too_heavy(&config, stored)
    {
        return Err(ApiError::invalid_config(vec![problem]).into());
    }
    let mut problems = config::problems(&config, context.host);
    problems.extend(moves_between_hubs(context, counters, &config));
    let mut mistakes =
        if matches!(refused, Mistakes::None) { Vec::new() } else { all_mistakes(context, &config) };
    if matches!(refused, Mistakes::OnlyNew) && !mistakes.is_empty() {
        let known = BTreeSet::from_iter(all_mistakes(context, stored));
        mistakes.retain(|mistake| !known.contains(mistake));
    }
    // Where a value has both, the mistake names the cause more exactly.
    problems.retain(|problem| mistakes.iter().all(|mistake| mistake.path != problem.path));
    problems.append(&mut mistakes);
    if problems.is_empty() { Ok(config) } else { Err(ApiError::invalid_config(problems).into()) }
}

fn all_mistakes(context: &Context, config: &Config) -> Vec<Problem> {
    [config::mistakes(config, context.config()), config::unreachable_addresses(config, context.host)].concat()
}

/// Like [`resolve`], with secrets that are meant to be stored.
pub fn resolve_to_store(
    tx: &mut Tx,
    counters: &Counters,
    config: Config,
    refused: Mistakes,
) -> Result<Config> {
    let mut random = StdRng::from_rng(tx.random());
    resolve(tx, counters, &mut random, config, refused)
}

/// With another `key`, a repeat would go to another hub than its first copy, and be stored again.
fn moves_between_hubs(context: &Context, counters: &Counters, config: &Config) -> Vec<Problem> {
    let moves = |(name, source): &(&Name, &SourceConfig)| {
        // A key that does not compile has placed nothing, so it can be removed.
        let is_removal_of_broken = |key: &Option<String>| {
            let before = SourceConfig { key: key.clone(), ..SourceConfig::new(source.scheme) };
            source.key.is_none() && Identity::of(&before).key.is_some_and(|key| key.is_err())
        };
        let with_events =
            counters.source(name).filter(|counters| context.host.hubs > 1 && counters.received > 0);
        with_events.is_some_and(|it| it.placed_by != source.key && !is_removal_of_broken(&it.placed_by))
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

pub fn current(context: &Context) -> CurrentConfig {
    CurrentConfig {
        version: context.settings.switches.config_version,
        config: config::masked(context.config()),
    }
}

/// The destinations that can be sent to now, and could not under `config`.
fn cut_off_by<'a>(context: &'a Context, config: &Config) -> impl Iterator<Item = &'a Name> {
    let names = context.settings.compiled.destinations.keys();
    names.filter(|name| !config.destinations.get(*name).is_some_and(DestinationConfig::receives))
}

fn stranded_by(context: &Context, counters: &Counters, config: &Config) -> Vec<Stranded> {
    let stranded = |name: &Name| Stranded {
        destination: name.clone(),
        waiting: counters.deliveries(Some(name)).waiting,
    };
    cut_off_by(context, config).map(stranded).filter(|it| it.waiting > 0).collect()
}

pub fn plan(parts: &Parts, context: &Context, given: &Config) -> Result<Plan> {
    // Hub 0 finds the mistakes and warnings that are the same on every hub. A plan's new secrets are never stored.
    let is_leader = context.host.is_leader();
    let refused = if is_leader { Mistakes::All } else { Mistakes::None };
    let config = resolve(context, &parts.counters, &mut StdRng::seed_from_u64(0), given.clone(), refused)?;
    let recent = if config == *context.config() { Vec::new() } else { impact::recent_events(context)? };
    let (events_checked, impact) = impact::of(context, &config, &recent)?;
    // After the impact, whose compiled config is freed by now.
    let changes = if is_leader { config::changes(context.config(), &config) } else { Vec::new() };
    let warnings = if is_leader { config::warnings(given, &context.settings) } else { Vec::new() };
    Ok(Plan {
        version: context.settings.switches.config_version,
        changes,
        warnings: [warnings, impact::absent_keys(context, &config, &recent)?].concat(),
        events_checked,
        impact,
        stranded: stranded_by(context, &parts.counters, &config),
    })
}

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

pub fn apply(parts: &mut Parts, tx: &mut Tx, mut apply: ApplyConfig) -> Result<Applied> {
    let config = resolve_to_store(tx, &parts.counters, std::mem::take(&mut apply.config), Mistakes::All)?;
    let stranded = stranded_by(tx, &parts.counters, &config);
    check_apply(&apply, tx.settings.switches.config_version, &stranded)?;
    let changes = config::changes(tx.config(), &config);
    // With several hubs, the others may have waiting deliveries where this one has none.
    let may_wait = |name: &&Name| tx.host.hubs > 1 || stranded.iter().any(|it| it.destination == **name);
    let discarded: Vec<_> =
        cut_off_by(tx, &config).filter(|name| apply.discard_waiting && may_wait(name)).cloned().collect();
    let discard_jobs: BTreeMap<_, _> =
        discarded.into_iter().map(|name| (name, JobId(tx.next_serial()))).collect();
    // The jobs travel with the settings, so that a hub that is away now starts its part when it is back.
    let has_changed = tx.change_settings(Some(&config), |switches| {
        for (name, id) in &discard_jobs {
            switches.removals.entry(name.clone()).and_modify(|removal| removal.discard_job = Some(*id));
        }
    })?;
    let version = tx.settings.switches.config_version;
    if has_changed {
        let summary: Vec<_> = changes.iter().take(10).map(|change| change.subject.as_str()).collect();
        let more = if changes.len() > summary.len() { ", and more" } else { "" };
        log(tx, format!("Applied config version {version}: {}{more}.", summary.join("; ")))?;
    }
    parts.observe(tx)?;
    let jobs = discard_jobs.values().map(|id| jobs::find(tx, *id)).collect::<Result<_>>()?;
    Ok(Applied { version, changes, jobs, lagging_hubs: Vec::new() })
}

/// Every hub is given every frame, hub 0 first, and takes the events that belong to it.
pub fn import(parts: &mut Parts, tx: &mut Tx, frames: Bytes) -> Result<Imported> {
    let Parts { queue, counters, .. } = parts;
    archive::import(Importer { tx, queue }, frames, |tx, setup| import_setup(tx, counters, setup))
}

/// On a new server, the file's config replaces the starter one. Otherwise it is merged into the server's. Importing it
/// again only pauses its destinations, so that the second import of a move undoes nothing done since the first.
fn import_setup(tx: &mut Tx, counters: &Counters, Setup { config, modes, overlaps }: Setup) -> Result<()> {
    let pauses: Vec<_> = config.destinations.keys().map(|name| (name.clone(), Pause::Import)).collect();
    let fingerprint = Some(Fingerprint::of(&serde_json::to_string(&config)?.into()));
    if tx.settings.switches.imported != fingerprint {
        let is_new_server = tx.settings.switches.config_version <= 1 && !counters.has_received_events();
        let merged = if is_new_server { config } else { config::lay_over(config, &tx.settings)? };
        let config = resolve_to_store(tx, counters, merged, Mistakes::None)?;
        tx.change_settings(Some(&config), |switches| {
            switches.imported = fingerprint;
            switches.modes.extend(modes);
            switches.overlaps.extend(overlaps);
        })?;
    }
    tx.change_settings(None, |switches| switches.pauses.extend(pauses))?;
    log(tx, "Began an import, and paused its destinations.".into())
}

pub fn source_config<'a>(context: &'a Context, name: &Name) -> Result<&'a SourceConfig> {
    look_up("source", name, &context.config().sources)
}

pub fn destination_config<'a>(context: &'a Context, name: &Name) -> Result<&'a DestinationConfig> {
    look_up("destination", name, &context.config().destinations)
}

pub fn check_receives(context: &Context, name: &Name) -> Result<()> {
    match destination_config(context, name)?.receives() {
        true => Ok(()),
        false => refuse(ErrorCode::Conflict, format!("{name} has no address yet. Give it one first.")),
    }
}

fn look_up<'a, T>(what: &str, name: &Name, all: &'a BTreeMap<Name, T>) -> Result<&'a T> {
    let unknown = || format!("There is no {what} {name}{}", suggestion(name, all.keys().map(|name| &**name)));
    all.get(name).map_or_else(|| refuse(ErrorCode::NotFound, unknown()), Ok)
}
