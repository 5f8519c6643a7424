use bytes::Bytes;
use switchboard_shared::{
    EventId, Headers, Name, Timestamp, archive::Kept, limits::BODY_BYTES, model::Order,
};

use super::{Body, Span, Store, column::Columns};
use crate::base::{Buffer, Error, Result};

#[derive(Debug, Clone)]
pub struct EventRow {
    pub id: EventId,
    pub source: Name,
    pub sender_id: String,
    pub event_type: String,
    pub ordering_key: Option<String>,
    pub received_at: Timestamp,
    pub size: usize,
    pub kept: Kept,
    /// Whether part of its stored row could not be read. It is still listed, but its content counts as damaged.
    pub is_damaged: bool,
}

/// The bulky part of an event, read only when it is needed.
#[derive(Debug, Clone, Default)]
pub struct Content {
    pub headers: Headers,
    pub body: Bytes,
}

/// The `ordering_key` of a row that is only there to recognise repeats of an event on another hub.
const ID_COPY: &str = "(the event is on another hub)";

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, source, sender_id, type, ordering_key, received_at, size, kept FROM events ",
            $rest
        )
    };
}

impl EventRow {
    pub(super) fn read(row: &mut Columns) -> Result<Self> {
        Ok(Self {
            id: row.next()?,
            source: row.next_or_else(Name::unreadable)?,
            sender_id: row.next_or_else(String::new)?,
            event_type: row.next_or_else(String::new)?,
            ordering_key: row.next_or(None)?,
            received_at: row.next_or(Timestamp::EPOCH)?,
            size: row.next_or(0_usize)?.min(BODY_BYTES),
            kept: row.next_or(Kept::Whole)?,
            is_damaged: row.is_damaged(),
        })
    }

    /// A row by which a hub that does not hold this event knows its repeats. It is neither counted nor exported.
    pub fn into_id_copy(self) -> Self {
        Self { ordering_key: Some(ID_COPY.to_owned()), kept: Kept::IdOnly, ..self }
    }

    pub fn is_id_copy(&self) -> bool {
        self.kept == Kept::IdOnly && self.ordering_key.as_deref() == Some(ID_COPY)
    }

    /// The ordering key of its deliveries. It includes the source, because two sources' keys are unrelated.
    pub fn scoped_ordering_key(&self) -> Option<String> {
        self.ordering_key.as_ref().map(|key| format!("{} {key}", self.source))
    }
}

impl Store {
    /// False if the source already has an event with this sender's id.
    pub fn insert_event(&self, event: &EventRow, headers: &Headers, body: &Body) -> Result<bool> {
        let EventRow { id, source, sender_id, event_type, ordering_key, received_at, size, kept, .. } = event;
        let is_new = self.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (sender_id, source) DO NOTHING",
            params![id, source, sender_id, event_type, ordering_key, received_at, size, kept, headers, body.inline],
        )?;
        if is_new {
            self.insert_parts(event.id.into(), body)?;
        }
        Ok(is_new)
    }

    pub fn event(&self, id: EventId) -> Result<Option<EventRow>> {
        self.one(select!("WHERE id = ?"), params![id], EventRow::read)
    }

    /// The event of a delivery, which is never removed before it.
    pub fn event_of(&self, id: EventId) -> Result<EventRow> {
        self.event(id)?.ok_or_else(|| Error::damaged(format_args!("{id} is missing")))
    }

    pub fn event_from(&self, source: &Name, sender_id: &str) -> Result<Option<EventRow>> {
        self.one(select!("WHERE sender_id = ? AND source = ?"), params![sender_id, source], EventRow::read)
    }

    /// At most one for each source.
    pub fn events_with_sender_id(&self, sender_id: &str, span: Span) -> Result<Vec<EventRow>> {
        let statement =
            select!("INDEXED BY stored_once WHERE sender_id = ? AND id > ? AND id < ? ORDER BY id");
        let mut events =
            self.all(statement, params![sender_id, span.after.serial, span.before.serial], EventRow::read)?;
        if span.order == Order::Newest {
            events.reverse();
        }
        Ok(events)
    }

    pub fn events(&self, span: Span, limit: usize) -> Result<Vec<EventRow>> {
        let statement = span.choose(
            select!("WHERE id > ? AND id < ? ORDER BY id DESC LIMIT +?"),
            select!("WHERE id > ? AND id < ? ORDER BY id LIMIT +?"),
        );
        self.all(statement, params![span.after.serial, span.before.serial, limit], EventRow::read)
    }

    pub fn headers(&self, id: EventId) -> Result<Headers> {
        let headers =
            self.one("SELECT headers FROM events WHERE id = ?", params![id], |row| row.next_if_readable())?;
        Ok(headers.flatten().unwrap_or_default())
    }

    /// Empty for an event that is not kept whole.
    pub fn content(&self, event: &EventRow) -> Result<Content> {
        let mut body = Buffer::for_body(event.size);
        let headers = self.append_body(event, &mut body)?;
        Ok(Content { headers, body: body.into() })
    }

    /// Appends an event's body to `out`, and gives its headers.
    pub fn append_body(&self, event: &EventRow, out: &mut Vec<u8>) -> Result<Headers> {
        if event.is_damaged {
            return Err(Error::damaged(format_args!("the row of {} cannot be read", event.id)));
        }
        let statement = "SELECT headers, body FROM events WHERE id = ? AND kept = 0";
        let stored: Option<(Headers, Option<Vec<u8>>)> =
            self.one(statement, params![event.id], |row| Ok((row.next()?, row.next()?)))?;
        let Some((headers, inline)) = stored else { return Ok(Headers::default()) };
        self.unpack_body(event.id.into(), inline.as_deref(), event.size, out)?;
        Ok(headers)
    }

    /// Drops the body and headers. The ordering key stays, since an import places the event by it.
    pub fn strip_event(&self, event: &EventRow, kept: Kept, content_digest: Option<String>) -> Result<()> {
        // An update would shrink the row in place and free no page.
        self.delete_event(event)?;
        let stripped = EventRow { kept, ..event.clone() };
        let headers = content_digest.as_deref().map(Headers::of_content_digest).unwrap_or_default();
        self.insert_event(&stripped, &headers, &Body::default()).map(drop)
    }

    pub fn set_ordering_key(&self, event: &EventRow) -> Result<()> {
        self.execute("UPDATE events SET ordering_key = ? WHERE id = ?", params![event.ordering_key, event.id])
            .map(drop)
    }

    pub fn has_events(&self) -> Result<bool> {
        Ok(!self.events(Span::all(Order::Oldest), 1)?.is_empty())
    }

    /// How many listed events each source has. It reads the whole table.
    pub fn recount_events(&self) -> Result<Vec<(Name, u64)>> {
        let statement = "SELECT source, count(*) FROM events WHERE kept != 2 GROUP BY 1";
        self.all(statement, &[], |row| Ok((row.next_or_else(Name::unreadable)?, row.next()?)))
    }

    pub fn delete_event(&self, event: &EventRow) -> Result<()> {
        if Body::parts(event.size) > 0 {
            self.delete_parts(event.id.into())?;
        }
        self.execute("DELETE FROM events WHERE id = ?", params![event.id]).map(drop)
    }
}
