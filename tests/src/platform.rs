//! Cloudflare's limits and failures, which workerd lacks and platform.js plays.

use std::time::Duration;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Answer, Server};

pub(crate) const WRAPPER: &str = include_str!("platform.js");
/// In a server's log, this fails whichever test is running.
pub(crate) const BREACH: &str = "platform rule broken";

/// What the platform has seen of the Worker since it started.
#[derive(Debug, Deserialize)]
pub struct Seen {
    /// The most requests of one object that awaited their headers at once.
    pub connections: u64,
    /// The most requests to the internet that one invocation made.
    pub fetches: u64,
    /// The most calls to objects that one invocation made.
    pub object_calls: u64,
    /// The largest row written.
    pub row_bytes: u64,
    /// The most transactions of one invocation, which stand in for its CPU time.
    pub commits: u64,
    /// How often the Worker has called a hub with webhooks.
    pub webhook_calls: u64,
    /// Polls for changes that await a hub's answer now.
    pub open_polls: u64,
    /// How many Courier objects have been called.
    pub couriers: u64,
    /// Each object's name, after its jurisdiction and a slash, and the location hint of its first call.
    pub locations: Vec<(String, Option<String>)>,
    /// For each alarm handler that has ended, the time of the alarm that it left set.
    pub alarms: Vec<Option<f64>>,
}

/// How a call from the Worker to a hub fails.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallFault {
    /// It does not arrive, and may be tried again.
    Retryable,
    /// The hub does its work, and then it fails as [`Self::Retryable`] does.
    AnswerLost,
    /// As [`Self::Retryable`], once the runtime has used up its own retries.
    RetryableAfterTenSeconds,
    /// The object was reset. The error is marked overloaded, and not retryable.
    Reset,
    /// The hub runs an older version, which answers 404 to the Worker's path.
    OlderHub,
    /// The Worker runs an older version, whose path the hub no longer has.
    NewerHub,
    Overloaded,
    Fatal,
}

pub struct Platform<'a>(&'a Server);

impl Server {
    /// Only on workerd.
    pub fn platform(&self) -> Platform<'_> {
        Platform(self)
    }
}

impl Platform<'_> {
    async fn tell(&self, wish: Value) -> Seen {
        Answer::to(self.0.request(Method::POST, "/platform").body(wish.to_string())).await.unwrap().json()
    }

    pub async fn seen(&self) -> Seen {
        self.tell(json!({})).await
    }

    /// The next calls with webhooks fail in these ways.
    pub async fn fail_webhook_calls(&self, faults: &[CallFault]) -> Seen {
        self.tell(json!({ "webhook_calls": faults })).await
    }

    /// Statements that match this regular expression fail from now on, as they do in a full object.
    pub async fn fail_sql(&self, pattern: Option<&str>) -> Seen {
        self.tell(json!({ "failing_sql": pattern })).await
    }

    /// From now on the Worker's clock is this far ahead of the real one.
    pub async fn set_clock_ahead(&self, by: Duration) -> Seen {
        self.tell(json!({ "clock_ahead_ms": by.as_millis() as u64 })).await
    }

    /// From now on each transaction takes at least this much CPU time.
    pub async fn slow_commits(&self, to: Duration) {
        self.tell(json!({ "commit_ms": to.as_millis() as u64 })).await;
    }

    /// From now on a failed `fetch` gives Cloudflare's own 52x or 530 answer, and does not throw.
    pub async fn answer_network_failures(&self) {
        self.tell(json!({ "network_failures_as_answers": true })).await;
    }

    /// Stops the `"worker"`, `"hub"` or `"courier"` in mid-wasm when it next reads the clock, as the CPU limit does.
    pub async fn kill_at_cpu_limit(&self, kind: &str) {
        self.tell(json!({ "cpu_kill": kind })).await;
    }

    pub async fn fire_cron_trigger(&self) {
        self.tell(json!({ "cron": true })).await;
    }

    /// Ends every Hub object in mid-work. The Worker and the Couriers run on.
    pub async fn reset_hubs(&self) {
        self.tell(json!({ "reset": "HUB" })).await;
    }

    /// Ends every Courier object in mid-work. The Worker and the Hubs run on.
    pub async fn reset_couriers(&self) {
        self.tell(json!({ "reset": "COURIER" })).await;
    }
}
