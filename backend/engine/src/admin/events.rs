//! Events and refusals, as the API shows and changes them.

use switchboard_shared::{
    Cursor, EventId, Readable, RefusalId, Serial,
    api::{ErrorCode, FollowEvents, ListEvents, ReplayEvent},
    archive::Kept,
    model::{DeliveryCounts, Done, Event, EventDetail, EventFilter, Feed, Order, Page, RefusalDetail},
};

use super::{config::check_receives, deliveries, done, not_found, page_size, unchanged};
use crate::{
    base::{Delivery, Response, Result, refuse, unless_damaged},
    parts::Parts,
    redelivery::{self, Recipients},
    retention,
    search::parse_cursor,
    senders::{content_type, masked_headers},
    store::{EventRow, Span},
    tx::{Context, Tx},
};

const FEED_ITEMS: usize = 100;
const REFUSED_BODY_SHOWN: usize = 16 * 1024;

pub fn show(context: &Context, event: EventRow) -> Result<Event> {
    let mut deliveries = DeliveryCounts::default();
    context.store.statuses_of(event.id)?.into_iter().for_each(|status| *deliveries.of_mut(status) += 1);
    let EventRow { id, source, sender_id, event_type, ordering_key: key, received_at, size, kept, .. } =
        event;
    let (size, erased, unrouted) = (size as u64, kept != Kept::Whole, deliveries.total() == 0);
    Ok(Event { id, source, sender_id, event_type, key, received_at, size, erased, unrouted, deliveries })
}

fn page(
    parts: &Parts,
    context: &Context,
    filter: &EventFilter,
    span: Span,
    limit: usize,
) -> Result<Page<Event>> {
    let found = parts.search(context).events(filter, span, limit)?;
    Ok(Page::new(
        found.items.into_iter().map(|event| show(context, event)).collect::<Result<_>>()?,
        found.next,
    ))
}

pub fn list(parts: &Parts, context: &Context, list: &ListEvents) -> Result<Page<Event>> {
    page(
        parts,
        context,
        &list.filter,
        Span::all(list.order.unwrap_or_default()).past(list.cursor),
        page_size(list.limit),
    )
}

pub fn follow(
    parts: &Parts,
    context: &Context,
    FollowEvents { filter, cursor }: &FollowEvents,
) -> Result<Feed> {
    let at = |serial| Cursor { serial, number: 0 };
    let latest = at(context.store.last_serial()?);
    let start = if filter.since.is_some() { at(Serial::MIN) } else { latest };
    let from = parse_cursor(cursor.as_deref())?.unwrap_or(start);
    let page = page(parts, context, filter, Span::all(Order::Oldest).past(from), FEED_ITEMS)?;
    Ok(Feed {
        events: page.items,
        cursor: page.next.unwrap_or(latest.max(from)).to_string(),
        more: page.next.is_some(),
    })
}

fn find(context: &Context, id: EventId) -> Result<EventRow> {
    let stored = context.store.event(id)?.filter(|event| event.kept != Kept::IdOnly);
    stored.map_or_else(|| not_found(format_args!("event {id}")), Ok)
}

fn find_whole(context: &Context, id: EventId) -> Result<EventRow> {
    let event = find(context, id)?;
    if event.kept != Kept::Whole {
        return refuse(ErrorCode::Conflict, format!("The body of {id} was erased."));
    }
    Ok(event)
}

pub fn detail(parts: &Parts, context: &Context, id: EventId) -> Result<EventDetail> {
    let (event, headers) = (find(context, id)?, context.store.headers(id)?);
    let deliveries =
        context.store.deliveries_of(id)?.into_iter().map(|it| deliveries::show(parts, context, it, &event));
    // An event whose body is damaged can still be shown.
    let content = unless_damaged(context.store.content(&event))?.filter(|content| !content.body.is_empty());
    let unreadable = content.and_then(|content| Readable::of(&headers, &content.body).json().err());
    Ok(EventDetail {
        deliveries: deliveries.collect::<Result<_>>()?,
        headers: headers.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        query: headers.query().to_owned(),
        unreadable: unreadable.map(|cause| format!("Its body could not be looked into: {cause}.")),
        event: show(context, event)?,
    })
}

pub fn body(context: &Context, id: EventId) -> Result<Response> {
    let content = context.store.content(&find_whole(context, id)?)?;
    Ok(Response::bytes(content_type(&content.headers).to_owned(), content.body))
}

pub fn replay(parts: &mut Parts, tx: &mut Tx, ReplayEvent { id, to, raw }: &ReplayEvent) -> Result<Done> {
    let (recipients, event) = (Recipients::new(to.as_ref(), *raw)?, find_whole(tx, *id)?);
    to.iter().try_for_each(|name| check_receives(tx, name))?;
    let destinations = redelivery::replay(tx, &mut parts.queue, &event, recipients)?;
    let names = destinations.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
    match recipients {
        Recipients::Lacking if names.is_empty() => unchanged(format!(
            "Today's routes give {id} to no destination that lacks it. Name one to send it again."
        )),
        Recipients::Routed(name) if names.is_empty() => unchanged(format!(
            "No route gives {id} to {name}, so nothing was sent. Add a route, or replay it with --raw."
        )),
        Recipients::Raw(name) => done(tx, format!("Replayed the raw body of {id} to {name}.")),
        Recipients::Lacking | Recipients::Routed(_) => done(tx, format!("Replayed {id} to {names}.")),
    }
}

pub fn erase(parts: &mut Parts, tx: &mut Tx, id: EventId) -> Result<Done> {
    let event = find(tx, id)?;
    parts.refusals.erase_copies_of(tx, &event)?;
    if event.kept != Kept::Whole {
        return unchanged(format!("The body of {id} is erased already."));
    }
    let needs_body = |it: &Delivery| !it.status().is_finished() || parts.queue.try_in_flight(it.id).is_some();
    if let Some(Delivery { id, destination, .. }) = tx.store.deliveries_of(id)?.into_iter().find(needs_body) {
        return refuse(
            ErrorCode::Conflict,
            format!("{id} to {destination} still needs the body. Cancel it, or let it finish."),
        );
    }
    retention::erase(tx, &mut parts.queue, &event)?;
    done(tx, format!("Erased the body of {id}."))
}

pub fn refusal(context: &Context, id: RefusalId) -> Result<RefusalDetail> {
    let Some(refusal) = context.store.refusal(id)? else {
        return refuse(ErrorCode::NotFound, format!("There is no refusal {id}. Only the latest are kept."));
    };
    let content = context.store.refused_content(&refusal)?;
    // A form stays as it was sent, since this is where a person looks for why a signature is wrong.
    let is_packed = content.headers.get("content-encoding").is_some();
    let body =
        if is_packed { Readable::of(&content.headers, &content.body).bytes().clone() } else { content.body };
    let shown = body.slice(..body.len().min(REFUSED_BODY_SHOWN));
    Ok(RefusalDetail {
        headers: masked_headers(&content.headers, context.settings.sources().signing(&refusal.source)),
        body: String::from_utf8_lossy(&shown).into_owned(),
        refusal,
    })
}
