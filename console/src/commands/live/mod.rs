//! `switchboard tail` and `listen`, which follow a server until they are stopped.

pub mod listen;
mod place;
mod signer;
pub mod tail;

use std::time::Duration;

use anyhow::Result;
use switchboard_shared::{
    Name, Timestamp,
    api::{Endpoint, FollowEvents, PollChanges},
    config::fits,
    model::{Changes, EventFilter, Feed},
};
use tokio::time::{Instant, sleep_until};

use super::{
    filters::Kind,
    session::{Patience, Session},
};
use crate::client::ClientError;

/// A busy server answers every poll at once.
const LEAST_BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// Waits for changes, and reads the feed of events, through any outage.
///
/// Polls say when to read. Only the feed promises that no event is missed.
struct Follower<'a> {
    session: &'a Session,
    kind: Kind,
    poll_cursor: String,
    polled_at: Instant,
}

impl<'a> Follower<'a> {
    /// Fails at once if the server cannot be reached, since the address may be wrong.
    async fn start(session: &'a Session, kind: Kind) -> Result<(Self, Changes)> {
        session.check_names(kind.source.as_ref(), None).await?;
        let changes = session.client.call(&PollChanges::default()).await?;
        Ok((Self { session, kind, poll_cursor: changes.cursor.clone(), polled_at: Instant::now() }, changes))
    }

    async fn call<E: Endpoint>(&self, request: &E) -> Result<E::Reply, ClientError> {
        self.session.persist(Patience::Endless, async |client| client.call(request).await).await
    }

    async fn next_changes(&mut self) -> Result<Changes> {
        sleep_until(self.polled_at + LEAST_BETWEEN_POLLS).await;
        self.polled_at = Instant::now();
        let held =
            PollChanges { cursor: Some(self.poll_cursor.clone()), wait_seconds: None, only_changed: true };
        let changes = match self.session.client.call(&held).await {
            // Not held, so that the server's return is told at once.
            Err(error) if error.is_passing() => {
                self.call(&PollChanges { wait_seconds: Some(0), ..held }).await?
            }
            answer => answer?,
        };
        self.poll_cursor.clone_from(&changes.cursor);
        Ok(changes)
    }

    /// The events after `cursor`. Without one, they start at `since`, or else now.
    async fn feed(&self, cursor: Option<String>, since: Option<Timestamp>) -> Result<Feed, ClientError> {
        let Kind { source, event_type } = self.kind.clone();
        self.call(&FollowEvents {
            filter: EventFilter { source, event_type, since, ..Default::default() },
            cursor,
        })
        .await
    }

    /// The feed's filter, for what arrives by polls.
    fn wants(&self, source: &Name, event_type: &str) -> bool {
        self.kind.source.as_ref().is_none_or(|wanted| wanted == source)
            && self.kind.event_type.as_ref().is_none_or(|pattern| fits(pattern, event_type))
    }
}

fn may_have_new_events(changes: &Changes) -> bool {
    changes.gap || !changes.events.is_empty()
}
