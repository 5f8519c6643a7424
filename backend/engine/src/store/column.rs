//! How the model's types are kept in columns.

use std::borrow::Cow;

use serde::{Serialize, de::DeserializeOwned};
use switchboard_shared::{
    ActionId, EventId, Headers, IdempotencyKey, JobId, Name, RefusalId, Serial, Timestamp, archive::Kept,
    model::DeliveryStatus,
};

use crate::base::{
    Error, Result,
    sql::{Row, Value},
};

pub trait ToColumn {
    fn to_column(&self) -> Value<'_>;
}

pub trait FromColumn: Sized {
    /// `None` if the column holds something else.
    fn from_column(value: Value) -> Option<Self>;
}

/// Reads a row from left to right.
pub struct Columns<'a> {
    row: &'a dyn Row,
    index: usize,
    is_damaged: bool,
}

impl<'a> Columns<'a> {
    pub fn of(row: &'a dyn Row) -> Self {
        Self { row, index: 0, is_damaged: false }
    }

    /// `None` if the column holds something else.
    pub fn next_if_readable<T: FromColumn>(&mut self) -> Result<Option<T>> {
        self.index += 1;
        self.row.column(self.index - 1).map(T::from_column)
    }

    /// Fails if the column holds something else.
    pub fn next<T: FromColumn>(&mut self) -> Result<T> {
        self.next_if_readable()?
            .ok_or_else(|| Error::damaged(format_args!("a column is not a {}", std::any::type_name::<T>())))
    }

    /// Gives `stand_in` if the column holds something else, and notes that the row is damaged.
    pub fn next_or<T: FromColumn>(&mut self, stand_in: T) -> Result<T> {
        self.next_or_else(|| stand_in)
    }

    pub fn next_or_else<T: FromColumn>(&mut self, stand_in: impl FnOnce() -> T) -> Result<T> {
        let value = self.next_if_readable()?;
        self.is_damaged |= value.is_none();
        Ok(value.unwrap_or_else(stand_in))
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }
}

macro_rules! integer_columns {
    ($($type:ty: |$model:ident| $to:expr, |$number:ident| $from:expr;)*) => {$(
        impl ToColumn for $type {
            fn to_column(&self) -> Value<'_> {
                let $model = *self;
                Value::Integer($to)
            }
        }

        impl FromColumn for $type {
            fn from_column(value: Value) -> Option<Self> {
                let Value::Integer($number) = value else { return None };
                $from
            }
        }
    )*};
}

/// The partial indexes in the schema name these positions.
const STATUSES: [DeliveryStatus; 4] =
    [DeliveryStatus::Waiting, DeliveryStatus::Failed, DeliveryStatus::Delivered, DeliveryStatus::Cancelled];
const KEPT: [Kept; 3] = [Kept::Whole, Kept::WithoutBody, Kept::IdOnly];

fn position<T: PartialEq>(all: &[T], one: T) -> i64 {
    all.iter().position(|each| *each == one).unwrap_or_default() as i64
}

integer_columns! {
    i64: |n| n, |n| Some(n);
    u32: |n| n.into(), |n| n.try_into().ok();
    u64: |n| n as i64, |n| n.try_into().ok();
    usize: |n| n as i64, |n| n.try_into().ok();
    bool: |flag| flag.into(), |n| Some(n != 0);
    Timestamp: |time| time.millis(), |n| Some(Timestamp::from_millis(n));
    Serial: |serial| serial.number(), |n| Some(Serial::new(n));
    EventId: |id| id.0.number(), |n| Some(EventId(Serial::new(n)));
    RefusalId: |id| id.0.number(), |n| Some(RefusalId(Serial::new(n)));
    JobId: |id| id.0.number(), |n| Some(JobId(Serial::new(n)));
    ActionId: |id| id.0.number(), |n| Some(ActionId(Serial::new(n)));
    DeliveryStatus: |status| position(&STATUSES, status), |n| STATUSES.get(n as usize).copied();
    Kept: |kept| position(&KEPT, kept), |n| KEPT.get(n as usize).copied();
}

macro_rules! text_columns {
    ($($type:ty: |$model:ident| $to:expr, |$text:ident| $from:expr;)*) => {$(
        impl ToColumn for $type {
            fn to_column(&self) -> Value<'_> {
                let $model = self;
                Value::Text($to)
            }
        }

        impl FromColumn for $type {
            fn from_column(value: Value) -> Option<Self> {
                let Value::Text($text) = value else { return None };
                $from
            }
        }
    )*};
}

text_columns! {
    String: |text| text.into(), |text| Some(text.into_owned());
    Name: |name| Cow::Borrowed(name), |text| text.parse().ok();
    Headers: |headers| headers.as_text().into(), |text| Some(Headers::from_text(text.into_owned()));
    IdempotencyKey: |key| key.to_string().into(), |text| text.parse().ok();
}

impl ToColumn for str {
    fn to_column(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl ToColumn for Vec<u8> {
    fn to_column(&self) -> Value<'_> {
        Value::Blob(self.into())
    }
}

impl FromColumn for Vec<u8> {
    fn from_column(value: Value) -> Option<Self> {
        let Value::Blob(bytes) = value else { return None };
        Some(bytes.into_owned())
    }
}

/// A value kept as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToColumn for Json<T> {
    fn to_column(&self) -> Value<'_> {
        serde_json::to_string(&self.0).map_or(Value::Null, |text| Value::Text(text.into()))
    }
}

impl<T: DeserializeOwned> FromColumn for Json<T> {
    fn from_column(value: Value) -> Option<Self> {
        let Value::Text(text) = value else { return None };
        serde_json::from_str(&text).ok().map(Json)
    }
}

impl<T: ToColumn + ?Sized> ToColumn for &T {
    fn to_column(&self) -> Value<'_> {
        T::to_column(self)
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    fn to_column(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_column)
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    fn from_column(value: Value) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_column(value).map(Some) }
    }
}
