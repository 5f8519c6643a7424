//! What happens to a request before it reaches a hub. On the edge this is the Worker's part.

mod fleet;
mod gate;
mod merge;
mod metrics;
mod screen;
pub mod upload;

pub use fleet::{Fleet, Hubs};
pub use gate::{Entry, Gate};
pub(crate) use metrics::metrics;
pub use screen::{Directory, Flood, Hint, Screen, Screened};
use switchboard_shared::api::{ApiError, ErrorCode};

use crate::Response;

pub fn unknown_source() -> ApiError {
    ErrorCode::NotFound.because("There is no such source. Check the address against the Sources screen.")
}

pub fn healthy() -> Response {
    Response::bytes("text/plain", "ok\n")
}

pub(crate) fn openapi() -> Response {
    Response::bytes(Response::JSON, include_str!("../../../../docs/openapi.json"))
}
