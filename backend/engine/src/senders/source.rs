//! Checking a webhook against its source.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use switchboard_shared::{
    HubNumber, Name, Timestamp,
    api::{ApiError, ErrorCode},
    config::SourceConfig,
    limits,
    model::RefusalReason,
    signature::{Flaw, Key, Signing},
};

use super::{Identity, Upload, Webhook, headers, variant};
use crate::{
    base::{Fingerprint, withheld},
    expr::Subject,
    store::Content,
};

pub struct Source {
    pub config: SourceConfig,
    pub signing: Signing,
    /// The present secret, then the previous one.
    pub signing_keys: Vec<Key>,
    fingerprints: Vec<Fingerprint>,
    identity: Identity,
}

pub struct Sources {
    pub(super) by_name: BTreeMap<Name, Source>,
    hubs: u8,
}

/// Why a webhook is refused.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    Signature(Flaw),
    NoId,
    LongId,
    /// The source's `id` or `type` failed, for this cause.
    IdFailed(String),
    NoType(String),
    TooLarge,
}

/// A verified webhook whose id, type and key have been read. Its subject has no secret headers.
pub struct Identified {
    pub subject: Subject,
    /// False for a source that has no ids.
    pub has_id: bool,
    /// The error is why the source's `key` failed.
    pub ordering_key: Result<Option<String>, String>,
    /// Set if it was the previous secret that matched.
    pub previous_secret: Option<Fingerprint>,
}

pub struct Inspected {
    pub result: Result<Identified, Fault>,
    /// The one hub that may store it. A refused request has one too, so that a re-check admits it there.
    pub hub: Option<HubNumber>,
}

impl Sources {
    pub fn new(configs: &BTreeMap<Name, SourceConfig>, hubs: u8) -> Self {
        Self {
            by_name: configs.iter().map(|(name, config)| (name.clone(), Source::new(config))).collect(),
            hubs,
        }
    }

    pub fn signing(&self, source: &str) -> Option<&Signing> {
        self.by_name.get(source).map(|source| &source.signing)
    }

    /// `None` if there is no such source.
    pub fn inspect(&self, webhook: &Webhook) -> Option<Inspected> {
        let source = self.by_name.get(&webhook.source)?;
        let Upload::Body(body) = &webhook.upload else {
            return Some(Inspected { result: Err(Fault::TooLarge), hub: None });
        };
        let claim = source.signing.claim(&webhook.headers);
        let signer = claim.and_then(|claim| claim.verify(&source.signing_keys, body, webhook.received_at));
        let subject = || {
            Subject::new(webhook.source.clone(), webhook.received_at, webhook.headers.clone(), body.clone())
        };
        let hub_of = |event: &Identified| {
            let key = event.ordering_key.as_ref().ok().and_then(Option::as_deref);
            self.place(&webhook.source, key, event.has_id.then_some(&event.subject.sender_id))
        };
        Some(match signer {
            Ok(position) => {
                let previous_secret = source.fingerprints.get(position).filter(|_| position > 0).cloned();
                let result =
                    source.identify(webhook, subject()).map(|event| Identified { previous_secret, ..event });
                Inspected { hub: result.as_ref().ok().and_then(hub_of), result }
            }
            Err(flaw) => {
                // With one hub, nothing of a forged body is ever read.
                let claimed = (self.hubs > 1).then(|| source.identify(webhook, subject().unverified()).ok());
                Inspected {
                    hub: claimed.flatten().as_ref().and_then(hub_of),
                    result: Err(Fault::Signature(flaw)),
                }
            }
        })
    }

    /// Events with one key share a hub, so they stay in order. So do repeats, which have the same key.
    pub fn place(&self, source: &Name, key: Option<&str>, sender_id: Option<&str>) -> Option<HubNumber> {
        if self.hubs <= 1 {
            return Some(HubNumber::LEADER);
        }
        let digest = Sha256::new()
            .chain_update(&**source)
            .chain_update(" ")
            .chain_update(key.or(sender_id.map(variant::original_id))?)
            .finalize();
        let spread = u32::from_be_bytes(*digest.first_chunk()?);
        Some(HubNumber((spread % u32::from(self.hubs)) as u8))
    }

