//! Exit codes, and which error gives which.

use std::process::ExitCode;

use switchboard_shared::api::ErrorCode;

use crate::client::ClientError;

/// For `--help` and the man page.
pub const CODES: &str = "\
Exit codes:
  0    done
  1    it failed, or a check did not hold
  2    the command line is wrong, or --yes is needed
  3    the server cannot be reached, or is unavailable
  4    the token is missing or wrong, or may not do this
  5    no such thing
  6    the config is invalid
  7    it cannot be done in the server's present state
  130  interrupted";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
    Denied = 4,
    NotFound = 5,
    InvalidConfig = 6,
    Conflict = 7,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    exit: Exit,
    message: String,
}

impl Exit {
    /// An error that ends the program with this code.
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Failure { exit: self, message: message.into() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Failure>() {
            return failure.exit;
        }
        match error.downcast_ref::<ClientError>() {
            Some(ClientError::Unreachable { .. } | ClientError::NotSwitchboard { .. }) => Self::Unreachable,
            Some(ClientError::Refused(refusal)) => match refusal.code {
                ErrorCode::BadRequest => Self::Usage,
                ErrorCode::Unavailable => Self::Unreachable,
                ErrorCode::Unauthorized | ErrorCode::Forbidden => Self::Denied,
                ErrorCode::NotFound => Self::NotFound,
                ErrorCode::InvalidConfig => Self::InvalidConfig,
                ErrorCode::Conflict | ErrorCode::StalePlan | ErrorCode::WouldDiscard => Self::Conflict,
                _ => Self::Failed,
            },
            Some(ClientError::Unsendable(_)) | None => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
