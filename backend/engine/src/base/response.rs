use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use switchboard_shared::api::{ApiError, ErrorCode};

/// An HTTP answer, for a host to send as it is.
#[derive(Debug, Clone)]
pub struct Response {
    /// The HTTP status.
    pub status: StatusCode,
    /// The value of the Content-Type header.
    pub content_type: Cow<'static, str>,
    /// The whole body.
    pub body: Bytes,
}

impl Response {
    /// The content type of JSON.
    pub const JSON: &str = "application/json";
    /// The content type of an export.
    pub const BINARY: &str = "application/octet-stream";

    /// A 200 with this body.
    pub fn bytes(content_type: impl Into<Cow<'static, str>>, body: impl Into<Bytes>) -> Self {
        Self { status: StatusCode::OK, content_type: content_type.into(), body: body.into() }
    }

    /// A 200 with this value as JSON.
    pub fn json(value: &impl Serialize) -> Self {
        // Our types have string keys and no fallible fields, so this cannot fail.
        Self::bytes(Self::JSON, serde_json::to_vec(value).unwrap_or_default())
    }

    /// The value of the Retry-After header.
    pub fn retry_after(&self) -> Option<&'static str> {
        (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some("5")
    }

    /// Reads what a hub answered.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let unreadable =
            |_| ErrorCode::Unavailable.because("A hub gave an answer that cannot be read. Try again.");
        if self.status.is_success() {
            serde_json::from_slice(&self.body).map_err(unreadable)
        } else {
            Err(serde_json::from_slice(&self.body).unwrap_or_else(unreadable))
        }
    }
}

impl From<ApiError> for Response {
    fn from(error: ApiError) -> Self {
        Self { status: error.code.status(), ..Self::json(&error) }
    }
}

impl From<super::Error> for Response {
    fn from(error: super::Error) -> Self {
        ApiError::from(error).into()
    }
}
