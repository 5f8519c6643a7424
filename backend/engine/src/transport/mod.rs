//! A try on its way out, and what a host says became of it.

pub mod address;
pub(crate) mod retry_after;

use std::{borrow::Cow, ops::Index, sync::Arc, time::Duration};

use bytes::Bytes;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use switchboard_shared::{
    DeliveryId, Headers, IdempotencyKey, Name, Secret, Timestamp,
    model::Outcome,
    signature::{Key, Signing},
};
use url::{Position, Url};

use crate::expr::Secrets;

const HIDDEN: &str = "<hidden>";
/// Anything shorter would be found in any answer.
pub(crate) const SHORTEST_SECRET: usize = HIDDEN.len();

/// Names one try. Every id that a host is given must come back in exactly one [`Report`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TryId {
    /// The delivery that is tried.
    pub delivery: DeliveryId,
    /// Which of its tries this is, counting from 1.
    pub number: u32,
}

/// A real destination, ready to be sent to.
pub(crate) struct Address {
    pub url: Url,
    pub has_secret_host: bool,
    pub signing_key: Key,
    pub headers: Headers,
}

impl Address {
    /// Hides this address's secrets in an answer that echoes them, as error pages do.
    pub fn redact(&self, answer: String, secrets: &Secrets) -> String {
        if answer.len() < SHORTEST_SECRET {
            return answer;
        }
        let as_json = |secret: &Secret| serde_json::Value::from(secret.expose()).to_string();
        let as_sent: Vec<_> = secrets.values().map(as_json).collect();
        let in_body = as_sent.iter().filter_map(|quoted| quoted.get(1..quoted.len() - 1));
        let target = self.url.index(Position::BeforePath..Position::AfterQuery);
        let whole = self
            .headers
            .iter()
            .map(|(_, value)| value)
            .chain([target])
            .chain(self.url.host_str().filter(|_| self.has_secret_host));
        let pieces = whole.clone().flat_map(|secret| secret.split([' ', '/', '?', '&', '=']));
        let hide = |answer: String, secret: &str| {
            let answer = answer.replace(secret, HIDDEN);
            // The answer may have been cut off within a secret.
            let lengths = (SHORTEST_SECRET..secret.len().min(answer.len() + 1)).rev();
            let before = lengths.filter_map(|length| answer.strip_suffix(secret.get(..length)?)).next();
            before.map(|before| before.to_owned() + HIDDEN).unwrap_or(answer)
        };
        let all = in_body.chain(secrets.values().map(Secret::expose)).chain(whole).chain(pieces);
        all.filter(|secret| secret.len() >= SHORTEST_SECRET).fold(answer, hide)
    }
}

/// A recorded try for the host to POST. It follows no redirect, and reads at most
/// [`switchboard_shared::limits::ANSWER_BYTES`] of the answer, within the timeout.
pub struct Dispatch {
    /// To be given back in the try's [`Report`].
    pub try_id: TryId,
    /// The destination's name, for a host that sends each destination's tries together.
    pub destination: Name,
    /// The request's body.
    pub body: Bytes,
    /// How long the whole exchange may take.
    pub timeout: Duration,
    /// A try that has not begun by then could outlast its lease, and must come back as [`TryResult::NotStarted`].
    pub start_by: Timestamp,
    /// How long the try will probably take.
    pub latency: LatencyClass,
    pub(crate) address: Arc<Address>,
    /// The key from before a rotation, and until when requests are signed with it too.
    pub(crate) previous_signing_key: Option<(Key, Timestamp)>,
    pub(crate) idempotency_key: IdempotencyKey,
    pub(crate) headers: Headers,
}

/// How long a try will probably take, for a host that sends tries in batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LatencyClass {
    /// So short that several tries may use one connection, one after another.
    Quick {
        /// How many tries may share a connection.
        tries_per_connection: u32,
    },
    /// Nothing special is known.
    #[default]
    Usual,
    /// Its whole timeout, so there is no hurry to start it.
    Hanging,
}

impl Dispatch {
    /// Where to send it. The path is a secret, and must stay out of logs.
    pub fn url(&self) -> &Url {
        &self.address.url
    }

    /// Every header of the request, signed at `now`.
    pub fn headers(&self, now: Timestamp) -> Headers {
        let Address { signing_key, headers: extra, .. } = &*self.address;
        let mut headers = Headers::from_text(String::with_capacity(768));
        headers.extend(extra.iter());
        let ours =
            self.headers.iter().chain([("user-agent", concat!("Switchboard/", env!("CARGO_PKG_VERSION")))]);
        for (name, value) in ours.filter(|(name, _)| extra.get(name).is_none()) {
            // Servers and runtimes disagree on what other bytes in a header mean.
            headers.push(name, &Cow::from(utf8_percent_encode(value, CONTROLS)));
        }
        let id = self.idempotency_key.to_string();
        headers.push("idempotency-key", &id);
        let mut keys = vec![signing_key.clone()];
        keys.extend(
            self.previous_signing_key.iter().filter(|(_, until)| now < *until).map(|(key, _)| key.clone()),
        );
        Signing::Standard.sign(&mut headers, &keys, &id, now, &self.body);
        headers
    }
}

/// What a host says became of a [`Dispatch`].
#[derive(Debug, Clone)]
pub struct Report {
    /// The try that it is about.
    pub try_id: TryId,
    /// From the start of the request to the end of the answer.
    pub took: Duration,
    /// How the try ended.
    pub result: TryResult,
}

/// How a try ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TryResult {
    /// The destination answered, with any status.
    Answered {
        /// The HTTP status.
        status: u16,
        /// The value of the Retry-After header.
        retry_after: Option<String>,
        /// The start of the answer's body.
        body: Vec<u8>,
    },
    /// No answer came.
    Failed {
        /// The kind of failure.
        cause: Outcome,
        /// For the operator. It must not hold the URL.
        detail: String,
    },
    /// The request was certainly not sent.
    NotStarted,
    /// The host does not know. The request may still be in flight, until its lease expires.
    Lost,
}

impl TryResult {
    /// The result of a try that got no answer in time.
    pub fn timeout() -> Self {
        Self::Failed { cause: Outcome::Timeout, detail: "no answer within the timeout".into() }
    }
}
