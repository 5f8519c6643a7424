use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Listed;
use crate::{Cursor, EventId, Name, RefusalId, Timestamp};

/// A request to a source that was not accepted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub id: RefusalId,
    pub source: Name,
    pub at: Timestamp,
    pub reason: RefusalReason,
    /// The signature doctor's verdict: the cause where it can be told, and the fix.
    pub diagnosis: String,
    /// The body's size in bytes.
    pub size: u64,
    /// Whether the body is kept, so that the request can be checked again.
    pub kept: bool,
    /// The event that it became when it was checked again.
    pub admitted_as: Option<EventId>,
}

impl Listed for Refusal {
    fn cursor(&self) -> Cursor {
        self.id.into()
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
pub enum RefusalReason {
    #[strum(to_string = "missing signature")]
    MissingSignature,
    #[strum(to_string = "wrong signature")]
    WrongSignature,
    /// Signed too long ago, or too far ahead.
    #[strum(to_string = "old signature")]
    OldSignature,
    /// Verified, but its id is absent or too long.
    #[strum(to_string = "no id")]
    NoId,
    /// Verified, but the source's `type` fails on it.
    #[strum(to_string = "no type")]
    NoType,
    #[strum(to_string = "too large")]
    TooLarge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusalDetail {
    pub refusal: Refusal,
    /// The values of signatures, cookies and tokens are hidden.
    pub headers: Vec<(String, String)>,
    /// The first 16 KiB of the body, if it is kept.
    pub body: String,
}
