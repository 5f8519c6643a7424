//! Checking a webhook against its source.

use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use switchboard_shared::{
    Headers, HubNumber, Name,
    api::{ApiError, ErrorCode},
    config::SourceConfig,
    limits,
    model::RefusalReason,
    signature::{Flaw, Key, Signing},
};

use super::{Upload, Webhook, headers, identity};
use crate::{
    routing::{KeyExpression, Subject},
    setup::Fingerprint,
    store::Content,
};

pub struct Source {
    pub config: SourceConfig,
    pub signing: Signing,
    /// The present secret, then the previous one.
    pub keys: Vec<Key>,
    fingerprints: Vec<Fingerprint>,
    key: Option<KeyExpression>,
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
    TooLarge,
}

/// What a webhook says about its event.
#[derive(Default)]
pub struct Verified {
    /// `None` for a source that has no ids.
    pub sender_id: Option<String>,
    pub event_type: String,
    pub key: Option<String>,
    /// Without secrets.
    pub headers: Headers,
    /// Set if it was the previous secret that matched.
    pub previous_secret: Option<Fingerprint>,
}

pub struct Inspected<'a> {
    /// The event and its body.
    pub result: Result<(Verified, &'a Bytes), Fault>,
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
    pub fn inspect<'a>(&self, webhook: &'a Webhook) -> Option<Inspected<'a>> {
        let source = self.by_name.get(&webhook.source)?;
        let Upload::Body(body) = &webhook.upload else {
            return Some(Inspected { result: Err(Fault::TooLarge), hub: None });
        };
        let claim = source.signing.claim(&webhook.headers);
        let signer = claim.and_then(|claim| claim.verify(&source.keys, body, webhook.received_at));
        // With one hub, nothing of a forged body is ever parsed.
        let read = (signer.is_ok() || self.hubs > 1).then(|| source.read(webhook, body));
        let hub = read
            .iter()
            .flatten()
            .find_map(|event| self.place(&webhook.source, event.key.as_deref(), event.sender_id.as_deref()));
        let result = signer.map_err(Fault::Signature).and_then(|position| {
            let previous_secret = source.fingerprints.get(position).filter(|_| position > 0).cloned();
            Ok((Verified { previous_secret, ..read.unwrap_or(Err(Fault::NoId))? }, body))
        });
        Some(Inspected { result, hub })
    }

    /// Events with one key share a hub, so they stay in order. So do repeats, which have the same key.
    pub fn place(&self, source: &Name, key: Option<&str>, sender_id: Option<&str>) -> Option<HubNumber> {
        if self.hubs <= 1 {
            return Some(HubNumber::LEADER);
        }
        let digest = Sha256::new()
            .chain_update(&**source)
            .chain_update(" ")
            .chain_update(key.or(sender_id)?)
            .finalize();
        let spread = u32::from_be_bytes(*digest.first_chunk()?);
        Some(HubNumber((spread % u32::from(self.hubs)) as u8))
    }

    /// The key that today's config gives a stored event.
    pub fn key_of(&self, subject: &Subject) -> Option<String> {
        self.by_name.get(subject.source)?.key.as_ref()?.of(subject)
    }

    /// The sender's id in a request that may not have verified.
    pub fn claimed_id(&self, source: &Name, Content { headers, body }: &Content) -> Option<String> {
        identity::read(&self.by_name.get(source)?.config, headers, body).ok()?.0
    }

    /// Whether a refused request could pass once the config is mended.
    pub fn is_worth_keeping(&self, webhook: &Webhook, fault: &Fault) -> bool {
        let signing = self.signing(&webhook.source);
        !matches!(fault, Fault::TooLarge | Fault::Signature(Flaw::Stale { .. }))
            && webhook.headers.iter().any(|(name, _)| headers::is_signature(name, signing))
    }
}

impl Source {
    fn new(config: &SourceConfig) -> Self {
        let secrets = config.secret.iter().chain(&config.previous_secret);
        let usable = secrets.filter_map(|secret| {
            Some((Key::new(config.scheme, secret.expose()).ok()?, Fingerprint::of(secret)))
        });
        let (keys, fingerprints) = usable.unzip();
        Self {
            signing: config.signing(),
            keys,
            fingerprints,
            key: config.key.as_deref().and_then(|key| KeyExpression::compile(key).ok()),
            config: config.clone(),
        }
    }

    fn read(&self, webhook: &Webhook, body: &Bytes) -> Result<Verified, Fault> {
        let (sender_id, event_type) = identity::read(&self.config, &webhook.headers, body)?;
        let sender_id = sender_id.or_else(|| webhook.nonce.map(|nonce| nonce.to_string()));
        let headers = headers::storable_headers(&webhook.headers, &self.signing);
        let subject = Subject::new(
            &webhook.source,
            &event_type,
            sender_id.as_deref().unwrap_or_default(),
            &headers,
            body,
        );
        let key = self.key.as_ref().and_then(|key| key.of(&subject));
        Ok(Verified { sender_id, event_type, key, headers, previous_secret: None })
    }
}

impl Fault {
    pub fn reason(&self) -> RefusalReason {
        match self {
            Self::Signature(Flaw::Missing { .. }) => RefusalReason::MissingSignature,
            Self::Signature(Flaw::Malformed { .. } | Flaw::Mismatch) => RefusalReason::WrongSignature,
            Self::Signature(Flaw::Stale { .. }) => RefusalReason::OldSignature,
            Self::NoId | Self::LongId => RefusalReason::NoId,
            Self::TooLarge => RefusalReason::TooLarge,
        }
    }

    /// What the sender is told. Every flaw in a signature gets the same words.
    pub fn answer(&self) -> ApiError {
        match self {
            Self::Signature(_) => ErrorCode::Unauthorized.because("The signature was not accepted."),
            Self::NoId => {
                ErrorCode::BadRequest.because("The event has no id, so a repeat could not be told from it.")
            }
            Self::LongId => ErrorCode::BadRequest
                .because(format!("The event's id is longer than {} bytes.", limits::SENDER_ID_BYTES)),
            Self::TooLarge => ErrorCode::TooLarge
                .because(format!("The body is larger than {} MiB.", limits::BODY_BYTES >> 20)),
        }
    }
}
