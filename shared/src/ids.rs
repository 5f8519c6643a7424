//! Ids. They sort by time across hubs, so a time range is an id range and lists merge by id.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ParseError, Timestamp, text_form::text_form};

/// Which hub of a server holds something. A server with one hub has only [`HubNumber::LEADER`].
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
pub struct HubNumber(pub u8);

impl HubNumber {
    /// The hub that owns the config and the switches.
    pub const LEADER: Self = Self(0);
}

impl fmt::Display for HubNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number inside every id: 41 bits of milliseconds since 2026, 6 of a counter, 6 of the hub.
///
/// It has 53 bits because Cloudflare passes SQLite's integers as floats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Serial(i64);

impl Serial {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self((1 << 53) - 1);
    const ORIGIN_MILLIS: i64 = 1_767_225_600_000;
    const HUB_MASK: i64 = 63;
    const TIME_SHIFT: u32 = 12;

    pub fn new(number: i64) -> Self {
        Self(number.clamp(Self::MIN.0, Self::MAX.0))
    }

    pub fn number(self) -> i64 {
        self.0
    }

    /// The lowest serial that any hub gives out at `time`.
    pub fn first_at(time: Timestamp) -> Self {
        Self::new(time.millis().saturating_sub(Self::ORIGIN_MILLIS).saturating_mul(1 << Self::TIME_SHIFT))
    }

    /// The serial after this one. It never goes back, even if the clock does.
    pub fn next(self, now: Timestamp, hub: HubNumber) -> Self {
        Self::new((self.0 | Self::HUB_MASK) + 1).max(Self::first_at(now)).on(hub)
    }

    /// The same position in time, on another hub.
    pub fn on(self, hub: HubNumber) -> Self {
        Self(self.0 & !Self::HUB_MASK | i64::from(hub.0) & Self::HUB_MASK)
    }

    pub fn hub(self) -> HubNumber {
        HubNumber((self.0 & Self::HUB_MASK) as u8)
    }

    pub fn time(self) -> Timestamp {
        Timestamp::from_millis((self.0 >> Self::TIME_SHIFT) + Self::ORIGIN_MILLIS)
    }

    fn from_hex(text: &str) -> Option<Self> {
        let number = i64::try_from(u64::from_str_radix(text, 16).ok()?).ok()?;
        (number <= Self::MAX.0).then_some(Self(number))
    }
}

macro_rules! serial_id {
    ($(#[$doc:meta])* $type:ident, $prefix:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub Serial);

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, concat!($prefix, "{:x}"), self.0.0)
            }
        }

        impl FromStr for $type {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let serial = text.trim().strip_prefix($prefix).and_then(Serial::from_hex);
                let wanted = concat!($what, " id such as ", $prefix, "75e2a1c40000");
                serial.map(Self).ok_or_else(|| ParseError::expected(text, wanted))
            }
        }

        impl From<$type> for Cursor {
            fn from(id: $type) -> Self {
                Self { serial: id.0, number: 0 }
            }
        }

        text_form!($type, concat!($prefix, "75e2a1c40000"));
    };
}

serial_id!(
    /// Our id for a stored event. The sender's own id is kept beside it, as text.
    EventId, "ev_", "an event"
);
serial_id!(RefusalId, "rf_", "a refusal");
serial_id!(JobId, "job_", "a job");
serial_id!(ActionId, "act_", "an action");

/// The `number`th delivery of an event, counting from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryId {
    pub event: EventId,
    pub number: u32,
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "dl_{}", Cursor::from(*self))
    }
}

impl FromStr for DeliveryId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let cursor = text.trim().strip_prefix("dl_").and_then(|rest| rest.parse::<Cursor>().ok());
        cursor
            .map(Self::from)
            .ok_or_else(|| ParseError::expected(text, "a delivery id such as dl_75e2a1c40000_1"))
    }
}

text_form!(DeliveryId, "dl_75e2a1c40000_1");

/// A position in a list. The cursor of an item gives the items past it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor {
    pub serial: Serial,
    pub number: u32,
}

impl From<DeliveryId> for Cursor {
    fn from(id: DeliveryId) -> Self {
        Self { serial: id.event.0, number: id.number }
    }
}

impl From<Cursor> for DeliveryId {
    fn from(cursor: Cursor) -> Self {
        Self { event: EventId(cursor.serial), number: cursor.number }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}_{}", self.serial.0, self.number)
    }
}

impl FromStr for Cursor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (serial, number) = text.split_once('_')?;
            Some(Self { serial: Serial::from_hex(serial)?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| ParseError::expected(text, "a cursor: pass the `next` of an earlier page"))
    }
}

text_form!(Cursor, "75e2a1c40000_1");

/// What a destination tells repeats by. It is random, so no other installation makes the same one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdempotencyKey(pub u128);

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "msg_{:032x}", self.0)
    }
}

impl FromStr for IdempotencyKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let number = text.strip_prefix("msg_").and_then(|hex| u128::from_str_radix(hex, 16).ok());
        number.map(Self).ok_or_else(|| ParseError::expected(text, "an idempotency key"))
    }
}

text_form!(IdempotencyKey, "msg_6f1c0d0a9be54c7d8a3e5b2f90c41d77");
