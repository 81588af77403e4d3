//! Failures, sorted by what the caller can do about them.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its text is safe to publish, unless it came from loading credentials, which names their files.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The item or comment was deleted or transferred, or never existed. The repository is still in sight.
    Gone,
    /// GitHub will give the same answer again.
    Refused,
    /// The credential, the installation or the repository is lost. It may return.
    Unauthorized,
    /// It was certainly not applied, and may work later.
    Transient,
    /// A write that may have been applied.
    Uncertain,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// GitHub tells some refusals apart only by their wording. `phrase` is in lower case.
    pub(super) fn says(&self, phrase: &str) -> bool {
        self.message.to_lowercase().contains(phrase)
    }
}

/// Turns [`ErrorKind::Gone`] into `None`, for things that need not exist.
pub(super) fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::Gone => Ok(None),
        other => other.map(Some),
    }
}

/// Gives `None` for what the credential may not read, or the host does not have.
pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind, ErrorKind::Refused | ErrorKind::Gone) => Ok(None),
        other => other.map(Some),
    }
}

/// GitHub's own words, on one line of bounded length.
pub(super) fn excerpt(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(300)
        .collect()
}
