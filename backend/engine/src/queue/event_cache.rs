//! Events that were just stored or read, so that leasing their other deliveries need not read them again.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use switchboard_shared::EventId;

use crate::store::{Content, EventRow};

/// For each hub of a server with up to four. More hubs share four times this, since they may share an isolate.
const MOST_BYTES: usize = 2 << 20;
/// What an entry costs beside its headers and body.
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub struct EventCache {
    events: BTreeMap<EventId, (EventRow, Content)>,
    oldest_first: VecDeque<EventId>,
    bytes: usize,
}

fn weight(content: &Content) -> usize {
    ENTRY_BYTES + content.headers.as_text().len() + content.body.len()
}

impl EventCache {
    pub fn keep(&mut self, event: &EventRow, content: &Content, hubs: u8) {
        let most_bytes = MOST_BYTES / usize::from(hubs.div_ceil(4).max(1));
        if weight(content) > most_bytes / 16 || self.events.contains_key(&event.id) {
            return;
        }
        self.bytes += weight(content);
        // The body may be a slice that would keep a much larger buffer alive, so it is copied.
        let content =
            Content { headers: content.headers.clone(), body: Bytes::copy_from_slice(&content.body) };
        self.events.insert(event.id, (event.clone(), content));
        self.oldest_first.push_back(event.id);
        while self.bytes > most_bytes
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.forget(oldest);
        }
    }

    pub fn get(&self, id: EventId) -> Option<&(EventRow, Content)> {
        self.events.get(&id)
    }

    pub fn forget(&mut self, id: EventId) {
        self.bytes -= self.events.remove(&id).map_or(0, |(_, content)| weight(&content));
    }
}
