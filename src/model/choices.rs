//! The closed sets of values that writes take.

use serde::{Deserialize, Serialize};

use super::ids::{Digest, NodeId};

/// Why a comment is hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum HideReason {
    Abuse,
    Duplicate,
    #[value(alias = "off_topic", alias = "off topic")]
    OffTopic,
    Outdated,
    Resolved,
    Spam,
}

/// Why an Issue is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    Completed,
    #[value(name = "not planned", alias = "not-planned", alias = "not_planned")]
    NotPlanned,
    Duplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    Eyes,
    Rocket,
    ThumbsUp,
    Confused,
}

impl Reaction {
    /// Names the write that adds this reaction to `subject`, or removes it. Stored rows are found by this digest, so
    /// its wording must never change.
    pub fn fingerprint(self, subject: &NodeId, present: bool) -> Digest {
        let name = match self {
            Self::Eyes => "Eyes",
            Self::Rocket => "Rocket",
            Self::ThumbsUp => "ThumbsUp",
            Self::Confused => "Confused",
        };
        Digest::of(format!("{} {name} {present}", subject.0))
    }
}
