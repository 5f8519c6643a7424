//! Why a delivery is waiting, for the operator.

use std::time::Duration;

use switchboard_shared::model::{DeliveryStatus, Wait};

use super::{Queue, ordering::first_unfinished};
use crate::{
    base::{Delivery, Result, State},
    tx::Context,
};

impl Queue {
    /// `None` if it is not waiting.
    pub fn reason_for_waiting(&self, context: &Context, delivery: &Delivery) -> Result<Option<Wait>> {
        let (name, state) = (&delivery.destination, delivery.state());
        if state.status() != DeliveryStatus::Waiting {
            return Ok(None);
        }
        if let Some(since) = state.try_started().filter(|_| self.in_flight.get(delivery.id).is_some()) {
            return Ok(Some(Wait::InFlight { since }));
        }
        let Some(destination) = context.settings.destination(name) else { return Ok(Some(Wait::NoAddress)) };
        if self.pause(context, name).is_some() {
            return Ok(Some(Wait::Paused));
        }
        if state == State::Blocked
            && let Some(first) = first_unfinished(context, delivery)?
        {
            return Ok(Some(Wait::Behind { delivery: first.id, failed: first.state() == State::Failed }));
        }
        let due = state.due().unwrap_or(context.now);
        Ok(Some(match self.probe_at(context, name) {
            Some(probe_at) => Wait::Breaker { probe_at },
            None if due > context.now => {
                let last_ended = delivery
                    .last_try
                    .as_ref()
                    .map(|last| last.started_at + Duration::from_millis(last.took_ms.into()));
                Wait::Retry { since: state.try_started().or(last_ended).unwrap_or(context.now), at: due }
            }
            None if destination.policy.rate.is_some() => Wait::Rate,
            None => Wait::Queued { since: due },
        }))
    }
}
