//! Lets retries keep their time while a working destination has a backlog. The queue goes by `due` alone, and would
//! put each retry behind that whole backlog.
//!
//! Only this process knows of them. A retry that it forgets takes its turn in the queue.

use std::collections::BTreeSet;

use switchboard_shared::{DeliveryId, Timestamp};

const MOST_RETRIES: usize = 256;

/// A destination's earliest scheduled retries.
#[derive(Default)]
pub struct RetryPriority(BTreeSet<(Timestamp, DeliveryId)>);

impl RetryPriority {
    pub fn add(&mut self, due: Timestamp, id: DeliveryId) {
        self.0.insert((due, id));
        if self.0.len() > MOST_RETRIES {
            self.0.pop_last();
        }
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<(Timestamp, DeliveryId)> {
        self.0.first().filter(|(due, _)| *due <= now)?;
        self.0.pop_first()
    }
}
