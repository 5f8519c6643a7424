//! Showing and rotating the secrets of sources and destinations.

use std::time::Duration;

use switchboard_shared::{
    Name, Secret,
    api::{ErrorCode, RotateDestinationSecret, RotateSourceSecret},
    archive::Overlap,
    config::DestinationConfig,
    model::{Done, Revealed},
};

use super::{
    config::{Mistakes, destination_config, resolve_to_store, source_config},
    done, log, unchanged,
};
use crate::{
    base::{Fingerprint, Result, refuse},
    config::{Switches, random_secret},
    parts::Parts,
    tx::{Context, Tx},
};

const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 3600);
const ROTATIONS_REMEMBERED: usize = 200;

fn remember_rotation(switches: &mut Switches, old: &Secret) {
    switches.rotated_out.insert(0, Fingerprint::of(old));
    switches.rotated_out.truncate(ROTATIONS_REMEMBERED);
}

pub fn reveal_source(context: &Context, name: &Name) -> Result<Revealed> {
    let source = source_config(context, name)?.clone();
    let (secret, previous_secret) =
        (source.secret.unwrap_or_else(Secret::placeholder), source.previous_secret);
    Ok(Revealed { secret, previous_secret, previous_until: None, url: None, lagging_hubs: Vec::new() })
}

pub fn rotate_source(
    parts: &Parts,
    tx: &mut Tx,
    RotateSourceSecret { name, secret }: RotateSourceSecret,
) -> Result<Revealed> {
    let Revealed { secret: old, previous_secret, .. } = reveal_source(tx, &name)?;
    let new = secret.unwrap_or_else(|| random_secret(tx.random()));
    // Giving the same secret twice must not push the real previous one out.
    if new != old {
        // Nor must correcting a wrong paste, while the sender still signs with the previous one.
        let never_matched = parts.counters.source(&name).filter(|counters| counters.matched_at.is_none());
        let in_use =
            never_matched.and_then(|counters| counters.previous_matched.as_ref()).map(|(secret, _)| secret);
        let previous = previous_secret
            .filter(|previous| in_use == Some(&Fingerprint::of(previous)))
            .unwrap_or_else(|| old.clone());
        let mut config = tx.config().clone();
        config
            .sources
            .entry(name.clone())
            .and_modify(|source| (source.secret, source.previous_secret) = (Some(new), Some(previous)));
        let config = resolve_to_store(tx, &parts.counters, config, Mistakes::OnlyNew)?;
        tx.change_settings(Some(&config), |switches| remember_rotation(switches, &old))?;
        log(tx, format!("Rotated the secret of source {name}."))?;
    }
    reveal_source(tx, &name)
}

pub fn retire_source(tx: &mut Tx, name: &Name) -> Result<Done> {
    let Some(previous) = source_config(tx, name)?.previous_secret.clone() else {
        return unchanged(format!("{name} has no previous secret."));
    };
    let mut config = tx.config().clone();
    config.sources.entry(name.clone()).and_modify(|source| source.previous_secret = None);
    tx.change_settings(Some(&config), |switches| remember_rotation(switches, &previous))?;
    done(tx, format!("Retired the previous secret of source {name}."))
}

pub fn reveal_destination(context: &Context, name: &Name) -> Result<Revealed> {
    let DestinationConfig { secret: Some(secret), url, .. } = destination_config(context, name)?.clone()
    else {
        return refuse(ErrorCode::Conflict, format!("{name} is simulated, and has no secret."));
    };
    let (previous_secret, previous_until) =
        context.settings.overlap(name, context.now).map(|it| (it.secret.clone(), it.until)).unzip();
    Ok(Revealed { secret, previous_secret, previous_until, url, lagging_hubs: Vec::new() })
}

pub fn rotate_destination(
    parts: &Parts,
    tx: &mut Tx,
    RotateDestinationSecret { name, secret, overlap }: RotateDestinationSecret,
) -> Result<Revealed> {
    let old = reveal_destination(tx, &name)?.secret;
    let new = secret.unwrap_or_else(|| random_secret(tx.random()));
    if new != old {
        let until = tx.now + overlap.map_or(DEFAULT_OVERLAP, |overlap| overlap.0).min(DEFAULT_OVERLAP * 365);
        let mut config = tx.config().clone();
        config.destinations.entry(name.clone()).or_default().secret = Some(new);
        let config = resolve_to_store(tx, &parts.counters, config, Mistakes::OnlyNew)?;
        tx.change_settings(Some(&config), |switches| {
            remember_rotation(switches, &old);
            switches.overlaps.insert(name.clone(), Overlap { secret: old, until });
        })?;
        log(tx, format!("Rotated the secret of destination {name}."))?;
    }
    reveal_destination(tx, &name)
}
