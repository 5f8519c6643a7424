//! All of Switchboard's behaviour. It does no I/O and reads no clock.
//!
//! A host gives a [`Hub`] the time, a seed and an [`sql::Sql`]. It gets back answers, tries to send
//! and the next time to wake. [`front`] is what happens to a request before it reaches a hub.

// On the edge, a panic takes every request in flight with it.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

pub mod address;
mod admin;
mod error;
mod expr;
pub mod front;
mod hub;
mod intake;
pub mod outbound;
mod response;
mod routing;
mod setup;
pub mod sql;
mod store;
mod withheld;

pub use admin::Hold;
pub use error::Error;
pub use hub::{Answer, Group, Host, Hub, Mail, Turn};
pub use intake::{Arrival, Upload, Webhook};
pub use response::Response;
pub use setup::Rules;

/// The earlier of two times or ids. `Option::min` would choose a missing one.
fn earliest<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
