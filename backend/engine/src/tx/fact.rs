use std::sync::Arc;

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    DeliveryId, EventId, JobId, Name, Period, Timestamp,
    archive::Kept,
    model::{Backlog, DeliveryStatus, Outcome, RefusalReason},
};

use crate::{
    base::{Fingerprint, SetBack},
    config::CompiledConfig,
    store::EventRow,
};

/// Something that happened in a transaction.
#[derive(Debug)]
pub enum Fact {
    EventStored {
        id: EventId,
        source: Name,
        received_at: Timestamp,
        size: usize,
        kept: Kept,
        origin: Origin,
    },
    /// A row was stored only to recognise repeats of an event that is on another hub.
    IdCopyStored(EventId),
    EventRepeated {
        source: Name,
    },
    /// An event came with the id of an earlier one, but other content.
    IdReused {
        source: Name,
        event: EventId,
    },
    /// An event lost its body.
    EventErased(EventId),
    /// An event is gone from every list.
    EventExpired {
        source: Name,
    },
    /// A person resent or replayed an event.
    EventSentAgain(EventId),

    /// A delivery's row was written. `before` is `None` for a new one, and `after` for one that was deleted.
    DeliveryChanged {
        id: DeliveryId,
        destination: Name,
        before: Option<DeliveryStatus>,
        after: Option<DeliveryStatus>,
    },
    /// A delivery failed for good. Not recorded for the server's own events, so that alerts cannot loop.
    DeliveryFailed {
        destination: Name,
        cause: String,
    },
    /// A try began that the hub has to answer itself, because its destination is simulated or forbidden.
    InternalTryStarted(DeliveryId),
    TryEnded {
        event: EventId,
        destination: Name,
        outcome: Outcome,
        started_at: Timestamp,
        took_ms: u32,
    },
    /// A try is no longer waited for, and has no result.
    TryLost {
        destination: Name,
    },
    /// Tries that ended elsewhere or earlier were read from an export or from their rows.
    TriesFound {
        event: EventId,
        destination: Name,
        tries: u64,
        failed: u64,
    },
    /// By how much a simulated destination's ledger gained applied keys and ignored repeats.
    LedgerChanged {
        event: EventId,
        destination: Name,
        applied: i64,
        repeats: i64,
    },

    /// A try failed at a destination that is down. Not recorded for the server's own events.
    DestinationDown {
        destination: Name,
        cause: String,
    },
    /// A destination answered 410, and its policy is to pause on that.
    DestinationGone(Name),

    /// `reason` is set if the request was listed.
    RequestRefused {
        source: Name,
        reason: Option<RefusalReason>,
    },
    /// A source's list of refusals lost or changed an entry.
    RefusalsChanged {
        source: Name,
    },
    SourceFellSilent {
        source: Name,
        expected_every: Period,
    },
    StorageNearlyFull {
        size: u64,
        limit: u64,
        backlog: Option<Backlog>,
    },
    StorageRoomy,

    /// The config was replaced. This is the one from before.
    ConfigChanged(Replaced),
    /// A destination was removed, or lost its address. It may be back already.
    DestinationRemoved {
        destination: Name,
        discard_job: Option<JobId>,
    },
    /// A person changed a destination's settings or mode, or resumed it, and wants to know whether that helped.
    DestinationAdjusted(Name),
    DestinationPaused(Name),
    /// The secret that a destination is signed with beside its present one has changed.
    OverlapChanged(Name),

    /// Another hub passed on an alert for hub 0 to send.
    AlertForwarded(Alert),
    /// Another hub has had an event from a watched source.
    SourceHeardElsewhere {
        source: Name,
        at: Timestamp,
    },

    JobChanged,
    ActionLogged,
    Imported,
    /// Something was checked for its age. See [`crate::base::Clock::time_to_check`].
    ExpiryChecked,
    ClockSetBack(SetBack),
}

/// How an event reached the hub.
#[derive(Debug, Clone)]
pub enum Origin {
    Sender,
    /// Signed with the source's previous secret.
    SenderWithPreviousSecret(Fingerprint),
    Import,
}

/// A config that is no longer in use. It holds secrets, so it prints as nothing.
pub struct Replaced(pub Arc<CompiledConfig>);

impl std::fmt::Debug for Replaced {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Fact {
    pub fn event_stored(event: &EventRow, origin: Origin) -> Self {
        let EventRow { id, received_at, size, kept, .. } = *event;
        Self::EventStored { id, source: event.source.clone(), received_at, size, kept, origin }
    }

    /// Whether the journal has to be saved for this, even if no part's state changed.
    pub(super) fn needs_checkpoint(&self) -> bool {
        // The first three need the clock's reading on disk, so that a restart can tell if it jumped since. What an
        // import stored cannot be told from the rows alone.
        matches!(self, Self::ActionLogged | Self::ExpiryChecked | Self::ClockSetBack(_) | Self::Imported)
    }
}

/// Something that happened `count` times, and that people should hear of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub topic: Topic,
    /// A source or a destination, as the topic says.
    pub subject: Name,
    pub count: u64,
    /// About the latest time.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Failed,
    Down,
    Gone,
    Recovered,
    Refused,
    ReusedId,
    Silent,
    Storage,
}
