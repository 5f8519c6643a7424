//! From a webhook to its answer: judging it, and then storing it as an event or listing it as a refusal.

mod events;
mod refusal_budget;
mod refusals;
mod unknown_sources;
mod verdict;

pub use events::{emit, store_if_it_passes};
pub use refusals::Refusals;
use serde::{Deserialize, Serialize};
use switchboard_shared::{HubNumber, Name, api::ErrorCode};
pub use unknown_sources::{UnknownSourceLimiter, unknown_source};
pub use verdict::Arrival;
use verdict::Verdict;

use crate::{
    base::{Response, Result},
    queue::Queue,
    tx::Tx,
};

/// What a hub answers a webhook with.
#[derive(Debug, Clone)]
pub struct Answer {
    /// For the sender.
    pub response: Response,
    /// For whatever stands in front of the hub.
    pub hint: Option<Hint>,
}

impl<T: Into<Response>> From<T> for Answer {
    fn from(response: T) -> Self {
        Self { response: response.into(), hint: None }
    }
}

/// What a hub tells the front beside an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hint {
    /// Nothing was stored. Give the webhook to that hub.
    Elsewhere(HubNumber),
    /// The hub no longer lists requests like this one, and need not see them.
    Flooded(Flood),
}

/// A kind of request that comes faster than a hub lists it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flood {
    /// Requests to sources that do not exist.
    UnknownSources,
    /// Refused requests to one source.
    Refusals {
        /// The source that they are sent to.
        source: Name,
        /// Whether they are of the kind that a re-check could admit.
        kept: bool,
    },
}

/// Stores or refuses one webhook. With `may_send`, its first tries may start in the same transaction.
pub fn admit(
    tx: &mut Tx,
    queue: &mut Queue,
    refusals: &mut Refusals,
    unknown_sources: &mut UnknownSourceLimiter,
    Arrival { webhook, revision, verdict }: &Arrival,
    may_send: bool,
) -> Result<Answer> {
    let judged_again = (*revision != tx.settings.switches.revision).then(|| tx.settings.judge(webhook));
    match judged_again.as_ref().unwrap_or(verdict) {
        Verdict::Accept(accepted) => {
            let events::Stored { id, is_repeat } =
                events::store(tx, queue, &webhook.source, accepted, webhook.received_at, may_send)?;
            Ok(Response::bytes(Response::JSON, format!(r#"{{"id":"{id}","repeat":{is_repeat}}}"#)).into())
        }
        Verdict::Refuse(fault) => refusals.refuse(tx, webhook, fault),
        Verdict::UnknownSource => Ok(unknown_sources.refuse(tx.now)),
        Verdict::Elsewhere(hub) => {
            let unplaced = ErrorCode::Unavailable
                .because("The hubs are taking up a new config. Nothing was stored; try again.");
            Ok(Answer { response: unplaced.into(), hint: Some(Hint::Elsewhere(*hub)) })
        }
    }
}
