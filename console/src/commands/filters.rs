//! The flags that narrow lists and bulk actions, and the parsers of their values.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;
use switchboard_shared::{
    Name, Timestamp,
    model::{DeliveryFilter, DeliveryStatus, EventFilter, Order},
};

use crate::text;

/// Parses one of an enum's names, and lists them in help and completions.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// Which events, by where they come from and what they are.
#[derive(Debug, Clone, clap::Args)]
pub struct Kind {
    /// Only events from this source
    #[arg(long, value_name = "NAME", group = "filter")]
    pub source: Option<Name>,
    /// Only events of this type; * stands for any text
    #[arg(long = "type", value_name = "PATTERN", group = "filter", value_parser = not_blank)]
    pub event_type: Option<String>,
}

#[derive(Debug, Clone, clap::Args)]
struct Window {
    /// Only events received since this time: 2h (ago), today, "yesterday 14:00", 2027-01-02, or RFC 3339
    #[arg(long, value_name = "TIME", group = "filter", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only events received before this time
    #[arg(long, value_name = "TIME", group = "filter", value_parser = parse_time)]
    until: Option<Timestamp>,
}

/// Any number of the flags in this file may be given together.
pub fn group() -> clap::ArgGroup {
    clap::ArgGroup::new("filter").multiple(true)
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Filter", group = group())]
pub struct DeliveryFlags {
    /// Only deliveries with this status
    #[arg(long, group = "filter", value_parser = one_of::<DeliveryStatus>())]
    status: Option<DeliveryStatus>,
    /// Only deliveries to this destination
    #[arg(long, alias = "to", value_name = "NAME", group = "filter")]
    destination: Option<Name>,
    #[command(flatten)]
    kind: Kind,
    #[command(flatten)]
    window: Window,
    /// Only those with this text in the destination, source, type or sender's id, or with this webhook-id
    #[arg(long, group = "filter", value_parser = not_blank)]
    text: Option<String>,
}

impl From<DeliveryFlags> for DeliveryFilter {
    fn from(flags: DeliveryFlags) -> Self {
        let DeliveryFlags { status, destination, kind, window: Window { since, until }, text } = flags;
        Self { status, destination, source: kind.source, event_type: kind.event_type, since, until, text }
    }
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Filter", group = group())]
pub struct EventFlags {
    #[command(flatten)]
    kind: Kind,
    /// Only the event that its sender gave this id
    #[arg(long, value_name = "ID", group = "filter", value_parser = not_blank)]
    sender_id: Option<String>,
    #[command(flatten)]
    window: Window,
    /// Only those with this text in the body, source, type or sender's id
    #[arg(long, group = "filter", value_parser = not_blank)]
    text: Option<String>,
}

impl From<EventFlags> for EventFilter {
    fn from(flags: EventFlags) -> Self {
        let EventFlags { kind, sender_id, window: Window { since, until }, text } = flags;
        Self { source: kind.source, event_type: kind.event_type, sender_id, since, until, text }
    }
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Sorting {
    /// List the oldest first
    #[arg(long)]
    oldest: bool,
}

impl Sorting {
    pub fn order(self) -> Option<Order> {
        self.oldest.then_some(Order::Oldest)
    }
}

/// An unset shell variable must not widen a bulk action to everything.
pub fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

pub fn parse_time(typed: &str) -> Result<Timestamp, &'static str> {
    text::parse_time(typed, text::now()).ok_or(
        "write how long ago, such as 2h; a local time, such as today, \"yesterday 14:00\" or 2027-01-02; or \
         2027-01-02T14:00:00Z",
    )
}
