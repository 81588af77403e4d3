//! What an agent may write, and where.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::request::Action;
use crate::config::Reach;
use crate::model::ids::ItemNumber;
use crate::model::snapshot::{Item, State};

/// How a refusal ends, so that the agent can tell people what would lift it.
pub const WIDER_REACH: &str =
    "The operator can widen this for trusted people's items, with `reach = \"repository\"` on the profile";

/// What one turn may write. It is decided when the turn starts, and stored with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    /// The turn is on a fork's pull request. The code that it runs may be a stranger's, and can use whatever the
    /// agent can. So it may comment, reply and review on that pull request, and nothing else.
    Fork,
    /// The same for an outsider's pull request whose branch is in this repository, except that it may also push.
    OutsidersBranch,
    /// It may comment, reply and review on its pull request, and nothing else.
    Reviewer,
    /// It may change its own item and the related ones, and comment anywhere.
    Related,
    /// It may change every item, and open a pull request from any branch that is not protected.
    Repository,
}

/// The item that a turn is on, and those that it has reach over.
pub struct Items {
    pub own: ItemNumber,
    /// Those that a trusted link joins to it, and those that its agent created.
    pub related: BTreeSet<ItemNumber>,
}

/// The agent may not make this write. The message says why, and what it may do instead.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("refused: {0}")]
pub struct Refusal(pub String);

/// Who linked a pull request to an Issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkMaker {
    /// Someone used GitHub's Development panel or its API, which takes write access.
    Collaborator,
    /// A trusted person wrote `Closes #12` in a trusted person's pull request.
    TrustedText,
    /// An agent, a bot or an outsider wrote it.
    OtherText,
}

impl Authority {
    pub fn of(item: &Item, author_is_trusted: bool, reach: Reach) -> Self {
        if let Some(pull) = &item.pull {
            if pull.is_from_fork() {
                return Self::Fork;
            }
            if !author_is_trusted {
                return Self::OutsidersBranch;
            }
        }
        if reach == Reach::Repository && author_is_trusted {
            Self::Repository
        } else {
            Self::Related
        }
    }

    /// The authority of a turn that serves a mention. Whoever wrote a merged pull request, the team has accepted its
    /// code, and may ask for a backport.
    pub fn for_mention(self, state: State) -> Self {
        if state == State::Merged && self.is_on_strangers_code() {
            return Self::Related;
        }
        self
    }

    pub fn may_push(self) -> bool {
        !matches!(self, Self::Fork | Self::Reviewer)
    }

    /// Whether the turn works on code that no trusted person has written.
    pub fn is_on_strangers_code(self) -> bool {
        matches!(self, Self::Fork | Self::OutsidersBranch)
    }

    /// The one rule for `braid gh`: whether a turn on `items.own` may do `action` to `target`.
    pub fn permits(self, items: &Items, action: &Action, target: ItemNumber) -> Result<(), Refusal> {
        let own = items.own;
        let is_comment = matches!(action, Action::Comment { .. } | Action::Reply { .. });
        if target == own && (is_comment || matches!(action, Action::Review(_))) {
            return Ok(());
        }
        if self == Self::Reviewer {
            return Err(Refusal(format!(
                "a reviewer may only review, comment and reply, and only on #{own}. Say there what else should be done"
            )));
        }
        if self.is_on_strangers_code() {
            return Err(Refusal(format!(
                "#{own} is a fork's or an outsider's pull request, so its agent may only comment, reply and review there. \
                 Say in a comment what else should be done. Not even `reach = \"repository\"` on the profile lifts this"
            )));
        }
        let is_in_reach = self == Self::Repository || target == own || items.related.contains(&target);
        if is_comment || is_in_reach {
            return Ok(());
        }
        Err(Refusal(format!(
            "no trusted person has linked #{target} to #{own}, and this agent did not create it, so the agent may \
             only comment there. {WIDER_REACH}"
        )))
    }
}

impl LinkMaker {
    /// The maker of a link that a read has found. `earlier` is what the previous read decided.
    ///
    /// A `Closes #12` line keeps the maker that it had when it was first seen. Otherwise an agent could add the line,
    /// and gain reach as soon as a person fixed a typo elsewhere in the description.
    pub fn of(is_manual: bool, earlier: Option<Self>, description_is_trusted: bool) -> Self {
        if is_manual {
            return Self::Collaborator;
        }
        match earlier {
            Some(maker @ (Self::TrustedText | Self::OtherText)) => maker,
            Some(Self::Collaborator) | None if description_is_trusted => Self::TrustedText,
            Some(Self::Collaborator) | None => Self::OtherText,
        }
    }

    pub fn gives_reach(self) -> bool {
        self != Self::OtherText
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ids::CommentId;

    const OWN: ItemNumber = ItemNumber(1);
    const RELATED: ItemNumber = ItemNumber(2);
    const OTHER: ItemNumber = ItemNumber(3);

    /// The items to which a turn with this authority may do `action`.
    fn reach(authority: Authority, action: &Action) -> Vec<ItemNumber> {
        let items = Items {
            own: OWN,
            related: BTreeSet::from([RELATED]),
        };
        let mut allowed = Vec::new();
        for target in [OWN, RELATED, OTHER] {
            match authority.permits(&items, action, target) {
                Ok(()) => allowed.push(target),
                Err(Refusal(why)) => assert!(why.contains("reach = \"repository\""), "{why}"),
            }
        }
        allowed
    }

    #[test]
    fn only_a_strangers_code_is_kept_from_commenting_elsewhere() {
        let id = CommentId::Inline(1);
        for action in [
            Action::Comment { body: "Hi".into() },
            Action::Reply {
                id,
                body: "Hi".into(),
            },
        ] {
            assert_eq!(reach(Authority::Fork, &action), [OWN]);
            assert_eq!(reach(Authority::OutsidersBranch, &action), [OWN]);
            assert_eq!(reach(Authority::Related, &action), [OWN, RELATED, OTHER]);
            assert_eq!(reach(Authority::Repository, &action), [OWN, RELATED, OTHER]);
        }
    }

    #[test]
    fn every_other_write_needs_reach() {
        let id = CommentId::Conversation(1);
        for action in [
            Action::EditComment {
                id,
                body: "Hi".into(),
            },
            Action::DeleteComment { id },
            Action::Hide { id, reason: None },
            Action::Resolve { id, resolved: true },
            Action::Edit(Default::default()),
            Action::Close { reason: None },
            Action::Reopen,
            Action::Draft { draft: false },
            Action::EnsurePull(Default::default()),
        ] {
            assert_eq!(reach(Authority::Fork, &action), []);
            assert_eq!(reach(Authority::OutsidersBranch, &action), []);
            assert_eq!(reach(Authority::Related, &action), [OWN, RELATED]);
            assert_eq!(reach(Authority::Repository, &action), [OWN, RELATED, OTHER]);
        }
    }

    #[test]
    fn a_keyword_link_keeps_its_first_maker() {
        use LinkMaker::{Collaborator, OtherText, TrustedText};
        for (is_manual, earlier, description_is_trusted, maker) in [
            (true, None, false, Collaborator),
            (true, Some(OtherText), false, Collaborator),
            (false, None, true, TrustedText),
            (false, None, false, OtherText),
            (false, Some(TrustedText), false, TrustedText),
            (false, Some(OtherText), true, OtherText),
            (false, Some(Collaborator), false, OtherText),
        ] {
            assert_eq!(LinkMaker::of(is_manual, earlier, description_is_trusted), maker);
        }
    }
}
