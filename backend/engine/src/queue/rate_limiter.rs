//! Holds a destination's `rate` in every window, by the generic cell rate algorithm (GCRA) with almost no burst.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Timestamp, config::Rate};

/// A try may start this late without delaying the next. The spacing is wider to pay for that.
const SLACK: Duration = Duration::from_millis(20);
/// The tries of one window do not all take equally long to arrive.
const MARGIN: Duration = Duration::from_millis(30);

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct RateLimiter {
    /// When the next try may start, in microseconds since the epoch.
    next_slot_micros: i64,
}

fn spacing_micros(rate: Rate) -> i64 {
    (rate.per.0 + SLACK + MARGIN).as_micros().div_ceil(rate.count.into()) as i64
}

impl RateLimiter {
    /// The next slot, brought back into range if the server was idle, the clock went back or the rate was raised.
    fn slot(self, rate: Rate, now: Timestamp) -> i64 {
        let now = now.millis() * 1000;
        if self.next_slot_micros > now + spacing_micros(rate) {
            return now;
        }
        self.next_slot_micros.max(now - SLACK.as_micros() as i64)
    }

    /// How many tries may start now.
    pub fn available(self, rate: Rate, now: Timestamp) -> usize {
        ((now.millis() * 1000 - self.slot(rate, now)).div_euclid(spacing_micros(rate)) + 1) as usize
    }

    pub fn opens_at(self, rate: Rate, now: Timestamp) -> Timestamp {
        Timestamp::from_millis((self.slot(rate, now) + 999) / 1000)
    }

    /// For a try that starts now.
    pub fn take(&mut self, rate: Rate, now: Timestamp) {
        debug_assert!(self.available(rate, now) > 0, "a try started ahead of its rate");
        self.next_slot_micros = self.slot(rate, now) + spacing_micros(rate);
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::Period;

    use super::*;

    #[test]
    fn no_window_holds_more_than_the_rate_and_little_of_it_is_wasted() {
        for (count, lateness_ms) in [(1, 0), (7, 19), (100, 3), (5000, 1)] {
            let rate = Rate { count, per: Period(Duration::from_secs(1)) };
            let (mut limiter, mut now, mut starts) =
                (RateLimiter::default(), Timestamp::from_seconds(100), Vec::new());
            while now < Timestamp::from_seconds(110) {
                for _ in 0..limiter.available(rate, now) {
                    limiter.take(rate, now);
                    starts.push(now);
                }
                now = limiter.opens_at(rate, now) + Duration::from_millis(lateness_ms);
            }
            let spans =
                starts.iter().zip(starts.iter().skip(count as usize)).map(|(first, last)| last.since(*first));
            assert!(spans.min().unwrap() >= rate.per.0, "{rate}");
            assert!(starts.len() as u32 >= count * 94 / 10, "{} tries at {rate}", starts.len());
        }
    }
}
