use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Problem;

/// The body of every answer that is not a success.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: ErrorCode,
    /// A sentence with the cause and the fix.
    pub message: String,
    /// For `invalid_config`: each place that is wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    BadRequest,
    /// The token or signature is missing or wrong.
    Unauthorized,
    /// The read-only token cannot do this.
    Forbidden,
    NotFound,
    MethodNotAllowed,
    UploadStalled,
    /// It cannot be done in the present state.
    Conflict,
    /// The config changed since the plan was made.
    StalePlan,
    /// The config would leave waiting deliveries with nowhere to go.
    WouldDiscard,
    TooLarge,
    HeadersTooLarge,
    InvalidConfig,
    /// Try again later.
    Unavailable,
}

impl ErrorCode {
    pub fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::UploadStalled => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict | Self::StalePlan | Self::WouldDiscard => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::InvalidConfig => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn because(self, message: impl Into<String>) -> ApiError {
        ApiError { code: self, message: message.into(), problems: Vec::new() }
    }
}

impl ApiError {
    pub fn invalid_config(problems: Vec<Problem>) -> Self {
        let listed: Vec<_> = problems
            .iter()
            .map(|problem| format!("{}: {}", problem.path.join("."), problem.message))
            .collect();
        let message = format!("Nothing was changed. {}", listed.join(" "));
        Self { code: ErrorCode::InvalidConfig, message, problems }
    }
}
