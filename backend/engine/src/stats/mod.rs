//! Counters, recent activity and the feed of changes. Only facts change them.

mod activity;
mod counters;
mod feed;
mod id_lead;

pub use activity::Activity;
pub use counters::Counters;
pub use feed::{Change, Feed, Since};