    /// The key that today's config gives a stored event, or why it fails.
    pub fn key_of(&self, subject: &Subject) -> Result<Option<String>, String> {
        self.by_name.get(&subject.source).map_or(Ok(None), |source| source.identity.key_of(subject))
    }

    /// Whether the user chose what the id is, so that two events might share one.
    pub fn has_own_id(&self, source: &str) -> bool {
        self.by_name.get(source).is_some_and(|source| source.identity.id.is_some())
    }

    /// The sender's id in a request that may not have verified.
    pub fn claimed_id(&self, source: &Name, Content { headers, body }: &Content) -> Option<String> {
        let mut subject = Subject::new(source.clone(), Timestamp::EPOCH, headers.clone(), body.clone());
        self.by_name.get(source)?.identity.read(&mut subject).ok()?
    }

    /// Whether a refused request could pass once the config is mended.
    pub fn is_worth_keeping(&self, webhook: &Webhook, fault: &Fault) -> bool {
        let signing = self.signing(&webhook.source);
        !matches!(fault, Fault::TooLarge | Fault::Signature(Flaw::Stale { .. }))
            && webhook.headers.iter().any(|(name, _)| withheld::is_signature(name, signing))
    }
}

impl Source {
    fn new(config: &SourceConfig) -> Self {
        let secrets = config.secret.iter().chain(&config.previous_secret);
        let usable = secrets.filter_map(|secret| {
            Some((Key::new(config.scheme, secret.expose()).ok()?, Fingerprint::of(secret)))
        });
        let (signing_keys, fingerprints) = usable.unzip();
        Self {
            signing: config.signing(),
            signing_keys,
            fingerprints,
            identity: Identity::of_stored(config),
            config: config.clone(),
        }
    }

    fn identify(&self, webhook: &Webhook, mut subject: Subject) -> Result<Identified, Fault> {
        let sender_id =
            self.identity.read(&mut subject)?.or_else(|| webhook.nonce.map(|nonce| nonce.to_string()));
        let has_id = sender_id.is_some();
        subject.sender_id = sender_id.unwrap_or_default();
        subject.replace_headers(headers::storable_headers(&webhook.headers, &self.signing));
        Ok(Identified {
            ordering_key: self.identity.key_of(&subject),
            subject,
            has_id,
            previous_secret: None,
        })
    }
}

impl Fault {
    pub fn reason(&self) -> RefusalReason {
        match self {
            Self::Signature(Flaw::Missing { .. }) => RefusalReason::MissingSignature,
            Self::Signature(Flaw::Malformed { .. } | Flaw::Mismatch) => RefusalReason::WrongSignature,
            Self::Signature(Flaw::Stale { .. }) => RefusalReason::OldSignature,
            Self::NoId | Self::LongId | Self::IdFailed(_) => RefusalReason::NoId,
            Self::NoType(_) => RefusalReason::NoType,
            Self::TooLarge => RefusalReason::TooLarge,
        }
    }

    /// What the sender is told. Every flaw in a signature gets the same words.
    pub fn answer(&self) -> ApiError {
        match self {
            Self::Signature(_) => ErrorCode::Unauthorized.because("The signature was not accepted."),
            Self::NoType(_) => ErrorCode::BadRequest.because("The event's type could not be read."),
            Self::NoId | Self::IdFailed(_) => {
                ErrorCode::BadRequest.because("The event has no id, so a repeat could not be told from it.")
            }
            Self::LongId => ErrorCode::BadRequest
                .because(format!("The event's id is longer than {} bytes.", limits::SENDER_ID_BYTES)),
            Self::TooLarge => ErrorCode::TooLarge
                .because(format!("The body is larger than {} MiB.", limits::BODY_BYTES >> 20)),
        }
    }
}
