//! What the server and its clients agree on: the model, the config, the API and the signature schemes.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

pub mod api;
pub mod archive;
pub mod config;
mod headers;
mod ids;
pub mod limits;
pub mod model;
mod name;
pub mod readable;
mod secret;
pub mod signature;
mod spelling;
mod text_form;
mod time;

pub use headers::{Headers, OWN_HEADER_PREFIX, OWN_HEADERS, TRANSPORT_HEADERS};
pub use ids::{ActionId, Cursor, DeliveryId, EventId, HubNumber, IdempotencyKey, JobId, RefusalId, Serial};
pub use name::Name;
pub use readable::Readable;
pub use secret::{Secret, is_invisible};
pub use spelling::closest;
pub use text_form::ParseError;
pub use time::{Period, Timestamp};
