//! The admin API under `/api/v1`. One table in `endpoints` drives the server, the client and the OpenAPI file.

mod endpoints;
mod error;
pub mod openapi;
mod requests;
mod wire;

pub use endpoints::{Call, ROUTES};
pub use error::{ApiError, ErrorCode};
use http::Method;
pub use requests::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub(crate) use wire::strictly;
pub use wire::{Encoded, Route};

pub const PREFIX: &str = "/api/v1";

/// A request, tied to its address and the type of its answer.
///
/// Fields named in the path go there. The rest go in the query of a GET, or the JSON body of a POST.
pub trait Endpoint: Serialize + DeserializeOwned + JsonSchema {
    type Reply: Serialize + DeserializeOwned + JsonSchema;
    const METHOD: Method;
    /// Below [`PREFIX`].
    const PATH: &str;

    fn encode(&self) -> Result<Encoded, serde_json::Error> {
        wire::encode(self)
    }
}

/// Which token an endpoint needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Changes nothing and shows no secret.
    Read,
    Admin,
}

/// The answer of an endpoint that gives bytes instead of JSON.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Raw;
