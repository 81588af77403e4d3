//! The one content diff behind webhooks, polling and reconciliation. Pure.
//!
//! A read is first *judged*: each part gets a visibility, which gives the next ledger and the Context. The two
//! ledgers are then *compared*. Neither timestamps nor the order of arrival decide whether something changed.

mod accounts;
mod assignment;
mod bodies;
mod choice;
mod comparison;
mod judgement;
mod metadata;
mod orders;
mod other_instance;
mod past_write;
mod prose;
mod retractions;
pub mod schedule;
mod texts;
pub mod triage;
mod waking;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::accounts::{Insiders, accounts, requesters};
pub use self::orders::Orders;
pub use self::past_write::PastWrite;
pub use self::texts::text_name;
use crate::context::blocks::Context;
use crate::context::ledger::Ledger;
use crate::context::trust::{Admission, Policy};
use crate::context::{attachments, render, visible};
use crate::forgetting::{Fingerprinter, Memory, Review};
use crate::model::ids::{GroupId, GroupRole, ItemNumber, NodeId};
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Roles, Snapshot};
use crate::model::write::Receipt;

/// All that consumers know of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Assign,
    Unassign,
    Mention {
        stop: bool,
    },
    /// `@braid forget`.
    Forget,
    /// `@braid start`.
    Start,
    /// `@braid status`.
    Status,
    /// `@braid use`.
    Use,
    /// `@braid review`, which is a mention to the reviewer.
    Review,
    /// `automatic`: no person is behind it, so only a few in a row may start a turn.
    Wake {
        automatic: bool,
    },
    Invalidate(Timing),
    Lifecycle {
        grants_turn: bool,
    },
    OriginEcho,
    Noop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    Now,
    Debounced,
    NextTurn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// What it is to every group but the one that made it.
    pub kind: EventKind,
    /// The group whose agent made it, if one did.
    pub by: Option<GroupId>,
    /// The Event Reference: what changed, where and by whom, in one line with no prose from GitHub.
    pub reference: String,
    /// The parts concerned. An invalidation that names some matters only to a session that holds one.
    pub keys: Vec<Key>,
    /// A trusted person's new comment or mention, to react to.
    pub subject: Option<NodeId>,
    /// Why it is a [`EventKind::Noop`].
    pub ignore_reason: Option<IgnoreReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum IgnoreReason {
    #[strum(to_string = "an outsider never starts or interrupts a turn")]
    Outsider,
    #[strum(to_string = "one agent never wakes another")]
    OtherAgent,
    #[strum(to_string = "another Braid serves this repository, and one never wakes the other")]
    OtherInstance,
    #[strum(to_string = "only a bot's comments and reviews can wake an agent")]
    Bot,
    #[strum(to_string = "their role is below trust.mention")]
    MayNotMention,
    #[strum(to_string = "the thread is resolved, so the agent cannot read it")]
    ResolvedThread,
    #[strum(to_string = "the handle is only in code, a quote or hidden text")]
    NotInProse,
    #[strum(to_string = "a title starts nothing, so write the mention in a comment")]
    InTitle,
    #[strum(to_string = "nothing visible changed")]
    Invisible,
    #[strum(to_string = "an approval without words asks for nothing")]
    BareApproval,
    #[strum(to_string = "it opens by addressing only other people")]
    ForOthers,
    #[strum(to_string = "the profile has wake = \"mention\", and it is no mention")]
    NoMention,
}

/// A read, and what is needed to make sense of it.
pub struct Evidence<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot,
    /// An account that is missing is presumed to be an outsider's.
    pub roles: &'a Roles,
    pub ledger: &'a Ledger,
    /// Braid's recent writes to the item and its linked Issues.
    pub past_writes: &'a [PastWrite],
    /// What the linked Issues admitted in their own right.
    pub inherited: &'a BTreeMap<ItemNumber, Admission>,
    /// The item's texts in which an outsider's mention was dismissed without a read.
    pub dismissed: &'a [Part],
    /// The group whose worktree made the pull request's head commit.
    pub head_maker: Option<GroupId>,
    pub memory: &'a Memory,
    pub fingerprinter: &'a Fingerprinter,
    pub cache: &'a visible::Cache,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub ledger: Ledger,
    pub context: Context,
    pub changes: Vec<Change>,
    /// Parts whose unserved events no longer ask for anything.
    pub withdrawn: Vec<Key>,
    /// Braid's comments on the item, by the operation in their marker.
    pub markers: BTreeMap<String, Receipt>,
    pub authorship: Authorship,
    /// What was taken back, and what repeats it.
    pub review: Review,
    pub orders: Orders,
}

/// Who stands behind the item itself.
#[derive(Clone, Copy, Debug)]
pub struct Authorship {
    pub opened_by_trusted: bool,
    /// The description as it reads now is a trusted person's, and not an agent's or a bot's.
    pub described_by_trusted_person: bool,
}

pub fn observe(evidence: &Evidence) -> Observation {
    let ledger = judgement::without_wrong_presumptions(evidence);
    let evidence = &Evidence {
        ledger: &ledger,
        ..*evidence
    };
    let mut judged = judgement::judge(evidence);
    let review = retractions::review(evidence, &judged);
    retractions::apply(&review, &mut judged);
    let (mut changes, withdrawn) = comparison::compare(evidence, &judged);
    changes.extend(retractions::mending(evidence, &review));
    let mut context = render::render(evidence.snapshot, &judged.ledger, &judged.texts);
    context.attachments = attachments::shown(evidence.snapshot, &judged.texts, |item, part| {
        judgement::is_a_trusted_persons(evidence, item, part)
    });
    let item = &evidence.snapshot.item;
    let describer = judged.levels.get(&Key(item.number, Part::Description));
    let authorship = Authorship {
        opened_by_trusted: evidence.level(item.description.author.as_ref()).is_trusted(),
        described_by_trusted_person: describer.is_some_and(|level| level.is_person()),
    };
    Observation {
        orders: orders::find(evidence, &judged),
        ledger: judged.ledger,
        context,
        changes,
        withdrawn,
        markers: judged.markers,
        authorship,
        review,
    }
}

impl Change {
    pub fn new(kind: EventKind, reference: String) -> Self {
        Self {
            kind,
            by: None,
            reference,
            keys: Vec::new(),
            subject: None,
            ignore_reason: None,
        }
    }

    /// What the change is to a group in this role. `None` if it is none of that group's business.
    pub fn for_role(&self, role: GroupRole) -> Option<Self> {
        use EventKind::{Forget, Invalidate, Mention, Review, Unassign};
        let kind = match (role, self.kind) {
            (GroupRole::Main, Review) => return None,
            (GroupRole::Main, kind) => kind,
            (GroupRole::Reviewer, Review) => Mention { stop: false },
            // A changed Issue outdates a review that is under way, and asks for no new one.
            (GroupRole::Reviewer, Invalidate(Timing::Debounced)) => Invalidate(Timing::Now),
            (GroupRole::Reviewer, kind @ (Invalidate(_) | Mention { stop: true } | Unassign | Forget)) => {
                kind
            }
            (GroupRole::Reviewer, _) => return None,
        };
        Some(Self { kind, ..self.clone() })
    }

    /// To the group that made it, any change is only an echo.
    pub fn as_heard_by(&self, group: GroupId) -> Self {
        let mut change = self.clone();
        if self.by == Some(group) {
            change.kind = EventKind::OriginEcho;
            change.ignore_reason = None;
        }
        change
    }
}
