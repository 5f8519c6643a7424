//! What a hub remembers of its faults: to leave failing storage alone for a moment, and to answer `/healthz` truly.

use std::time::Duration;

use switchboard_shared::{
    Timestamp,
    api::{ApiError, ErrorCode},
};

use crate::{base::Error, transport::TryResult};

/// How long a kind of work pauses after storage failed it, so that a full disk does not spin the host's loop.
pub const BACKOFF: Duration = Duration::from_secs(1);
/// How long a fault counts if nothing shows that it is over. A load balancer sends no webhooks to an unhealthy server,
/// and a hub with nothing due starts no tries.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
/// So many tries in a row that the host did not send mean that it cannot send.
const MOST_UNSENT: u32 = 50;

/// The latest fault of one kind of work, until that work succeeds again.
#[derive(Default)]
pub struct LastFault(Option<(Error, Timestamp)>);

impl LastFault {
    pub fn note<T>(&mut self, result: &Result<T, Error>, now: Timestamp) {
        self.0 = result.as_ref().err().map(|fault| (fault.clone(), now));
    }

    /// When to try this work again.
    pub fn backoff_ends(&self, now: Timestamp) -> Timestamp {
        self.0.as_ref().map_or(Timestamp::EPOCH, |(_, at)| at.pause_ends(BACKOFF, now))
    }

    fn recent(&self, now: Timestamp) -> Option<&Error> {
        self.0.as_ref().filter(|(_, at)| now < at.pause_ends(REMEMBERED_FOR, now)).map(|(fault, _)| fault)
    }
}

#[derive(Default)]
pub struct Readiness {
    pub intake: LastFault,
    pub leasing: LastFault,
    pub maintenance: LastFault,
    /// How many tries in a row the host did not send or lost, and when the last was reported.
    unsent: (u32, Timestamp),
}

impl Readiness {
    pub fn note_result(&mut self, result: &TryResult, now: Timestamp) {
        let is_unsent = matches!(result, TryResult::NotStarted | TryResult::Lost);
        self.unsent = (if is_unsent { self.unsent.0.saturating_add(1) } else { 0 }, now);
    }

    /// Fails if the hub cannot store webhooks, or cannot deliver any. Anyone may ask, so the cause is told only in kind.
    pub fn check(&self, now: Timestamp) -> Result<(), ApiError> {
        let cause = |fault: &Error| match fault {
            Error::Damaged(_) => "the database is damaged",
            Error::Storage(_) | Error::Refused(_) => "storage fails",
        };
        let (unsent, unsent_at) = self.unsent;
        let trouble = if let Some(fault) = self.intake.recent(now) {
            format!("Webhooks cannot be stored, because {}", cause(fault))
        } else if let Some(fault) = self.leasing.recent(now) {
            format!("Nothing can be delivered, because {}", cause(fault))
        } else if unsent >= MOST_UNSENT && now < unsent_at.pause_ends(REMEMBERED_FOR * 6, now) {
            "Nothing can be delivered, because the host does not send the tries".to_owned()
        } else {
            return Ok(());
        };
        Err(ErrorCode::Unavailable.because(format!("{trouble}. The server's log says more.")))
    }
}
