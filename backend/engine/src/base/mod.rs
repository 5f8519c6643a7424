//! What every other module uses: errors, what a host provides, the clock, and a delivery with its states.

mod buffer;
mod clock;
mod delivery;
mod error;
mod fingerprint;
mod host;
mod response;
pub mod sql;
pub mod withheld;

pub use buffer::Buffer;
pub use clock::{Clock, SetBack};
pub use delivery::{AfterTry, Delivery, Marks, Overflow, Progress, State};
pub use error::Error;
pub(crate) use error::{Result, refuse, suggestion, unless_damaged};
pub use fingerprint::Fingerprint;
pub use host::{Host, Limits};
pub use response::Response;

/// The earlier of two times or ids. `Option::min` would choose a missing one.
pub fn earliest<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
