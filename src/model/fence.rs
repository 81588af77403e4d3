//! The mark on a turn that must end.

use serde::{Deserialize, Serialize};

/// Why a turn was cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Fence {
    #[strum(to_string = "text that it was given has been edited, deleted or hidden")]
    Invalidated,
    #[strum(to_string = "Braid was told to forget")]
    Forgotten,
    #[strum(to_string = "a maintainer said stop")]
    Stopped,
    #[strum(to_string = "the item was taken from Braid")]
    Unassigned,
    #[strum(to_string = "the item was deleted or transferred")]
    Gone,
    #[strum(to_string = "the agent was silent for limits.stall_seconds")]
    Stalled,
    #[strum(to_string = "it ran for limits.turn_seconds")]
    Overran,
    #[strum(to_string = "Braid is stopping")]
    Shutdown,
    #[strum(to_string = "Braid's record of the item was damaged")]
    Damaged,
    #[strum(to_string = "the conversation was locked")]
    Locked,
}

impl Fence {
    /// Whether writes that the turn has already recorded must not be sent.
    pub fn revokes(self) -> bool {
        matches!(
            self,
            Self::Invalidated
                | Self::Forgotten
                | Self::Stopped
                | Self::Unassigned
                | Self::Gone
                | Self::Locked
        )
    }
}
