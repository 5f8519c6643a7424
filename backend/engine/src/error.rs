use switchboard_shared::api::{ApiError, ErrorCode};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request cannot be done. Nothing is wrong with the server.
    #[error(transparent)]
    Refused(#[from] ApiError),
    #[error("{0}")]
    Storage(String),
    /// Trying again will not help.
    #[error("the database is damaged: {0}")]
    Damaged(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::Damaged(what.to_string())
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
    let distance = |name: &str| strsim::damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase());
    match known.iter().min_by_key(|name| distance(name)) {
        None => "; there are none yet.".to_owned(),
        Some(closest) if distance(closest) <= (given.len() / 3).clamp(1, 2) => {
            format!("; did you mean {closest}?")
        }
        Some(_) => format!("; there are {}.", known.iter().take(12).copied().collect::<Vec<_>>().join(", ")),
    }
}
