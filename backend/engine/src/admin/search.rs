//! Finding what matches a filter. One call reads a bounded number of rows and says where to go on, so
//! that no search holds up intake or runs up the bill.

use std::{ops::Range, time::Duration};

use switchboard_shared::{
    Cursor, Name, Readable, Serial, Timestamp,
    archive::Kept,
    limits,
    model::{DeliveryFilter, DeliveryStatus, EventFilter, HostKind},
};

use super::needle::Needle;
use crate::{
    Hub,
    error::Result,
    routing::Router,
    store::{Content, EventRow, Scan, Scanned, Span},
};

/// Reading a body counts as one row for each so many bytes.
const BYTES_PER_ROW: usize = 512;

/// Up to this many waiting deliveries are found through the queue. More are dense enough for a plain scan.
const SHORT_QUEUE: u64 = 1000;

pub struct Found<T> {
    pub items: Vec<T>,
    /// `None` when the whole span has been read.
    pub next: Option<Cursor>,
}

/// The conditions that deliveries and events share.
struct EventTest<'a> {
    source: Option<&'a Name>,
    event_type: Option<&'a str>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    text: Option<Needle>,
}

impl<'a> EventTest<'a> {
    fn new(
        source: &'a Option<Name>,
        event_type: &'a Option<String>,
        times: Range<Option<Timestamp>>,
        text: &Option<String>,
    ) -> Self {
        let text = text.as_deref().map(Needle::new);
        Self {
            source: source.as_ref(),
            event_type: event_type.as_deref(),
            since: times.start,
            until: times.end,
            text,
        }
    }

    fn passes(&self, event: &EventRow, router: &Router) -> bool {
        event.kept != Kept::IdOnly
            && self.source.is_none_or(|source| *source == event.source)
            && self
                .event_type
                .is_none_or(|pattern| router.fits_type(pattern, &event.source, &event.event_type))
            && self.since.is_none_or(|since| event.received_at >= since)
            && self.until.is_none_or(|until| event.received_at < until)
    }

    fn finds_text_in(&self, bytes: &[u8]) -> bool {
        self.text.as_ref().is_none_or(|text| text.is_in(bytes))
    }

    /// Also says how many bytes it went through.
    fn finds_text_in_body(&self, Content { headers, body }: &Content) -> (bool, usize) {
        let readable = Readable::of(headers, body);
        // A form is also searched as it was sent, for a text such as `event=signup`.
        let is_decoded = readable.bytes() != body && headers.get("content-encoding").is_none();
        let is_found = |text: &Needle| text.is_in_json(readable.bytes()) || is_decoded && text.is_in(body);
        (self.text.as_ref().is_none_or(is_found), body.len().max(readable.bytes().len()))
    }

    fn finds_text_in_names(&self, event: &EventRow) -> bool {
        [&*event.source, &event.event_type, &event.sender_id]
            .iter()
            .any(|name| self.finds_text_in(name.as_bytes()))
    }
}

impl Hub {
    fn rows_per_call(&self) -> usize {
        match self.host.kind {
            _ if self.is_taking_webhooks() => 100,
            HostKind::Local => 2000,
            HostKind::Edge => 600,
        }
    }

    /// Ids sort by time, so a time range needs no index.
    fn within_times(&self, mut span: Span, test: &EventTest) -> Span {
        if let Some(since) = test.since {
            span = span.above(Serial::new(Serial::first_at(since).number() - 1));
        }
        if let Some(until) = test.until {
            span = span.up_to(Serial::first_at(until + Duration::from_millis(self.tally.id_lead_ms + 1)));
        }
        span
    }

    pub(crate) fn find_deliveries(
        &self,
        filter: &DeliveryFilter,
        span: Span,
        limit: usize,
    ) -> Result<Found<Scanned>> {
        let DeliveryFilter { status, destination, source, event_type, since, until, text } = filter;
        let test = EventTest::new(source, event_type, *since..*until, text);
        let counts = self.tally.deliveries(destination.as_ref());
        if status.map_or(counts.total(), |status| counts.of(status)) == 0
            || self.tally.stored_events(test.source) == 0
        {
            return Ok(Found { items: Vec::new(), next: None });
        }
        let scan = match status {
            Some(DeliveryStatus::Failed) => Scan::Failed,
            Some(DeliveryStatus::Waiting) if self.tally.deliveries(None).waiting <= SHORT_QUEUE => {
                Scan::Waiting
            }
            _ => Scan::All,
        };
        let key = text.as_ref().and_then(|text| text.parse().ok());
        let read = |span, limit| self.store.scan_deliveries(scan, key, span, limit);
        self.scan(
            self.within_times(span, &test),
            limit,
            read,
            |item| item.id.into(),
            |item, _| {
                Ok(status.is_none_or(|status| status == item.status)
                    && destination.as_ref().is_none_or(|destination| *destination == item.destination)
                    && test.passes(&item.event, &self.rules.router)
                    && (item.has_key
                        || test.finds_text_in(item.destination.as_bytes())
                        || test.finds_text_in_names(&item.event)))
            },
        )
    }

    pub(crate) fn find_events(
        &self,
        filter: &EventFilter,
        span: Span,
        limit: usize,
    ) -> Result<Found<EventRow>> {
        let EventFilter { source, event_type, sender_id, since, until, text } = filter;
        let test = EventTest::new(source, event_type, *since..*until, text);
        if self.tally.stored_events(test.source) == 0 {
            return Ok(Found { items: Vec::new(), next: None });
        }
        let read = |span, limit| match sender_id {
            Some(sender_id) => self.store.events_with_sender_id(sender_id, span),
            None => self.store.events(span, limit),
        };
        self.scan(
            self.within_times(span, &test),
            limit,
            read,
            |event| event.id.into(),
            |event, rows_spent| {
                if !test.passes(event, &self.rules.router) {
                    return Ok(false);
                }
                if test.finds_text_in_names(event) {
                    return Ok(true);
                }
                let (is_found, bytes) = test.finds_text_in_body(&self.store.content(event)?);
                *rows_spent += 1 + bytes / BYTES_PER_ROW;
                Ok(is_found)
            },
        )
    }

    fn scan<T>(
        &self,
        mut span: Span,
        limit: usize,
        read: impl Fn(Span, usize) -> Result<Vec<T>>,
        cursor: impl Fn(&T) -> Cursor,
        matches: impl Fn(&T, &mut usize) -> Result<bool>,
    ) -> Result<Found<T>> {
        let (mut items, mut rows_spent, mut next) = (Vec::new(), 0, None);
        // Most lists have no filter, and need only one more row than they show, to know if there are more.
        let most_rows = self.rows_per_call().max(limit.min(limits::PAGE_ITEMS as usize));
        let mut batch = limit.min(most_rows) + 1;
        loop {
            let rows = read(span, batch)?;
            let is_last_batch = rows.len() < batch;
            for row in rows {
                if items.len() == limit || rows_spent >= most_rows {
                    return Ok(Found { items, next });
                }
                rows_spent += 1;
                next = Some(cursor(&row));
                if matches(&row, &mut rows_spent)? {
                    items.push(row);
                }
            }
            if is_last_batch {
                return Ok(Found { items, next: None });
            }
            span = span.past(next);
            batch = (batch * 2).min(most_rows.saturating_sub(rows_spent) + 1);
        }
    }
}
