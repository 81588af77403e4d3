//! What a session may push. Pure.

use crate::model::ids::ItemNumber;
use crate::model::snapshot::{Snapshot, State};

/// One ref that a push would change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    /// Such as `refs/heads/topic`.
    pub name: String,
    pub is_deletion: bool,
}

/// Why a push is refused, as git prints it to the agent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PushRefusal {
    #[error("an Issue's agent cannot push; `braid gh pr ensure` hands the change to one that can")]
    Issue,
    #[error("this pull request comes from a fork, so its agent cannot push")]
    Fork,
    #[error("a reviewer cannot push")]
    Reviewer,
    #[error("#{0} is {1}, so its agent cannot push")]
    NotOpen(ItemNumber, State),
    #[error("`{0}` is the default branch, which no agent may push to, even as a pull request's head")]
    DefaultBranch(String),
    #[error("`{0}` is a protected branch, which no agent may push to, even as a pull request's head")]
    Protected(String),
    #[error("an agent cannot delete a branch or a tag")]
    Deletion,
    #[error("an agent cannot push a tag")]
    Tag,
    #[error("this agent may push only to its pull request's branch, `{0}`")]
    OtherRef(String),
}

/// The one branch that the item's agent may push to, provided that it is not protected.
pub fn own_branch(snapshot: &Snapshot) -> Result<&str, PushRefusal> {
    let item = &snapshot.item;
    let pull = item.pull.as_ref().ok_or(PushRefusal::Issue)?;
    if pull.is_from_fork() {
        return Err(PushRefusal::Fork);
    }
    if item.state != State::Open {
        return Err(PushRefusal::NotOpen(item.number, item.state));
    }
    let default_branch = snapshot.repository.default_branch.as_ref();
    if default_branch.is_some_and(|branch| branch.name == pull.head.name) {
        return Err(PushRefusal::DefaultBranch(pull.head.name.clone()));
    }
    Ok(&pull.head.name)
}

pub(super) fn permits(own_branch: &str, update: &Update) -> Result<(), PushRefusal> {
    if update.is_deletion {
        return Err(PushRefusal::Deletion);
    }
    if update.name.starts_with("refs/tags/") {
        return Err(PushRefusal::Tag);
    }
    if update.name.strip_prefix("refs/heads/") != Some(own_branch) {
        return Err(PushRefusal::OtherRef(own_branch.to_owned()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_own_branch_may_move() {
        let other = Err(PushRefusal::OtherRef("topic".into()));
        for (name, is_deletion, expected) in [
            ("refs/heads/topic", false, Ok(())),
            ("refs/heads/topic", true, Err(PushRefusal::Deletion)),
            ("refs/heads/main", true, Err(PushRefusal::Deletion)),
            ("refs/tags/topic", false, Err(PushRefusal::Tag)),
            ("refs/heads/main", false, other.clone()),
            ("refs/heads/Topic", false, other.clone()),
            ("refs/heads/topic/more", false, other.clone()),
            ("refs/heads/refs/heads/topic", false, other.clone()),
            ("refs/notes/topic", false, other.clone()),
            ("refs/pull/1/head", false, other.clone()),
            ("topic", false, other.clone()),
            ("HEAD", false, other),
        ] {
            let update = Update {
                name: name.into(),
                is_deletion,
            };
            assert_eq!(permits("topic", &update), expected, "{update:?}");
        }
    }
}
