//! What Braid's own writes look like when they come back in a read.

use crate::model::ids::{CommentId, GroupId, ItemNumber};
use crate::model::time::Time;
use crate::model::write::Effect;

/// A write that was sent, or may have been.
#[derive(Clone, Debug, PartialEq)]
pub struct PastWrite {
    /// `None` for the operator.
    pub author: Option<GroupId>,
    /// The name in its marker.
    pub operation: Option<String>,
    pub item: ItemNumber,
    pub effects: Vec<Effect>,
    /// The comment that it is known to have created, and when.
    pub created: Option<(CommentId, Time)>,
    /// GitHub's lists have had time to show it, so its absence means that it was deleted.
    pub listed: bool,
}

impl PastWrite {
    pub fn is_by_an_agent_of(&self, item: ItemNumber) -> bool {
        self.author.is_some_and(|group| group.item == item)
    }
}
