//! What a webhook or a poll is worth: a reason to read.

use serde::{Deserialize, Serialize};

use crate::context::snapshot::Account;
use crate::ids::{CommentId, CommitId, ItemNumber, NodeId};

/// A reason to read something again. It is never taken as the truth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub target: Target,
    /// It could activate an item that Braid does not follow.
    pub summons: bool,
    pub sender: Option<Account>,
    /// A comment that should now be listed. A read without it is lagging, unless it was deleted since.
    pub expect: Option<CommentId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Item(ItemNumber),
    /// The pull requests whose head this is.
    Commit(CommitId),
    Node(NodeId),
    /// The repository or the installation, or something unknown that names no item.
    Repository,
}

impl Hint {
    pub fn about(target: Target) -> Self {
        Self { target, summons: false, sender: None, expect: None }
    }
}
