//! Taking the secrets out of a config, and putting them back.

use std::collections::BTreeMap;

use rand::{RngExt, rngs::StdRng};
use switchboard_shared::{Name, Secret, config::Config, signature::standard_secret};

use crate::transport::address;

/// Where in a config a secret stands.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    ForTemplates(Name),
    Source(Name),
    PreviousOfSource(Name),
    Destination(Name),
    Header(Name, String),
}

/// Every secret that a config has, except addresses: those are secret only in part.
fn secrets_in(config: &mut Config) -> Vec<(Place, &mut Secret)> {
    let mut all: Vec<_> =
        config.secrets.iter_mut().map(|(name, it)| (Place::ForTemplates(name.clone()), it)).collect();
    for (name, source) in &mut config.sources {
        all.extend(source.secret.as_mut().map(|it| (Place::Source(name.clone()), it)));
        all.extend(source.previous_secret.as_mut().map(|it| (Place::PreviousOfSource(name.clone()), it)));
    }
    for (name, destination) in &mut config.destinations {
        all.extend(destination.secret.as_mut().map(|it| (Place::Destination(name.clone()), it)));
        let headers = destination.headers.iter_mut();
        all.extend(headers.map(|(header, it)| (Place::Header(name.clone(), header.clone()), it)));
    }
    all
}

pub fn random_secret(random: &mut StdRng) -> Secret {
    standard_secret(random.random())
}

/// The config with a placeholder for every secret.
pub fn masked(config: &Config) -> Config {
    let mut config = config.clone();
    secrets_in(&mut config).into_iter().for_each(|(_, secret)| *secret = Secret::placeholder());
    for destination in config.destinations.values_mut() {
        destination.url = address::masked(destination).map(Secret::from);
    }
    config
}

/// Keeps the stored value of each secret that is left out or a placeholder, and makes those that are new.
/// A placeholder with nothing behind it stays, for the check to refuse.
pub fn fill_secrets(config: &mut Config, stored: &Config, random: &mut StdRng) {
    let mut copy = stored.clone();
    let known: BTreeMap<_, _> = secrets_in(&mut copy).into_iter().collect();
    let kept = |place| known.get(&place).map(|secret| Secret::clone(secret));
    for (place, secret) in
        secrets_in(config).into_iter().filter(|(_, secret)| **secret == Secret::placeholder())
    {
        *secret = kept(place).unwrap_or_else(Secret::placeholder);
    }
    let mut kept_or_new = |place| kept(place).unwrap_or_else(|| random_secret(random));
    for (name, source) in &mut config.sources {
        let secret = source.secret.get_or_insert_with(|| kept_or_new(Place::Source(name.clone())));
        let previous = source.previous_secret.take().or_else(|| kept(Place::PreviousOfSource(name.clone())));
        source.previous_secret = previous.filter(|previous| previous != secret);
    }
    for (name, destination) in &mut config.destinations {
        if !destination.simulated {
            destination.secret.get_or_insert_with(|| kept_or_new(Place::Destination(name.clone())));
        }
        if let Some(stored) = stored.destinations.get(name)
            && destination.url == address::masked(stored).map(Secret::from)
        {
            destination.url.clone_from(&stored.url);
        }
    }
}
