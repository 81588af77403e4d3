//! How a command fails: a cause, a next step and an exit code.

use std::fmt::Display;
use std::process::ExitCode;

use super::output::{self, BAD, STRONG};
use crate::config;

/// An error that chooses its exit code or names a next step. Any other error exits with 1.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    exit: Exit,
    cause: String,
    next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    /// Bad usage or configuration.
    Usage = 2,
    /// The agent's turn is stale, and it must stop.
    Fenced = 3,
    /// The write is recorded but GitHub has not confirmed it. It must not be repeated.
    Unconfirmed = 4,
}

impl Failure {
    pub fn new(exit: Exit, cause: impl Display) -> Self {
        // The alternate form of an `anyhow::Error` includes its causes.
        Self {
            exit,
            cause: format!("{cause:#}"),
            next: None,
        }
    }

    pub fn failed(cause: impl Display) -> Self {
        Self::new(Exit::Failed, cause)
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::new(Exit::Usage, cause)
    }

    pub fn next_step(&self) -> Option<&str> {
        self.next.as_deref()
    }

    #[must_use]
    pub fn next(self, step: impl Into<String>) -> Self {
        Self {
            next: Some(step.into()),
            ..self
        }
    }
}

impl From<config::Error> for Failure {
    fn from(error: config::Error) -> Self {
        let next = match error {
            config::Error::Invalid { .. } => "correct the file, then run `braid config check`",
            config::Error::Unreadable { .. } | config::Error::TooLarge { .. } => {
                "check the path, or create an instance with `braid setup`"
            }
        };
        Self::usage(error).next(next)
    }
}

pub(super) fn report(error: &anyhow::Error) -> ExitCode {
    // The reader has taken all that it wants, as `head` does.
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    let failure = error.downcast_ref::<Failure>();
    output::note(format_args!("{BAD}error:{BAD:#} {error:#}"));
    if let Some(next) = failure.and_then(Failure::next_step) {
        output::note(format_args!(" {STRONG}next:{STRONG:#} {next}"));
    }
    ExitCode::from(failure.map_or(Exit::Failed, |failure| failure.exit) as u8)
}
