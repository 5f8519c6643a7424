//! Making new deliveries of stored events.

use switchboard_shared::{Name, api::ErrorCode, archive::Kept, model::EventFilter};

use super::{Change, Hub};
use crate::{
    error::{Result, refuse},
    routing::{Payload, Routed},
    store::{DeliveryRow, EventRow},
};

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

/// Whether a bulk replay to one destination takes an event. Old alerts go only where they are asked for.
pub fn is_backfilled(event: &EventRow, filter: &EventFilter) -> bool {
    event.kept == Kept::Whole && (filter.source.is_some() || !event.source.is_built_in_source())
}

impl Hub {
    /// Gives the destinations that got a new delivery.
    pub(crate) fn replay(&mut self, event: &EventRow, recipients: Recipients) -> Result<Vec<Name>> {
        if event.kept != Kept::Whole {
            return Ok(Vec::new());
        }
        let earlier = self.store.deliveries_of(event.id)?;
        let event = &mut event.clone();
        let routed = match recipients {
            Recipients::Raw(name) => vec![Routed { destination: name.clone(), payload: Payload::Original }],
            Recipients::Routed(name) => self.route_again(event, Some(name))?,
            Recipients::Lacking => {
                let lacks = |routed: &Routed| {
                    earlier.iter().all(|delivery| delivery.destination != routed.destination)
                };
                self.route_again(event, None)?.into_iter().filter(lacks).collect()
            }
        };
        let first_number = earlier.last().map_or(1, |last| last.id.number + 1);
        for (routed, number) in routed.iter().zip(first_number..) {
            let delivery = DeliveryRow::new(event, number, routed.destination.clone(), self.random_key());
            self.add_delivery(event, DeliveryRow { replay: true, ..delivery }, &routed.payload, None)?;
        }
        self.changes.push(Change::SentAgain(event.id));
        Ok(routed.into_iter().map(|routed| routed.destination).collect())
    }
}
