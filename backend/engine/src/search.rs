//! Finding what matches a filter. One call reads a bounded number of rows and says where to go on, so that no search
//! holds up intake or runs up the bill.

use switchboard_shared::{
    Cursor, Readable, Serial, Timestamp,
    api::ErrorCode,
    archive::Kept,
    limits,
    model::{Count, DeliveryFilter, DeliveryStatus, EventFacts, EventFilter, Matcher, Order},
    readable::Needle,
};

use crate::{
    base::{Error, Result, refuse},
    stats::Counters,
    store::{Content, EventRow, Scan, Scanned, Span},
    tx::Context,
};

/// Reading a body counts as one row for each so many bytes.
const BYTES_PER_ROW: usize = 512;
/// What one call may read while webhooks are coming in.
const ROWS_WHILE_BUSY: usize = 100;
/// Up to this many waiting deliveries are found through the queue. More are dense enough for a plain scan.
const SHORT_QUEUE: u64 = 1000;

pub struct Found<T> {
    pub items: Vec<T>,
    /// `None` when the whole span has been read.
    pub next: Option<Cursor>,
}

impl<T> Found<T> {
    fn nothing() -> Self {
        Self { items: Vec::new(), next: None }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Found<U> {
        Found { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

impl<T> From<Found<T>> for Count {
    fn from(found: Found<T>) -> Self {
        Self { count: found.items.len() as u64, next: found.next.map(|next| next.to_string()) }
    }
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub context: &'a Context,
    pub counters: &'a Counters,
}

impl Search<'_> {
    pub fn deliveries(self, filter: &DeliveryFilter, span: Span, limit: usize) -> Result<Found<Scanned>> {
        let counts = self.counters.deliveries(filter.destination.as_ref());
        if filter.status.map_or(counts.total(), |status| counts.of(status)) == 0
            || self.counters.stored_events(filter.source.as_ref()) == 0
        {
            return Ok(Found::nothing());
        }
        let scan = match filter.status {
            Some(DeliveryStatus::Failed) => Scan::Failed,
            Some(DeliveryStatus::Waiting) if self.counters.deliveries(None).waiting <= SHORT_QUEUE => {
                Scan::Waiting
            }
            _ => Scan::All,
        };
        let (matcher, idempotency_key) = (Matcher::of_deliveries(filter), filter.idempotency_key());
        let read = |span, limit| self.context.store.scan_deliveries(scan, idempotency_key, span, limit);
        let matches = |Scanned { event, destination, status, has_idempotency_key, .. }: &Scanned,
                       _: &mut usize| {
            Ok(event.kept != Kept::IdOnly
                && matcher.takes_delivery(&self.facts(event), destination, *status, *has_idempotency_key))
        };
        self.scan(self.spans(span, filter.since, filter.until), limit, read, |item| item.id.into(), matches)
    }

    pub fn events(self, filter: &EventFilter, span: Span, limit: usize) -> Result<Found<EventRow>> {
        if self.counters.stored_events(filter.source.as_ref()) == 0 {
            return Ok(Found::nothing());
        }
        let (matcher, store) = (Matcher::of_events(filter), &self.context.store);
        let read = |span, limit| match &filter.sender_id {
            Some(sender_id) => store.events_with_sender_id(sender_id, span),
            None => store.events(span, limit),
        };
        let matches = |event: &EventRow, rows_read: &mut usize| {
            let facts = self.facts(event);
            if event.kept == Kept::IdOnly || !matcher.takes_event(&facts) {
                return Ok(false);
            }
            let Some(text) = matcher.text().filter(|_| !matcher.finds_text_in_names(&facts)) else {
                return Ok(true);
            };
            let (is_found, bytes) = match store.content(event) {
                Err(Error::Damaged(_)) => (false, 0),
                content => find_in_body(text, &content?),
            };
            *rows_read += 1 + bytes / BYTES_PER_ROW;
            Ok(is_found)
        };
        self.scan(self.spans(span, filter.since, filter.until), limit, read, |event| event.id.into(), matches)
    }

    /// Part of a count. A filter that the counters can answer reads no row.
    pub fn count_deliveries(self, filter: &DeliveryFilter, cursor: Option<&str>) -> Result<Count> {
        let DeliveryFilter { status, destination, .. } = filter.clone();
        if *filter != (DeliveryFilter { status, destination, ..DeliveryFilter::default() }) {
            return Ok(self.deliveries(filter, span_after(cursor)?, usize::MAX)?.into());
        }
        let counts = self.counters.deliveries(filter.destination.as_ref());
        Ok(Count { count: status.map_or(counts.total(), |status| counts.of(status)), next: None })
    }

    /// Like [`Search::count_deliveries`].
    pub fn count_events(self, filter: &EventFilter, cursor: Option<&str>) -> Result<Count> {
        if *filter != (EventFilter { source: filter.source.clone(), ..EventFilter::default() }) {
            return Ok(self.events(filter, span_after(cursor)?, usize::MAX)?.into());
        }
        Ok(Count { count: self.counters.stored_events(filter.source.as_ref()), next: None })
    }

    fn facts(self, event: &EventRow) -> EventFacts<'_> {
        let EventRow { source, event_type, sender_id, received_at, .. } = event;
        let has_actions = self.context.settings.router().has_actions(source);
        EventFacts { source, event_type, sender_id, received_at: *received_at, has_actions }
    }

    /// Ids sort by time, so a time range needs no index.
    fn spans(self, span: Span, since: Option<Timestamp>, until: Option<Timestamp>) -> Vec<Span> {
        let span = since.map_or(span, |since| span.starting_at(Serial::first_at(since)));
        until.map_or_else(|| vec![span], |until| self.counters.spans_received_before(span, until))
    }

    /// `matches` adds what it reads to the count of rows that it is given.
    fn scan<T>(
        self,
        spans: Vec<Span>,
        limit: usize,
        read: impl Fn(Span, usize) -> Result<Vec<T>>,
        cursor: impl Fn(&T) -> Cursor,
        matches: impl Fn(&T, &mut usize) -> Result<bool>,
    ) -> Result<Found<T>> {
        let allowed = if self.context.is_taking_webhooks() {
            ROWS_WHILE_BUSY
        } else {
            self.context.host.limits.rows_per_search
        };
        let most_rows = allowed.max(limit.min(limits::PAGE_ITEMS as usize));
        let (mut items, mut rows_read, mut next) = (Vec::new(), 0, None);
        // Most lists have no filter, and need only one more row than they show, to know if there are more.
        let mut batch = limit.min(most_rows) + 1;
        for span in spans {
            loop {
                let rows = read(span.past(next), batch)?;
                let is_last_batch = rows.len() < batch;
                for row in rows {
                    if items.len() == limit || rows_read >= most_rows {
                        return Ok(Found { items, next });
                    }
                    rows_read += 1;
                    next = Some(cursor(&row));
                    if matches(&row, &mut rows_read)? {
                        items.push(row);
                    }
                }
                if is_last_batch {
                    break;
                }
                batch = (batch * 2).min(most_rows.saturating_sub(rows_read) + 1);
            }
        }
        Ok(Found { items, next: None })
    }
}

pub fn parse_cursor(text: Option<&str>) -> Result<Option<Cursor>> {
    text.map(str::parse).transpose().or_else(|error| refuse(ErrorCode::BadRequest, format!("{error}.")))
}

/// What a count has yet to read.
pub fn span_after(cursor: Option<&str>) -> Result<Span> {
    Ok(Span::all(Order::Newest).past(parse_cursor(cursor)?))
}

/// Also says how many bytes it went through.
fn find_in_body(text: &Needle, Content { headers, body }: &Content) -> (bool, usize) {
    let readable = Readable::of(headers, body);
    // A form is also searched as it was sent, for a text such as `event=signup`.
    let is_decoded = readable.bytes() != body && headers.get("content-encoding").is_none();
    let is_found = text.is_in_json(readable.bytes()) || is_decoded && text.is_in(body);
    (is_found, body.len().max(readable.bytes().len()))
}
