//! From a secret's text to an HMAC key.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Scheme;
use crate::Secret;

const STANDARD_PREFIX: &str = "whsec_";

/// Real secrets come without padding and with spare bits set.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Why a secret cannot work. No message repeats any of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("the secret is empty; paste the one that the sending tool shows")]
    Empty,
    #[error("the secret has nothing after whsec_; paste the whole secret")]
    OnlyPrefix,
    #[error("the secret starts with \"v1,\", which belongs to a signature; remove that part")]
    VersionLabel,
    #[error(
        "the secret is not base64 after whsec_; only letters, digits, + / and = may follow, so paste it again"
    )]
    NotBase64,
}

#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    /// Standard Webhooks decodes its secrets. Every other scheme uses the text as it is.
    pub fn new(scheme: Scheme, secret: &str) -> Result<Self, SecretError> {
        if secret.is_empty() {
            return Err(SecretError::Empty);
        }
        if scheme != Scheme::Standard {
            return Self::from_bytes(secret.as_bytes());
        }
        if secret.starts_with("v1,") {
            return Err(SecretError::VersionLabel);
        }
        match secret.strip_prefix(STANDARD_PREFIX).unwrap_or(secret) {
            "" => Err(SecretError::OnlyPrefix),
            encoded => Self::from_bytes(&LENIENT_BASE64.decode(encoded).map_err(|_| SecretError::NotBase64)?),
        }
    }

    fn from_bytes(key: &[u8]) -> Result<Self, SecretError> {
        Hmac::new_from_slice(key).map(Self).map_err(|_| SecretError::Empty)
    }

    /// The HMAC of `preamble` followed by `body`.
    pub fn digest(&self, preamble: &str, body: &[u8]) -> [u8; 32] {
        self.0.clone().chain_update(preamble).chain_update(body).finalize().into_bytes().into()
    }
}

/// A secret in the Standard Webhooks form, which also works as text in every other scheme.
pub fn standard_secret(random: [u8; 32]) -> Secret {
    format!("{STANDARD_PREFIX}{}", STANDARD.encode(random)).into()
}
