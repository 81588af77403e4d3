//! What a group must do on disk before its next turn.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cleaning {
    pub scope: CleaningScope,
    /// It rises each time that more is asked, so that a cleaning which began earlier does not count as this one.
    pub serial: u32,
    /// Set after a failure.
    pub retry_at: Option<Time>,
}

/// Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CleaningScope {
    /// Look through the commits and files again, since a turn may have changed them.
    SearchOnly,
    /// Delete the sessions' histories, and take what is lost out of the notes.
    Repetitions,
    /// Empty the notes.
    Everything,
}
