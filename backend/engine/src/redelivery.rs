//! Sending a stored event again. A resend restarts a delivery under its idempotency key; a replay makes new ones.

use switchboard_shared::{Name, api::ErrorCode, archive::Kept, model::DeliveryStatus};

use crate::{
    base::{Delivery, Result, refuse},
    queue::{NewDelivery, Queue},
    routing::{Payload, Routed},
    senders::subject_of,
    store::EventRow,
    tx::{Fact, Tx},
};

/// What became of a request to resend.
pub enum Resent {
    Afresh,
    /// It was waiting for a retry, which is due now.
    Sooner,
    UnderWay,
    /// Its filter or template still fails.
    StillBroken(String),
    /// It had failed in routing, and today's routes do not name its destination. It was cancelled.
    NoLongerRouted,
    Erased,
    NoAddress,
}

pub fn resend(tx: &mut Tx, queue: &mut Queue, mut delivery: Delivery, event: &EventRow) -> Result<Resent> {
    if tx.settings.destination(&delivery.destination).is_none() {
        return Ok(Resent::NoAddress);
    }
    if event.kept != Kept::Whole {
        return Ok(Resent::Erased);
    }
    if delivery.status() == DeliveryStatus::Waiting {
        return Ok(if queue.retry_now(tx, delivery)? { Resent::Sooner } else { Resent::UnderWay });
    }
    if !delivery.progress().is_misrouted {
        return queue.restart(tx, delivery).map(|()| Resent::Afresh);
    }
    let mut event = event.clone();
    let routed = route_again(tx, queue, &mut event, Some(&delivery.destination))?.pop();
    delivery.ordering_key = event.scoped_ordering_key();
    match routed.map(|routed| routed.payload) {
        None => queue
            .cancel(tx, delivery, "Today's routes no longer send this event here.")
            .map(|_| Resent::NoLongerRouted),
        Some(Payload::Broken(cause)) => {
            queue.explain_misrouting(tx, delivery, &cause).map(|()| Resent::StillBroken(cause.to_string()))
        }
        Some(payload) => queue.reroute(tx, delivery, payload.body()).map(|()| Resent::Afresh),
    }
}

/// Who gets a replayed event.
#[derive(Clone, Copy, PartialEq)]
pub enum Recipients<'a> {
    /// Every destination that the routes name and that lacks the event, so that no payment is booked twice.
    Lacking,
    /// This destination, if its routes take the event, even if it has it already.
    Routed(&'a Name),
    /// This destination, with the body as it was received, whatever its routes say.
    Raw(&'a Name),
}

impl<'a> Recipients<'a> {
    pub fn new(to: Option<&'a Name>, raw: bool) -> Result<Self> {
        match (to, raw) {
            (None, false) => Ok(Self::Lacking),
            (Some(name), false) => Ok(Self::Routed(name)),
            (Some(name), true) => Ok(Self::Raw(name)),
            (None, true) => {
                refuse(ErrorCode::BadRequest, "A raw replay goes to one destination. Name it in `to`.")
            }
        }
    }
}

/// Gives the destinations that got a new delivery.
pub fn replay(tx: &mut Tx, queue: &mut Queue, event: &EventRow, recipients: Recipients) -> Result<Vec<Name>> {
    if event.kept != Kept::Whole {
        return Ok(Vec::new());
    }
    let (earlier, event) = (tx.store.deliveries_of(event.id)?, &mut event.clone());
    let mut routed = match recipients {
        Recipients::Raw(name) => vec![Routed { destination: name.clone(), payload: Payload::Original }],
        Recipients::Routed(name) => route_again(tx, queue, event, Some(name))?,
        Recipients::Lacking => route_again(tx, queue, event, None)?,
    };
    routed.retain(|Routed { destination, .. }| {
        let has_it = || earlier.iter().any(|delivery| delivery.destination == *destination);
        tx.settings.destination(destination).is_some() && !(recipients == Recipients::Lacking && has_it())
    });
    let numbers = earlier.last().map_or(1, |last| last.id.number + 1)..;
    let deliveries = routed.iter().zip(numbers).map(|(Routed { destination, payload }, number)| {
        NewDelivery { number, destination, payload, is_replay: true, hold: None }
    });
    queue.enqueue(tx, event, None, false, deliveries)?;
    tx.record(Fact::EventSentAgain(event.id));
    Ok(routed.into_iter().map(|routed| routed.destination).collect())
}

/// What today's routes give all destinations, or only one. An event with no ordering key gets the one that today's
/// config gives it.
fn route_again(
    tx: &mut Tx,
    queue: &mut Queue,
    event: &mut EventRow,
    only: Option<&Name>,
) -> Result<Vec<Routed>> {
    let subject = subject_of(event, tx.store.content(event)?);
    let ordering_key =
        if event.ordering_key.is_none() { tx.settings.sources().key_of(&subject) } else { Ok(None) };
    if let Ok(Some(key)) = &ordering_key {
        event.ordering_key = Some(key.clone());
        tx.store.set_ordering_key(event)?;
        queue.set_ordering_key(tx, event)?;
    }
    // With several hubs a source's `key` cannot be mended, so an event that a person sends again goes without one.
    let key_failure = ordering_key.err().filter(|_| tx.host.hubs == 1);
    let router = tx.settings.router();
    Ok(match only {
        Some(name) => Vec::from_iter(router.route_to(name, &subject, key_failure.as_deref())),
        None => router.route(&subject, key_failure.as_deref()),
    })
}
