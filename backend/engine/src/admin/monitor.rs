//! What a hub keeps in memory only to show it. It hears of a transaction's facts after the commit.

use std::{collections::BTreeMap, time::Duration};

use switchboard_shared::{
    DeliveryId, Name, Serial, Timestamp,
    model::{DeliveryStatus, Usage},
};

use crate::{
    base::Result,
    stats::{Activity, Feed},
    tx::{Context, Fact},
};

/// How far into a queue its oldest delivery is looked for, and how long the finding is trusted.
const OLDEST_AMONG: usize = 200;
const OLDEST_TRUSTED_FOR: Duration = Duration::from_secs(30);

pub struct Monitor {
    pub(super) feed: Feed,
    pub(super) activity: Activity,
    pub(super) usage: Option<Usage>,
    /// Each destination's oldest waiting delivery, and when that was looked up.
    oldest_waiting: BTreeMap<Name, (DeliveryId, Timestamp)>,
}

impl Monitor {
    pub fn new(epoch: u32, last_serial: Serial, now: Timestamp) -> Self {
        Self {
            feed: Feed::new(epoch),
            activity: Activity::starting_after(last_serial, now),
            usage: None,
            oldest_waiting: BTreeMap::new(),
        }
    }

    pub fn observe(&mut self, fact: &Fact) {
        self.feed.observe(fact);
        self.activity.observe(fact);
    }

    pub fn note_fault(&mut self) {
        self.feed.forget_statuses();
    }

    pub fn version(&self) -> u64 {
        self.feed.version()
    }

    pub fn cursor(&self) -> String {
        self.feed.cursor()
    }

    pub fn set_usage(&mut self, usage: Usage) {
        self.usage = Some(usage);
    }

    /// When the event of a destination's oldest waiting delivery was received. The queue is sorted by next try and not
    /// by age, so in a long one this is the oldest that has been seen.
    pub(super) fn oldest_waiting_at(&mut self, context: &Context, name: &Name) -> Result<Option<Timestamp>> {
        let mut known = self.oldest_waiting.remove(name);
        if let Some((id, _)) = known
            && context.store.delivery(id)?.is_none_or(|delivery| delivery.status() != DeliveryStatus::Waiting)
        {
            known = None;
        }
        if known.is_none_or(|(_, found_at)| found_at + OLDEST_TRUSTED_FOR < context.now) {
            let candidates =
                context.store.oldest_waiting(name, OLDEST_AMONG)?.into_iter().chain(known.map(|(id, _)| id));
            known = candidates.min().map(|id| (id, context.now));
        }
        let Some((id, found_at)) = known else { return Ok(None) };
        self.oldest_waiting.insert(name.clone(), (id, found_at));
        Ok(context.store.event(id.event)?.map(|event| event.received_at))
    }
}
