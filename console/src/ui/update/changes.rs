//! The held poll, which keeps everything on screen current.

use std::time::Duration;

use switchboard_shared::{
    api::PollChanges,
    model::{Changes, Delivery, Event, Overview, Target},
};

use super::Step;
use crate::{
    client::ClientError,
    ui::{
        effect::{Effect, Request},
        message::Message,
        state::{Link, Tone},
    },
};

/// The rest between polls. A busy server answers each at once, and the eye needs no more.
const REST: Duration = Duration::from_millis(150);
/// The rest when so much changes that the lists are loaded again each time.
const REST_AFTER_GAP: Duration = Duration::from_millis(750);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

impl Step<'_> {
    /// Asks without being held, and forgets any poll that is under way.
    pub(super) fn poll_at_once(&mut self) {
        self.poll(Duration::ZERO, Some(0));
    }

    fn poll(&mut self, delay: Duration, wait_seconds: Option<u32>) {
        self.state.poll.ticket += 1;
        let number = self.state.poll.ticket;
        let request =
            PollChanges { cursor: self.state.poll.cursor.clone(), wait_seconds, only_changed: true };
        let request = Request::json(&request, move |answer| Message::Changes(number, answer.map(Box::new)));
        self.effects.push(Request { delay, ..request }.into());
    }

    pub(super) fn lose_link(&mut self, error: ClientError) {
        let may_pass = error.is_passing();
        // A wrong token or address is better read at the shell, where it can be put right.
        if self.state.overview.is_none() && !may_pass {
            return self.effects.push(Effect::Fail(error));
        }
        if !may_pass {
            self.state.poll.cursor = None;
        }
        let timed_out = matches!(error, ClientError::Unreachable { timed_out: true, .. });
        let (since, failures) = match self.state.link {
            Link::Lost { since, failures, .. } => (since, failures + 1),
            Link::Connecting | Link::Live => (self.state.clock.current_until(timed_out), 0),
        };
        let delay = FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_RETRY);
        let retry_at = self.state.now() + delay;
        self.state.link = Link::Lost { since, reason: error.to_string(), failures, retry_at };
        self.poll(delay, Some(0));
    }

    pub(super) fn take_changes(&mut self, changes: Changes) {
        let Changes { cursor, gap, overview, partial, events, deliveries, .. } = changes;
        let before = self.state.overview.take();
        let overview = match &before {
            Some(before) if partial => before.updated_by(overview),
            _ => overview,
        };
        self.state.clock.set(overview.now);
        let was_lost = matches!(std::mem::replace(&mut self.state.link, Link::Live), Link::Lost { .. });
        if was_lost && before.is_some() {
            self.say(Tone::Good, "Connected again, and caught up.");
        }
        let moved = self.state.poll.cursor.replace(cursor.clone()) != Some(cursor);
        // A list that was loaded without a hub lacks that hub's rows.
        let gap = gap
            || before
                .as_ref()
                .is_none_or(|old| old.server.unreachable_hubs != overview.server.unreachable_hubs);
        self.expire(before.as_ref().filter(|_| !gap), &overview, moved);
        self.patch_details(gap, &events, &deliveries);
        self.patch_lists(&events, &deliveries);
        if let Some(tour) = &mut self.state.tour {
            tour.notice_modes(&overview);
        }
        self.state.overview = Some(overview);
        self.watch_jobs();
        self.poll(if gap && before.is_some() && !was_lost { REST_AFTER_GAP } else { REST }, None);
    }

    /// Has the lists loaded again that changes cannot patch. Without a `before` to compare with, that is all.
    fn expire(&mut self, before: Option<&Overview>, after: &Overview, moved: bool) {
        let state = &mut *self.state;
        let refusals = |overview: &Overview| -> Vec<(u64, u64)> {
            overview.sources.iter().map(|source| (source.refused, source.recheckable)).collect()
        };
        let ledger = |overview: &Overview| -> Option<(Target, u64)> {
            let shown =
                overview.destinations.iter().find(|each| Some(&each.name) == state.ledger.scope.as_ref());
            shown.map(|destination| (destination.target.clone(), destination.tries))
        };
        let ledger_changed = before.is_none_or(|before| ledger(before) != ledger(after));
        state.ledger.list.recover(ledger_changed);
        state.refusals.recover(before.is_none_or(|before| refusals(before) != refusals(after)));
        state.actions.recover(before.is_none() || moved);
        state.deliveries.list.recover(before.is_none());
        state.latest_deliveries.list.recover(before.is_none());
        state.events.list.recover(before.is_none());
        state.latest_events.list.recover(before.is_none());
    }

    fn patch_details(&mut self, gap: bool, events: &[Event], deliveries: &[Delivery]) {
        let state = &mut *self.state;
        state.details.delivery.expire_if(|id| gap || deliveries.iter().any(|delivery| delivery.id == id));
        state.details.event.expire_if(|id| {
            gap || events.iter().any(|event| event.id == id) || deliveries.iter().any(|each| each.event == id)
        });
        state.details.body.expire_if(|_| false);
        state.details.refusal.expire_if(|_| gap);
    }

    fn patch_lists(&mut self, events: &[Event], deliveries: &[Delivery]) {
        let state = &mut *self.state;
        state.events.patch(events);
        state.latest_events.patch(events);
        state.deliveries.patch(deliveries);
        state.latest_deliveries.patch(deliveries);
        state.pulses.start(deliveries, state.clock.now());
    }
}
