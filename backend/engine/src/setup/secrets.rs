//! Taking the secrets out of a config, and putting them back.

use std::collections::BTreeMap;

use rand::{RngExt, rngs::StdRng};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use switchboard_shared::{Secret, config::Config, signature::standard_secret};

use crate::address;

/// Recognises a secret without holding it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(secret: &Secret) -> Self {
        Self(Sha256::digest(secret.expose()).first_chunk::<8>().map(hex::encode).unwrap_or_default())
    }
}

pub fn random_secret(random: &mut StdRng) -> Secret {
    standard_secret(random.random())
}

/// The config with a placeholder for every secret.
pub fn masked(config: &Config) -> Config {
    let mut config = config.clone();
    let of_sources =
        config.sources.values_mut().flat_map(|source| [&mut source.secret, &mut source.previous_secret]);
    of_sources
        .flatten()
        .chain(config.secrets.values_mut())
        .for_each(|secret| *secret = Secret::placeholder());
    for destination in config.destinations.values_mut() {
        let secrets = destination.secret.iter_mut().chain(destination.headers.values_mut());
        secrets.for_each(|secret| *secret = Secret::placeholder());
        destination.url = address::masked(destination).map(Secret::from);
    }
    config
}

/// Keeps the stored value of each secret that is left out or a placeholder, and makes those that are new.
/// A placeholder with nothing behind it stays, for the check to refuse.
pub fn fill_secrets(config: &mut Config, stored: &Config, random: &mut StdRng) {
    let keep = |given: &mut Option<Secret>, stored: Option<&Secret>| {
        if stored.is_some() && given.as_ref().is_none_or(|given| *given == Secret::placeholder()) {
            *given = stored.cloned();
        }
    };
    keep_placeholders(&mut config.secrets, &stored.secrets);
    for (name, source) in &mut config.sources {
        let stored = stored.sources.get(name);
        keep(&mut source.secret, stored.and_then(|stored| stored.secret.as_ref()));
        keep(&mut source.previous_secret, stored.and_then(|stored| stored.previous_secret.as_ref()));
        let secret = source.secret.get_or_insert_with(|| random_secret(random));
        source.previous_secret.take_if(|previous| previous == secret);
    }
    for (name, destination) in &mut config.destinations {
        let stored = stored.destinations.get(name);
        if !destination.simulated {
            keep(&mut destination.secret, stored.and_then(|stored| stored.secret.as_ref()));
            destination.secret.get_or_insert_with(|| random_secret(random));
        }
        let Some(stored) = stored else { continue };
        if destination.url == address::masked(stored).map(Secret::from) {
            destination.url.clone_from(&stored.url);
        }
        keep_placeholders(&mut destination.headers, &stored.headers);
    }
}

fn keep_placeholders<K: Ord>(given: &mut BTreeMap<K, Secret>, stored: &BTreeMap<K, Secret>) {
    for (name, value) in given {
        if let Some(stored) = stored.get(name).filter(|_| *value == Secret::placeholder()) {
            value.clone_from(stored);
        }
    }
}
