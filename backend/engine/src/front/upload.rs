//! The rules for reading a request's body, which each host applies to its own streams.

use std::time::Duration;

use switchboard_shared::{
    api::{ApiError, ErrorCode},
    limits::{UPLOAD_RATE, UPLOAD_SILENCE},
};

/// An upload may hold this much memory without asking. Real events are nearly always smaller, and never wait.
pub const FREE_BYTES: usize = 256 * 1024;
/// Larger ones up to this size have room of their own, so that a few huge uploads cannot keep them out.
pub const MEDIUM_BYTES: usize = 2 << 20;
/// How long a larger one waits for the others to make room.
pub const WAIT_FOR_ROOM: Duration = Duration::from_secs(30);

/// How long an API call's upload may stay silent.
const OPERATOR_SILENCE: Duration = Duration::from_secs(30);

/// Who is sending a body.
#[derive(Clone, Copy, PartialEq)]
pub enum Uploader {
    /// Anyone. An upload that only trickles would hold its room for ever, so it has to keep up a rate.
    Sender,
    /// Someone whose token has been checked, and whose link may be as slow as it is.
    Operator,
}

impl Uploader {
    /// How long to wait for more.
    pub fn patience(self, received: usize, reading_for: Duration) -> Duration {
        let earned = UPLOAD_SILENCE + Duration::from_millis((received / (UPLOAD_RATE / 1000)) as u64);
        match self {
            Self::Sender => earned.saturating_sub(reading_for).min(UPLOAD_SILENCE),
            Self::Operator => OPERATOR_SILENCE,
        }
    }
}

pub fn stalled() -> ApiError {
    ErrorCode::UploadStalled.because("The upload stalled or broke off. Nothing was stored; send it again.")
}

pub fn no_room() -> ApiError {
    ErrorCode::Unavailable.because("Too many large uploads are under way. Nothing was stored; try again.")
}

/// For an API call. A webhook that is too large goes to its hub, to be listed.
pub fn too_large(limit: usize) -> ApiError {
    ErrorCode::TooLarge.because(format!("The body is larger than {} MiB. Send less at a time.", limit >> 20))
}
