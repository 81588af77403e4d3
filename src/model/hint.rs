//! What a webhook or a poll is worth: a reason to read.

use serde::{Deserialize, Serialize};

use super::ids::{CommentId, CommitId, Digest, ItemNumber, NodeId};
use super::part::{Key, Part, source_digest};
use super::snapshot::{Account, Snapshot};
use super::time::Time;

/// A reason to read something again. It is never taken as the truth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub target: Target,
    pub sign: Sign,
    /// It could activate an item that Braid does not follow.
    pub summons: bool,
    pub sender: Option<Account>,
    pub expect: Option<Expected>,
    /// The comment that the sender has deleted. No read says who did.
    #[serde(default)]
    pub deleted: Option<CommentId>,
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

/// What was seen. It decides whether an outsider can be behind the hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// Anything that is not named below.
    Change,
    /// The sender wrote or edited a text.
    Text,
    /// The sender wrote or edited this text, and it holds the handle.
    Mention(Part),
    /// A poll saw an edit or a deletion, and lists do not say who made it. The sender, if any, is the text's author.
    Unattributed,
    /// A poll met the item with Braid's label or assignee, which may have been there for long.
    Labelled,
    /// A poll saw only the item's date or its number of comments move, as any comment makes them.
    Activity,
}

/// What a read should now show. GitHub's reads can lag behind its webhooks and lists, so a read that does not show
/// it is repeated for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// A description or comment whose source has this digest.
    Text(Key, Digest),
    /// Braid's label or assignee on this item, with a timeline event from this time or later.
    Handover(ItemNumber, Time),
    #[serde(untagged)]
    Comment(CommentId),
}

impl Hint {
    pub fn about(target: Target) -> Self {
        Self {
            target,
            sign: Sign::Change,
            summons: false,
            sender: None,
            expect: None,
            deleted: None,
        }
    }
}

impl Expected {
    /// `assigned_at` is when Braid's label or assignee was last applied to the snapshot's item.
    pub fn is_met(self, snapshot: &Snapshot, assigned_at: Option<Time>) -> bool {
        match self {
            Self::Comment(id) => snapshot.items().any(|item| item.comment(id).is_some()),
            Self::Handover(item, since) => item != snapshot.item.number || assigned_at >= Some(since),
            Self::Text(Key(number, part), digest) => {
                // The Issue is no longer linked, so there is nothing to wait for.
                let Some(item) = snapshot.items().find(|item| item.number == number) else {
                    return true;
                };
                let text = match part {
                    Part::Comment(id) => item.comment(id).map(|comment| &comment.text),
                    _ => Some(&item.description),
                };
                text.is_some_and(|text| source_digest(&text.body) == digest)
            }
        }
    }

    /// After a second edit, the text of the first will never be read.
    pub fn replaces(self, earlier: Self) -> bool {
        match (self, earlier) {
            (Self::Text(key, _), Self::Text(earlier_key, _)) => key == earlier_key,
            _ => self == earlier,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expected_comment_is_stored_as_its_bare_id() {
        let id = CommentId::Inline(7);
        let stored = serde_json::to_string(&id).unwrap();
        assert_eq!(serde_json::to_string(&Expected::Comment(id)).unwrap(), stored);
        assert_eq!(
            serde_json::from_str::<Expected>(&stored).unwrap(),
            Expected::Comment(id)
        );
    }
}
