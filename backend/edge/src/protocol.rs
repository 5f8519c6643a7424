//! What the Worker, the Hubs and the Couriers say to each other.
//!
//! During a deploy new code can call old code, so a path changes whenever its messages do. The Worker passes
//! on no path from outside but the API's.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use switchboard_engine::{
    Upload, Webhook,
    front::{Directory, Hint},
    transport::TryResult,
};
use switchboard_shared::{
    Headers, IdempotencyKey, Name, Timestamp,
    api::{ApiError, ErrorCode},
};

/// Wakes a Hub, and answers 200 if it is healthy.
pub const READY: &str = "/ready";
/// Answers 200 only if the Hub has never stored anything.
pub const IS_EMPTY: &str = "/is-empty";
/// Takes a message of another Hub, and gives the reply.
pub const PEER: &str = "/peer/1";
/// Takes a pack of [`Envelope`]s, and gives [`Replies`].
pub const WEBHOOKS: &str = "/webhooks/2";
/// Takes a pack of [`Order`]s, and gives a [`Receipt`] for each: all at once with 200, or as they end with 202.
/// A Courier of another version answers 404.
pub const COURIER: &str = "https://courier/tries/1";

/// How many requests of one object may await their headers. A seventh would queue, and its timeout with it.
pub const CONNECTIONS: usize = 6;
/// How many requests one invocation may make on the free plan.
pub const MOST_REQUESTS: usize = 50;
/// How many tries one call may bring a Courier.
pub const MOST_TRIES: usize = 48;

/// Whether a target is one of the paths above, of this version or another.
pub fn is_internal(target: &str) -> bool {
    !target.starts_with("/api/")
}

pub fn other_version() -> ApiError {
    ErrorCode::Unavailable.because("A new version is being deployed. Nothing was stored; try again.")
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub source: Name,
    pub headers: Headers,
    /// The size of a body that was not read.
    pub too_large: Option<u64>,
    /// Tells a second hop of one request from a second request, where the sender gives no id.
    pub nonce: u128,
}

impl Envelope {
    pub fn open(self, body: Bytes, received_at: Timestamp) -> Webhook {
        let Self { source, headers, too_large, nonce } = self;
        let upload = too_large.map_or(Upload::Body(body), Upload::TooLarge);
        Webhook { source, headers, upload, received_at, nonce: Some(IdempotencyKey(nonce)) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Replies {
    pub replies: Vec<Reply>,
    /// Present with any hint. It holds secrets, and goes no further than the Worker.
    pub directory: Option<Directory>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    pub json: String,
    pub hint: Option<Hint>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub url: String,
    pub headers: Headers,
    pub timeout: Duration,
    /// How long the answer to its batch may wait for it. No longer than the timeout.
    pub quick_time: Duration,
    pub start_by_ms: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub position: usize,
    pub took: Duration,
    pub result: TryResult,
}
