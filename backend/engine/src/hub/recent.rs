//! The latest events whose deliveries had to queue, so that claiming those need not read them back.
//!
//! An event never changes while a delivery of it waits, so nothing here can go stale.

use std::collections::BTreeMap;

use bytes::Bytes;
use switchboard_shared::{EventId, Headers};

use crate::store::{Content, EventRow};

const MOST_BYTES: usize = 2 << 20;
/// What an entry costs beside its headers and body.
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub struct Recent {
    events: BTreeMap<EventId, (EventRow, Content)>,
    bytes: usize,
}

fn weight(headers: &Headers, body: &Bytes) -> usize {
    ENTRY_BYTES + headers.as_text().len() + body.len()
}

impl Recent {
    pub fn keep(&mut self, event: &EventRow, headers: &Headers, body: &Bytes) {
        if weight(headers, body) > MOST_BYTES / 16 {
            return;
        }
        self.bytes += weight(headers, body);
        // A copy, because the body may be a slice that would keep a much larger buffer alive.
        let content = Content { headers: headers.clone(), body: Bytes::copy_from_slice(body) };
        self.events.insert(event.id, (event.clone(), content));
        while self.bytes > MOST_BYTES
            && let Some((_, (_, oldest))) = self.events.pop_first()
        {
            self.bytes -= weight(&oldest.headers, &oldest.body);
        }
    }

    pub fn get(&self, id: EventId) -> Option<(EventRow, Content)> {
        self.events.get(&id).cloned()
    }
}
