//! Reading a request's signature headers, and checking them.

use base64::{Engine, engine::general_purpose::STANDARD};
use subtle::ConstantTimeEq;

use super::{Encoding, Key, Signing, header::StandardNames};
use crate::{Headers, Timestamp, limits::SIGNATURE_TOLERANCE};

/// Why a signature does not pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Flaw {
    Missing {
        header: String,
    },
    Malformed {
        header: String,
    },
    Mismatch,
    /// The signature is right, but its time is this many seconds behind the clock (ahead, if negative).
    Stale {
        seconds: i64,
    },
}

/// What a request says about itself: these digests cover this preamble and the body.
pub struct Claim {
    preamble: String,
    digests: Vec<[u8; 32]>,
    signed_at_seconds: Option<i64>,
}

impl Claim {
    /// Compares in constant time.
    pub fn matches(&self, key: &Key, body: &[u8]) -> bool {
        let expected = key.digest(&self.preamble, body);
        self.digests.iter().any(|digest| bool::from(digest.ct_eq(&expected)))
    }

    /// The position of the first of `keys` that made the signature.
    pub fn verify(&self, keys: &[Key], body: &[u8], now: Timestamp) -> Result<usize, Flaw> {
        let position = keys.iter().position(|key| self.matches(key, body)).ok_or(Flaw::Mismatch)?;
        let seconds = self.signed_at_seconds.map_or(0, |signed| now.seconds().saturating_sub(signed));
        if seconds.unsigned_abs() > SIGNATURE_TOLERANCE.as_secs() {
            return Err(Flaw::Stale { seconds });
        }
        Ok(position)
    }
}

impl Signing {
    pub fn claim(&self, headers: &Headers) -> Result<Claim, Flaw> {
        self.claim_encoded_as(headers, self.encoding())
    }

    /// Reads the signature as if it had another encoding, to tell that mistake from a wrong secret.
    pub fn claim_encoded_as(&self, headers: &Headers, encoding: Encoding) -> Result<Claim, Flaw> {
        let required =
            |name: &str| headers.get(name).ok_or_else(|| Flaw::Missing { header: name.to_owned() });
        let malformed = |name: &str| Flaw::Malformed { header: name.to_owned() };
        let name = self.signature_header(headers);
        let value = required(name)?;
        let (preamble, signed_at_seconds, separator) = match self {
            Self::Stripe => {
                let mut times = value.split(',').filter_map(|item| item.strip_prefix("t="));
                let (Some(time), None) = (times.next(), times.next()) else { return Err(malformed(name)) };
                (format!("{time}."), Some(whole_seconds(time).ok_or_else(|| malformed(name))?), ',')
            }
            Self::Standard => {
                let names = StandardNames::of(headers);
                let (id, time) = (required(names.id)?, required(names.timestamp)?);
                let seconds = whole_seconds(time).ok_or_else(|| malformed(names.timestamp))?;
                (format!("{id}.{time}."), Some(seconds), ' ')
            }
            // One signature only: a header never holds a newline.
            _ => (String::new(), None, '\n'),
        };
        let digests: Vec<_> = value
            .split(separator)
            .filter_map(|item| decode(item.strip_prefix(self.label())?, encoding))
            .collect();
        if digests.is_empty() {
            return Err(malformed(name));
        }
        Ok(Claim { preamble, digests, signed_at_seconds })
    }
}

fn whole_seconds(text: &str) -> Option<i64> {
    text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse().ok())?
}

fn decode(text: &str, encoding: Encoding) -> Option<[u8; 32]> {
    match encoding {
        Encoding::Hex => hex::FromHex::from_hex(text).ok(),
        Encoding::Base64 => STANDARD.decode(text).ok()?.try_into().ok(),
    }
}
