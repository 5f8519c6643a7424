//! Events that were just stored or read, so that claiming their other deliveries need not read them again.
//!
//! An event never changes while a delivery of it waits, so nothing here can go stale.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use switchboard_shared::{EventId, Headers};

use crate::store::{Content, EventRow};

const MOST_BYTES: usize = 2 << 20;
/// What an entry costs beside its headers and body.
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub struct Recent {
    events: BTreeMap<EventId, (EventRow, Content)>,
    in_order_kept: VecDeque<EventId>,
    bytes: usize,
}

fn weight(headers: &Headers, body: &Bytes) -> usize {
    ENTRY_BYTES + headers.as_text().len() + body.len()
}

impl Recent {
    pub fn keep(&mut self, event: &EventRow, headers: &Headers, body: &Bytes) {
        if weight(headers, body) > MOST_BYTES / 16 || self.events.contains_key(&event.id) {
            return;
        }
        self.bytes += weight(headers, body);
        // A copy, because the body may be a slice that would keep a much larger buffer alive.
        let content = Content { headers: headers.clone(), body: Bytes::copy_from_slice(body) };
        self.events.insert(event.id, (event.clone(), content));
        self.in_order_kept.push_back(event.id);
        while self.bytes > MOST_BYTES
            && let Some((_, oldest)) = self.in_order_kept.pop_front().and_then(|id| self.events.remove(&id))
        {
            self.bytes -= weight(&oldest.headers, &oldest.body);
        }
    }

    pub fn get(&self, id: EventId) -> Option<(EventRow, Content)> {
        self.events.get(&id).cloned()
    }
}
