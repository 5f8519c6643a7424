//! What happens to a request before it reaches a hub. On the edge this is the Worker's part.

mod auth;
mod failover;
mod merge;
mod prefilter;
mod router;
pub mod upload;

pub use auth::{Auth, Entry};
pub use failover::send_to_its_hub;
pub use prefilter::{Directory, Prefilter};
pub use router::{Hubs, ShardRouter};

use crate::base::Response;
pub use crate::{
    admin::assess,
    intake::{Flood, Hint},
};

/// The answer of `/healthz` when all is well.
pub fn healthy() -> Response {
    Response::bytes("text/plain", "ok\n")
}
