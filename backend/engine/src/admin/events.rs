//! Events and refusals, as the API shows and changes them.

use switchboard_shared::{
    Cursor, EventId, Readable, RefusalId, Serial,
    api::{CountEvents, ErrorCode, FollowEvents, ListEvents, ReplayEvent},
    archive::Kept,
    model::{Count, DeliveryCounts, Done, Event, EventDetail, EventFilter, Feed, Order, Page, RefusalDetail},
};

use super::{deliveries::parse_cursor, not_found, page_size, unchanged};
use crate::{
    Hub, Response,
    error::{Result, refuse},
    hub::{Recipients, is_backfilled},
    intake::{content_type, masked_headers},
    store::{EventRow, Span},
};

const FEED_ITEMS: usize = 100;
const REFUSED_BODY_SHOWN: usize = 16 * 1024;

impl Hub {
    pub(super) fn show_event(&self, row: EventRow) -> Result<Event> {
        let mut deliveries = DeliveryCounts::default();
        self.store.statuses_of(row.id)?.into_iter().for_each(|status| *deliveries.of_mut(status) += 1);
        let EventRow { id, source, sender_id, event_type, key, received_at, size, kept } = row;
        let (size, erased, unrouted) = (size as u64, kept != Kept::Whole, deliveries.total() == 0);
        Ok(Event { id, source, sender_id, event_type, key, received_at, size, erased, unrouted, deliveries })
    }

    fn page_of_events(&self, filter: &EventFilter, span: Span, limit: usize) -> Result<Page<Event>> {
        let found = self.find_events(filter, span, limit)?;
        Ok(Page::new(
            found.items.into_iter().map(|row| self.show_event(row)).collect::<Result<_>>()?,
            found.next,
        ))
    }

    pub(super) fn list_events(&self, list: &ListEvents) -> Result<Page<Event>> {
        self.page_of_events(
            &list.filter,
            Span::all(list.order.unwrap_or_default()).past(list.cursor),
            page_size(list.limit),
        )
    }

    pub(super) fn count_events(
        &self,
        CountEvents { filter, replayable, cursor }: &CountEvents,
    ) -> Result<Count> {
        if !replayable && *filter == (EventFilter { source: filter.source.clone(), ..EventFilter::default() })
        {
            return Ok(Count { count: self.tally.stored_events(filter.source.as_ref()), next: None });
        }
        let span = Span::all(Order::Newest).past(parse_cursor(cursor.as_deref())?);
        let mut found = self.find_events(filter, span, usize::MAX)?;
        found.items.retain(|event| !replayable || is_backfilled(event, filter));
        Ok(found.into())
    }

    pub(super) fn follow_events(&self, FollowEvents { filter, cursor }: &FollowEvents) -> Result<Feed> {
        let at = |serial| Cursor { serial, number: 0 };
        let latest = at(self.store.last_serial()?);
        let start = if filter.since.is_some() { at(Serial::MIN) } else { latest };
        let from = parse_cursor(cursor.as_deref())?.unwrap_or(start);
        let page = self.page_of_events(filter, Span::all(Order::Oldest).past(from), FEED_ITEMS)?;
        Ok(Feed {
            events: page.items,
            cursor: page.next.unwrap_or(latest.max(from)).to_string(),
            more: page.next.is_some(),
        })
    }

    fn find_event(&self, id: EventId) -> Result<EventRow> {
        let stored = self.store.event(id)?.filter(|event| event.kept != Kept::IdOnly);
        stored.map_or_else(|| not_found(format_args!("event {id}")), Ok)
    }

    fn find_whole_event(&self, id: EventId) -> Result<EventRow> {
        let event = self.find_event(id)?;
        if event.kept != Kept::Whole {
            return refuse(ErrorCode::Conflict, format!("The body of {id} was erased."));
        }
        Ok(event)
    }

    pub(super) fn event_detail(&self, id: EventId) -> Result<EventDetail> {
        let row = self.find_event(id)?;
        let deliveries =
            self.store.deliveries_of(id)?.into_iter().map(|delivery| self.show_delivery(delivery, &row));
        let headers = self.store.headers(id)?;
        // An event whose body is damaged can still be shown.
        let content = self.store.content(&row).ok().filter(|content| !content.body.is_empty());
        let unreadable = content.and_then(|content| Readable::of(&headers, &content.body).json().err());
        Ok(EventDetail {
            deliveries: deliveries.collect::<Result<_>>()?,
            headers: headers.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            query: headers.query().to_owned(),
            unreadable: unreadable.map(|cause| format!("Its body could not be looked into: {cause}.")),
            event: self.show_event(row)?,
        })
    }

    pub(super) fn event_body(&self, id: EventId) -> Result<Response> {
        let content = self.store.content(&self.find_whole_event(id)?)?;
        Ok(Response::bytes(content_type(&content.headers).to_owned(), content.body))
    }

    pub(super) fn replay_one(&mut self, ReplayEvent { id, to, raw }: &ReplayEvent) -> Result<Done> {
        let recipients = Recipients::new(to.as_ref(), *raw)?;
        let event = self.find_whole_event(*id)?;
        to.iter().try_for_each(|name| self.check_receives(name))?;
        let destinations = self.replay(&event, recipients)?;
        let names = destinations.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
        match recipients {
            Recipients::Lacking if names.is_empty() => unchanged(format!(
                "Today's routes give {id} to no destination that lacks it. Name one to send it again."
            )),
            Recipients::Routed(name) if names.is_empty() => unchanged(format!(
                "No route gives {id} to {name}, so nothing was sent. Add a route, or replay it with --raw."
            )),
            Recipients::Raw(name) => self.done(format!("Replayed the raw body of {id} to {name}.")),
            Recipients::Lacking | Recipients::Routed(_) => self.done(format!("Replayed {id} to {names}.")),
        }
    }

    pub(super) fn erase_one(&mut self, id: EventId) -> Result<Done> {
        let event = self.find_event(id)?;
        self.erase_refused_copies(&event)?;
        if event.kept != Kept::Whole {
            return unchanged(format!("The body of {id} is erased already."));
        }
        let deliveries = self.store.deliveries_of(id)?;
        if let Some(open) =
            deliveries.iter().find(|it| !it.status.is_finished() || self.flights.get(it.id).is_some())
        {
            return refuse(
                ErrorCode::Conflict,
                format!(
                    "{} to {} still needs the body. Cancel it, or let it finish.",
                    open.id, open.destination
                ),
            );
        }
        self.erase(&event)?;
        self.done(format!("Erased the body of {id}."))
    }

    pub(super) fn refusal_detail(&self, id: RefusalId) -> Result<RefusalDetail> {
        let Some(refusal) = self.store.refusal(id)? else {
            return refuse(
                ErrorCode::NotFound,
                format!("There is no refusal {id}. Only the latest are kept."),
            );
        };
        let content = self.store.refused_content(&refusal)?;
        // A form stays as it was sent, since this is where a person looks for why a signature is wrong.
        let is_packed = content.headers.get("content-encoding").is_some();
        let body = if is_packed {
            Readable::of(&content.headers, &content.body).bytes().clone()
        } else {
            content.body
        };
        let shown = body.slice(..body.len().min(REFUSED_BODY_SHOWN));
        Ok(RefusalDetail {
            headers: masked_headers(&content.headers, self.rules.sources.signing(&refusal.source)),
            body: String::from_utf8_lossy(&shown).into_owned(),
            refusal,
        })
    }
}
