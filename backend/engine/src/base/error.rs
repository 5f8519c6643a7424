use switchboard_shared::{
    api::{ApiError, ErrorCode},
    closest,
};

/// Why the engine could not do what it was asked.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request cannot be done. Nothing is wrong with the server.
    #[error(transparent)]
    Refused(#[from] ApiError),
    /// The database failed, as on a full disk. Trying again may help.
    #[error("{0}")]
    Storage(String),
    /// Stored data cannot be read. Trying again will not help.
    #[error("the database is damaged: {0}")]
    Damaged(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::Damaged(what.to_string())
    }
}

/// For a read that the caller can do without if the data is damaged. Any other error may pass, so it stays an error.
pub fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Damaged(_)) => Ok(None),
        read => read.map(Some),
    }
}

/// JSON that the engine stored itself. The message could quote a secret, so only its kind is kept.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(format_args!("a stored value cannot be read ({:?})", error.classify()))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refused) => refused,
            cause => ErrorCode::Unavailable.because(format!(
                "The server cannot use its storage: {cause}. Nothing was stored; try again."
            )),
        }
    }
}

pub(crate) fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Result<T> {
    Err(code.because(message).into())
}

/// "; did you mean x?" if one of `known` is close to `given`, else the list of them.
pub(crate) fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest(given, known.iter().copied()) {
        Some(closest) => format!("; did you mean {closest}?"),
        None if known.is_empty() => "; there are none yet.".to_owned(),
        None => format!("; there are {}.", known.iter().take(12).copied().collect::<Vec<_>>().join(", ")),
    }
}
