//! The connection to the server, and the server's clock.

use std::time::Duration;

use switchboard_shared::{Timestamp, limits::POLL_HOLD};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Link {
    #[default]
    Connecting,
    Live,
    /// What is on screen is as it was at `since`.
    Lost {
        since: Timestamp,
        reason: String,
        failures: u32,
        retry_at: Timestamp,
    },
}

#[derive(Debug, Default)]
pub struct Poll {
    /// The number of the one that is awaited.
    pub ticket: u64,
    /// Where it goes on from.
    pub cursor: Option<String>,
}

/// The server's time, carried forward on a clock that only counts, so a wrong local date does not matter.
#[derive(Debug, Default)]
pub struct Clock {
    /// The server's time when the console started.
    origin: Timestamp,
    uptime: Duration,
    /// When the server last answered a poll.
    heard_at: Timestamp,
}

impl Clock {
    /// A reading that is behind by less than this was only slower on the way.
    const LATENCY: Duration = Duration::from_secs(1);

    pub fn now(&self) -> Timestamp {
        self.origin + self.uptime
    }

    pub fn advance(&mut self, uptime: Duration) {
        self.uptime = uptime;
    }

    /// Until when the data was current, given that the poll has just failed. One that is held would have
    /// brought any change, unless it timed out or is late: then the link died without a word.
    pub fn current_until(&self, timed_out: bool) -> Timestamp {
        let is_late = self.now().since(self.heard_at) > POLL_HOLD + Self::LATENCY;
        if timed_out || is_late { self.heard_at } else { self.now() }
    }

    pub fn set(&mut self, reading: Timestamp) {
        self.heard_at = reading;
        if reading > self.now() || self.now().since(reading) > Self::LATENCY {
            self.origin = reading - self.uptime;
        }
    }
}
