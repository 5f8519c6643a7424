//! Deliveries, as the API shows and changes them.

use switchboard_shared::{
    DeliveryId,
    api::{ErrorCode, ListDeliveries, ListLedger, ResendDelivery},
    model::{self, DeliveryDetail, DeliveryStatus, Done, LedgerEntry, Mark, Outcome, Page, Try},
};

use super::{config::destination_config, done, newest, not_found, page_size, unchanged};
use crate::{
    base::{Delivery, Error, Result, refuse},
    expr::with_placeholders,
    parts::Parts,
    redelivery::{self, Resent},
    store::{EventRow, Scanned, Span},
    tx::{Context, Tx},
};

const TRIES_SHOWN: usize = 500;

pub fn list(parts: &Parts, context: &Context, list: &ListDeliveries) -> Result<Page<model::Delivery>> {
    let span = Span::all(list.order.unwrap_or_default()).past(list.cursor);
    let found = parts.search(context).deliveries(&list.filter, span, page_size(list.limit))?;
    let show = |item: &Scanned| show(parts, context, find(context, item.id)?, &item.event);
    Ok(Page::new(found.items.iter().map(show).collect::<Result<_>>()?, found.next))
}

pub fn find(context: &Context, id: DeliveryId) -> Result<Delivery> {
    context.store.delivery(id)?.map_or_else(|| not_found(format_args!("delivery {id}")), Ok)
}

pub fn detail(parts: &Parts, context: &Context, id: DeliveryId) -> Result<DeliveryDetail> {
    let delivery = find(context, id)?;
    let mut tries = context.store.tries_of(&delivery, TRIES_SHOWN)?;
    tries.extend(unended_try(parts, context, &delivery));
    let body = match context.store.templated_body(&delivery) {
        // Erasing takes the body, and so can damage.
        Err(Error::Damaged(_)) => None,
        body => body?.map(|body| with_placeholders(&body).into_owned()),
    };
    Ok(DeliveryDetail {
        delivery: show(parts, context, delivery, &context.store.event_of(id.event)?)?,
        tries,
        body,
    })
}

/// A try that has begun, and that is either in flight or was cut short.
fn unended_try(parts: &Parts, context: &Context, delivery: &Delivery) -> Option<Try> {
    let interrupted = delivery.unended_try()?;
    if parts.queue.try_in_flight(delivery.id).is_none() {
        return Some(interrupted);
    }
    let took_ms = context.now.since(interrupted.started_at).as_millis() as u32;
    Some(Try { outcome: Outcome::InFlight, took_ms, answer: String::new(), next_at: None, ..interrupted })
}

pub fn show(
    parts: &Parts,
    context: &Context,
    delivery: Delivery,
    event: &EventRow,
) -> Result<model::Delivery> {
    let (unended, status, progress) =
        (unended_try(parts, context, &delivery), delivery.status(), delivery.progress().clone());
    let is_in_flight = unended.as_ref().is_some_and(|unended| unended.outcome == Outcome::InFlight);
    let unended_mark = unended.as_ref().map(|_| if is_in_flight { Mark::InFlight } else { Mark::Uncounted });
    let config = context.config().destinations.get(&delivery.destination);
    let allowed = config.and_then(|config| config.retry.clone()).unwrap_or_default().tries();
    let tries_left = allowed.saturating_sub(progress.counted_tries).max(1) - u32::from(is_in_flight);
    let holds_key = status == DeliveryStatus::Failed && context.settings.is_ordered(&delivery.destination);
    Ok(model::Delivery {
        id: delivery.id,
        event: event.id,
        source: event.source.clone(),
        event_type: event.event_type.clone(),
        sender_id: event.sender_id.clone(),
        received_at: event.received_at,
        key: delivery.idempotency_key,
        status,
        wait: parts.queue.reason_for_waiting(context, &delivery)?,
        tries: progress.tries,
        tries_left: if status == DeliveryStatus::Waiting { tries_left } else { 0 },
        marks: delivery.marks.iter().chain(unended_mark).collect(),
        last_try: unended.filter(|_| !is_in_flight).or(delivery.last_try),
        note: progress.note,
        holds_key: event.ordering_key.clone().filter(|_| holds_key),
        replay: delivery.is_replay,
        destination: delivery.destination,
    })
}

pub fn resend(
    parts: &mut Parts,
    tx: &mut Tx,
    &ResendDelivery { id, again }: &ResendDelivery,
) -> Result<Done> {
    let delivery = find(tx, id)?;
    let destination = delivery.destination.clone();
    if delivery.status() == DeliveryStatus::Delivered && !again {
        return unchanged(format!("{id} was delivered to {destination} already."));
    }
    let event = tx.store.event_of(id.event)?;
    match redelivery::resend(tx, &mut parts.queue, delivery, &event)? {
        Resent::Afresh => done(tx, format!("Resent {id} to {destination}.")),
        Resent::Sooner => done(tx, format!("Brought the next try of {id} to {destination} forward.")),
        Resent::UnderWay => unchanged(format!("{id} is on its way to {destination} already.")),
        Resent::StillBroken(cause) => {
            unchanged(format!("{id} was not resent. {cause} Mend the route and apply it first."))
        }
        Resent::NoLongerRouted => {
            done(tx, format!("Cancelled {id}: today's routes no longer send it to {destination}."))
        }
        Resent::Erased => {
            refuse(ErrorCode::Conflict, format!("The body of {} was erased, so it cannot be sent.", id.event))
        }
        Resent::NoAddress => refuse(
            ErrorCode::Conflict,
            format!("{destination} has no address now. Give it one, or cancel {id}."),
        ),
    }
}

pub fn cancel(parts: &mut Parts, tx: &mut Tx, id: DeliveryId) -> Result<Done> {
    let delivery = find(tx, id)?;
    let (destination, status) = (delivery.destination.clone(), delivery.status());
    match parts.queue.cancel(tx, delivery, "Cancelled by an operator.")? {
        true => done(tx, format!("Cancelled {id} to {destination}.")),
        false => unchanged(format!("{id} is {status} already.")),
    }
}

pub fn ledger(context: &Context, list: &ListLedger) -> Result<Page<LedgerEntry>> {
    destination_config(context, &list.name)?;
    newest(list.cursor, list.limit, |span, limit| context.store.ledger(&list.name, span, limit))
}
