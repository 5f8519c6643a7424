//! Requests to sources that do not exist. They are never stored.

use switchboard_shared::{
    Timestamp,
    api::{ApiError, ErrorCode},
};

use super::{Answer, Flood, Hint};

/// More than this in a second are a flood.
const MOST_PER_SECOND: u32 = 20;

/// The answer to such a request.
pub fn unknown_source() -> ApiError {
    ErrorCode::NotFound.because("There is no such source. Check the address against the Sources screen.")
}

/// Tells the front when it should answer them by itself.
#[derive(Default)]
pub struct UnknownSourceLimiter {
    second: i64,
    count: u32,
}

impl UnknownSourceLimiter {
    pub(super) fn refuse(&mut self, now: Timestamp) -> Answer {
        if self.second != now.seconds() {
            *self = Self { second: now.seconds(), count: 0 };
        }
        self.count += 1;
        let hint = (self.count > MOST_PER_SECOND).then_some(Hint::Flooded(Flood::UnknownSources));
        Answer { response: unknown_source().into(), hint }
    }
}
