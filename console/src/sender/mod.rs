//! Plays a sending tool: signs events and posts them to a source.

mod samples;
mod setup;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
pub use setup::{list_addresses, real_addresses, tool_name, where_to_paste};
use switchboard_shared::{
    EventId, Headers, Name, Secret, Timestamp,
    api::{ApiError, ErrorCode, GetConfig, RevealSource},
    config::SourceConfig,
    limits::SIGNATURE_TOLERANCE,
    signature::{Key, Scheme, standard_secret},
};

use crate::{
    client::{Client, ClientError},
    text,
};

/// An event before it is signed. Posting one twice is a repeat.
#[derive(Debug, Clone)]
pub struct Sample {
    pub id: String,
    pub event_type: String,
    pub headers: Headers,
    pub body: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signature {
    Right,
    /// Made with a secret that the source does not have.
    Forged,
    /// Right, but made too long ago. Only a scheme that [`signs_time`] can tell.
    Old,
}

/// How a source answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Receipt {
    Accepted { id: EventId, repeat: bool },
    Refused(ApiError),
}

pub fn signs_time(scheme: Scheme) -> bool {
    matches!(scheme, Scheme::Stripe | Scheme::Standard)
}

#[derive(Clone)]
pub struct Sender {
    client: Client,
    source: Name,
    config: SourceConfig,
    key: Key,
}

impl Sender {
    /// Asks the server for the source's scheme and secret, which takes the admin token.
    pub async fn for_source(client: &Client, source: &Name) -> Result<Self, ClientError> {
        let reveal = RevealSource { name: source.clone() };
        let (revealed, mut current) = tokio::try_join!(client.call(&reveal), client.call(&GetConfig {}))?;
        let removed = || ErrorCode::NotFound.because(format!("The source {source} was just removed."));
        let config = current.config.sources.remove(source).ok_or_else(|| ClientError::Refused(removed()))?;
        let key = key(config.scheme, &revealed.secret)?;
        Ok(Self { client: client.clone(), source: source.clone(), config, key })
    }

    pub fn source(&self) -> &Name {
        &self.source
    }

    pub fn config(&self) -> &SourceConfig {
        &self.config
    }

    pub fn scheme(&self) -> Scheme {
        self.config.scheme
    }

    /// A new made-up event, of one of the tool's usual types unless one is given.
    pub fn sample(&self, event_type: Option<&str>) -> Sample {
        self.event(event_type, None, None)
    }

    /// An event with the tool's headers. Whatever is left out is made up.
    pub fn event(&self, event_type: Option<&str>, id: Option<&str>, body: Option<Bytes>) -> Sample {
        samples::make(&self.config, event_type, id, body)
    }

    /// The sample's headers with its signature, as of `time`.
    pub fn signed_headers(&self, sample: &Sample, time: Timestamp) -> Headers {
        self.sign(sample, &self.key, time)
    }

    fn sign(&self, sample: &Sample, key: &Key, time: Timestamp) -> Headers {
        let mut headers = sample.headers.clone();
        self.config.signing().sign(&mut headers, std::slice::from_ref(key), &sample.id, time, &sample.body);
        headers
    }

    pub async fn post(&self, sample: &Sample, signature: Signature) -> Result<Receipt, ClientError> {
        let now = text::now();
        let headers = match signature {
            Signature::Right => self.signed_headers(sample, now),
            Signature::Old => self.signed_headers(sample, now - 2 * SIGNATURE_TOLERANCE),
            Signature::Forged => {
                self.sign(sample, &key(self.scheme(), &standard_secret(rand::random()))?, now)
            }
        };
        match self.client.post_hook(&self.source, &headers, sample.body.clone()).await {
            Err(ClientError::Refused(error)) => Ok(Receipt::Refused(error)),
            other => other,
        }
    }
}

fn key(scheme: Scheme, secret: &Secret) -> Result<Key, ClientError> {
    Key::new(scheme, secret.expose()).map_err(|error| ClientError::Unsendable(error.to_string()))
}
