//! What Braid's own writes look like when they come back in a read.

use serde::{Deserialize, Serialize};

use crate::context::ledger::Part;
use crate::context::snapshot::State;
use crate::ids::{CommentId, Digest, ItemNumber};
use crate::time::Time;

/// A write that was sent, or may have been.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Made by the group that this read is for.
    pub own: bool,
    pub item: ItemNumber,
    pub effects: Vec<Effect>,
    /// The comment that it is known to have created, and when.
    pub created: Option<(CommentId, Time)>,
    /// GitHub's lists have had time to show it, so its absence means that it was deleted.
    pub listed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// A new comment with this source, which its marker makes unique.
    Created(Digest),
    Wrote(Part, Digest),
    Removed(Part),
    Hid(CommentId, bool),
    /// The thread, by the digest of its id.
    Resolved(Digest, bool),
    Became(State),
    /// A pull request was linked, which also takes its Development branch off the Issue.
    Linked,
}
