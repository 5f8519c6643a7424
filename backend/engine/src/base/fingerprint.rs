use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use switchboard_shared::Secret;

/// Recognises a secret without holding it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(secret: &Secret) -> Self {
        Self(Sha256::digest(secret.expose()).first_chunk::<8>().map(hex::encode).unwrap_or_default())
    }
}
