//! The tools that post webhooks.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use switchboard_shared::{EventId, api::ApiError, signature::Scheme};

use crate::{
    setup::merged,
    signing::{hmac_sha256, standard_signature, unix_seconds},
};

/// A tool that knows a source's address and secret.
#[derive(Clone)]
pub struct Sender {
    pub(crate) http: reqwest::Client,
    pub url: String,
    pub scheme: Scheme,
    pub secret: String,
}

impl Sender {
    /// An event with its id and type where the scheme puts them, and both in its JSON body.
    pub fn event(&self, id: &str, event_type: &str) -> Webhook {
        Webhook {
            sender: self.clone(),
            id: id.to_owned(),
            event_type: event_type.to_owned(),
            body: json!({ "id": id, "type": event_type }).to_string().into(),
            age_seconds: 0,
            overrides: BTreeMap::new(),
        }
    }

    /// Events with the ids `{prefix}-0`, `{prefix}-1` and so on.
    pub fn events(&self, prefix: &str, event_type: &str, count: usize) -> Vec<Webhook> {
        (0..count).map(|number| self.event(&format!("{prefix}-{number}"), event_type)).collect()
    }
}

/// A request that is signed when it is sent.
#[derive(Clone)]
pub struct Webhook {
    sender: Sender,
    pub id: String,
    pub event_type: String,
    pub body: Bytes,
    age_seconds: i64,
    overrides: BTreeMap<String, Option<HeaderValue>>,
}

impl Webhook {
    /// Adds fields to the JSON body.
    pub fn with(self, fields: Value) -> Self {
        let body = merged(serde_json::from_slice(&self.body).unwrap(), fields);
        self.body(body.to_string())
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.overrides.insert(name.to_lowercase(), Some(HeaderValue::from_bytes(value.as_ref()).unwrap()));
        self
    }

    pub fn without(mut self, header: &str) -> Self {
        self.overrides.insert(header.to_lowercase(), None);
        self
    }

    pub fn signed_with(mut self, secret: &str) -> Self {
        secret.clone_into(&mut self.sender.secret);
        self
    }

    /// Signed with a secret that suits every scheme and belongs to no source.
    pub fn forged(self) -> Self {
        self.signed_with("whsec_bm90IHRoZSBzZWNyZXQgb2YgYW55IHNvdXJjZQ==")
    }

    /// A negative age is a time in the future.
    pub fn aged(self, age_seconds: i64) -> Self {
        Self { age_seconds, ..self }
    }

    /// The HMAC of the body alone, for tests that write the signature header themselves.
    pub fn digest(&self) -> Vec<u8> {
        hmac_sha256(self.sender.secret.as_bytes(), "", &self.body).as_ref().to_vec()
    }

    /// The name and value of the signature header. An `hmac` source gets hex in `x-signature`.
    pub fn signature(&self, time: i64) -> (&'static str, String) {
        let secret = &self.sender.secret;
        match self.sender.scheme {
            Scheme::Shopify => ("x-shopify-hmac-sha256", STANDARD.encode(self.digest())),
            Scheme::Github => ("x-hub-signature-256", format!("sha256={}", hex::encode(self.digest()))),
            Scheme::Hmac => ("x-signature", hex::encode(self.digest())),
            Scheme::Stripe => {
                let digest = hmac_sha256(secret.as_bytes(), &format!("{time}."), &self.body);
                ("stripe-signature", format!("t={time},v1={}", hex::encode(digest)))
            }
            Scheme::Standard => {
                ("webhook-signature", standard_signature(secret, &self.id, &time.to_string(), &self.body))
            }
        }
    }

    pub fn headers(&self) -> HeaderMap {
        let time = unix_seconds() - self.age_seconds;
        let (id, event_type) = (self.id.clone(), self.event_type.clone());
        let mut pairs = match self.sender.scheme {
            Scheme::Shopify => vec![("x-shopify-webhook-id", id), ("x-shopify-topic", event_type)],
            Scheme::Github => vec![("x-github-delivery", id), ("x-github-event", event_type)],
            Scheme::Standard => vec![("webhook-id", id), ("webhook-timestamp", time.to_string())],
            Scheme::Stripe | Scheme::Hmac => Vec::new(),
        };
        pairs.extend([("content-type", "application/json".to_owned()), self.signature(time)]);
        let mut headers: HeaderMap =
            pairs.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        for (name, value) in &self.overrides {
            match value {
                Some(value) => headers.insert(name.parse::<http::HeaderName>().unwrap(), value.clone()),
                None => headers.remove(name),
            };
        }
        headers
    }

    pub async fn try_send(&self) -> reqwest::Result<Answer> {
        Answer::to(self.sender.http.post(&self.sender.url).headers(self.headers()).body(self.body.clone()))
            .await
    }

    pub async fn send(&self) -> Answer {
        self.try_send().await.unwrap_or_else(|error| panic!("no answer to {}: {error:?}", self.id))
    }

    /// Sends it, and expects it to be stored as a new event.
    pub async fn accept(&self) -> EventId {
        let answer = self.send().await;
        assert!(answer.status == 200 && !answer.is_repeat(), "{} was not stored: {answer:?}", self.id);
        answer.event()
    }
}

/// Sends the events, several at a time, and expects each to be stored as a new one.
pub async fn accept_all(webhooks: &[Webhook]) -> Vec<EventId> {
    stream::iter(webhooks).map(Webhook::accept).buffered(16).collect().await
}

/// The server's answer to any request.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    pub async fn to(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, text: response.text().await? })
    }

    #[track_caller]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> T {
        match serde_json::from_str(&self.text) {
            Ok(value) => value,
            Err(error) => panic!("{error} in {self:?}"),
        }
    }

    #[track_caller]
    pub fn event(&self) -> EventId {
        assert_eq!(self.status, 200, "{self:?}");
        self.json::<Value>()["id"].as_str().unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn is_repeat(&self) -> bool {
        assert_eq!(self.status, 200, "{self:?}");
        self.json::<Value>()["repeat"].as_bool().unwrap()
    }

    /// Expects a refusal with this status, in the one shape that errors have.
    #[track_caller]
    pub fn refused(&self, status: u16) -> ApiError {
        assert_eq!(self.status, status, "{self:?}");
        let error: ApiError = self.json();
        assert_eq!(error.code.status().as_u16(), status, "{self:?}");
        error
    }
}
