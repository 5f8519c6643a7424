//! Order at an `ordered` destination: of the deliveries that share an ordering key, only the earliest unfinished one
//! is scheduled, and the others are blocked.

use std::collections::BTreeMap;

use switchboard_shared::{Name, Timestamp};

use super::lease::LONGEST_LEASE;
use crate::{
    base::{Delivery, Result, SetBack, State},
    store::{SavedMap, SavedState},
    tx::Context,
};

pub struct Ordering {
    /// A delivery that is cancelled in flight is finished, but its try may still arrive. Until that try has a result
    /// or its lease expires, its key is held here, so that the next delivery cannot overtake it.
    held_keys: SavedMap<BTreeMap<String, Timestamp>>,
}

/// A delivery's ordering key, if its destination keeps order.
fn key_of<'a>(context: &Context, delivery: &'a Delivery) -> Option<&'a str> {
    delivery.ordering_key.as_deref().filter(|_| context.settings.is_ordered(&delivery.destination))
}

/// The earliest unfinished delivery that shares this one's destination and ordering key. It may be this one.
pub fn first_unfinished(context: &Context, delivery: &Delivery) -> Result<Option<Delivery>> {
    key_of(context, delivery)
        .map_or(Ok(None), |key| context.store.first_unfinished(&delivery.destination, key))
}

impl Ordering {
    pub fn new() -> Self {
        Self { held_keys: SavedMap::new("held_keys/") }
    }

    pub fn saved_state(&mut self) -> &mut dyn SavedState {
        &mut self.held_keys
    }

    /// Schedules a delivery for `at`, or for when its key is no longer held. If an earlier one is unfinished, it is
    /// blocked instead.
    pub fn place(&self, context: &Context, delivery: &mut Delivery, at: Timestamp) -> Result<()> {
        if first_unfinished(context, delivery)?.is_some_and(|first| first.id < delivery.id) {
            delivery.block();
            return Ok(());
        }
        let held_until = key_of(context, delivery)
            .and_then(|key| self.held_keys.get(&delivery.destination)?.get(key))
            .filter(|until| (context.now..context.now + LONGEST_LEASE).contains(until));
        delivery.schedule(held_until.map_or(at, |until| at.max(*until)));
        Ok(())
    }

    /// For a delivery that is about to be cancelled.
    pub fn hold_key_if_leased(&mut self, context: &Context, delivery: &Delivery) {
        if let (Some(key), State::Leased { until, .. }) = (key_of(context, delivery), delivery.state()) {
            let held = self.held_keys.edit(&delivery.destination);
            held.retain(|_, until| *until > context.now);
            held.insert(key.to_owned(), until);
        }
    }

    /// For a delivery whose try has a result. If its key was held, gives the time that it was held until.
    pub fn release_key(&mut self, context: &Context, delivery: &Delivery) -> Option<Timestamp> {
        let (name, key): (&Name, _) = (&delivery.destination, key_of(context, delivery)?);
        self.held_keys.get(name)?.get(key)?;
        self.held_keys.edit(name).remove(key)
    }

    pub fn follow(&mut self, step: SetBack) {
        self.held_keys.edit_all().flat_map(BTreeMap::values_mut).for_each(|until| step.correct(until));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use switchboard_shared::{DeliveryId, EventId, IdempotencyKey, Serial};

    use super::*;
    use crate::base::Progress;

    fn context() -> Context {
        let destinations =
            json!({ "erp": { "simulated": true, "ordered": true }, "chat": { "simulated": true } });
        Context::for_test(0, 1, json!({ "destinations": destinations }))
    }

    fn placed(context: &Context, ordering: &Ordering, event: i64, destination: &str, key: &str) -> Delivery {
        let id = DeliveryId { event: EventId(Serial::new(event)), number: 1 };
        let progress = Progress::untried(State::Blocked);
        let mut delivery = Delivery::new(id, destination.parse().unwrap(), IdempotencyKey(0), progress);
        delivery.ordering_key = Some(key.to_owned());
        ordering.place(context, &mut delivery, context.now).unwrap();
        context.store.delivery_writer().insert(&mut delivery, None).unwrap();
        delivery
    }

    #[test]
    fn only_a_later_delivery_with_the_same_key_at_an_ordered_destination_is_blocked() {
        let (context, ordering) = (context(), Ordering::new());
        let blocked = [(1, "erp", "a"), (2, "erp", "b"), (3, "erp", "a"), (4, "chat", "a"), (5, "chat", "a")]
            .map(|(event, to, key)| placed(&context, &ordering, event, to, key).state() == State::Blocked);
        assert_eq!(blocked, [false, false, true, false, false]);
    }

    #[test]
    fn a_try_that_was_cancelled_in_flight_holds_its_key() {
        let (context, mut ordering) = (context(), Ordering::new());
        let (mut first, until) =
            (placed(&context, &ordering, 1, "erp", "a"), context.now + Duration::from_secs(5));
        first.lease(context.now, until);
        ordering.hold_key_if_leased(&context, &first);
        first.cancel("no");
        context.store.delivery_writer().update(&mut first).unwrap();
        assert_eq!(placed(&context, &ordering, 2, "erp", "a").state(), State::Scheduled { due: until });
        assert_eq!([(); 2].map(|()| ordering.release_key(&context, &first)), [Some(until), None]);
    }
}
