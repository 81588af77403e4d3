//! A pull request's reviewer, and its review loop. `team::rounds` decides whose turn it is.

use std::collections::BTreeSet;

use rusqlite::params;

use super::columns::Coded;
use super::{Observed, Result, Tx};
use crate::group::Phase;
use crate::model::ids::{CommentId, CommitId, Digest, GroupId, GroupRole, ItemKind, ItemNumber};
use crate::model::snapshot::State;
use crate::model::time::Time;
use crate::model::write::{Effect, NewReview};
use crate::team::rounds::{Lull, Next, Rounds};
use crate::telemetry::TraceParent;

impl Tx<'_> {
    /// The digests of the threads that agents have resolved, which with a token GitHub credits to a person.
    pub fn resolved_by_agents(&self, pull: ItemNumber) -> Result<BTreeSet<Digest>> {
        let effects = self
            .sent_writes(pull)?
            .into_iter()
            .flat_map(|write| write.effects);
        let threads = effects.filter_map(|effect| match effect {
            Effect::Resolved(thread, true) => Some(thread),
            _ => None,
        });
        Ok(threads.collect())
    }

    pub(super) fn reviewed_head(&self, pull: ItemNumber) -> Result<Option<CommitId>> {
        let head = self.value("SELECT reviewed_head FROM items WHERE item = ?", [pull])?;
        Ok(head.map(|Coded(head)| head))
    }

    /// GitHub has taken a review by `author`.
    pub(super) fn note_review(&self, author: GroupId, id: CommentId, review: &NewReview) -> Result<()> {
        if author.role != GroupRole::Reviewer {
            return Ok(());
        }
        let sql = "UPDATE items SET reviewed_head = ? WHERE item = ?";
        self.run(sql, params![Coded(&review.commit), author.item])?;
        match self.rounds(author.item)? {
            Some(mut rounds) if review.has_findings() => {
                rounds.note_findings(id);
                self.save_rounds(author.item, &rounds)
            }
            _ => Ok(()),
        }
    }

    /// The loop moves only on a read, which alone can show a push.
    pub(super) fn look_at_rounds_again(&self, pull: ItemNumber) -> Result<()> {
        match self.rounds(pull)? {
            Some(rounds) if rounds.is_under_way() => self.want_reread(pull),
            _ => Ok(()),
        }
    }

    pub(super) fn follow_rounds(&self, observed: &Observed, trace: Option<&TraceParent>) -> Result<()> {
        let item = &observed.snapshot.item;
        let Some(pull) = &item.pull else { return Ok(()) };
        let Some(mut rounds) = self.rounds_after(observed)? else {
            return Ok(());
        };
        let has_person_come = observed
            .observation
            .changes
            .iter()
            .any(|change| change.subject.is_some());
        if has_person_come || item.state != State::Open {
            rounds.person_came();
        }
        let may_advance = item.state == State::Open && !pull.draft && self.is_lull(item.number, self.now)?;
        if may_advance && !self.is_lull(item.number, observed.began_at)? {
            // A turn ended during this read, which may have missed its push.
            self.want_reread(item.number)?;
        } else if may_advance {
            let latest_turn = "SELECT max(id) FROM turns WHERE group_id = ?";
            let lull = Lull {
                head: &pull.head.commit,
                reviews: &Vec::from_iter(pull.reviews.iter().map(|review| review.comment.id)),
                implementers_latest_turn: self
                    .value(latest_turn, [GroupId::main(item.number)])?
                    .unwrap_or_default(),
                most_rounds: self.config.review.rounds,
            };
            if let Some(next) = rounds.advance(&lull) {
                self.wake_for_round(item.number, next, rounds.round, trace)?;
            }
        }
        self.save_rounds(item.number, &rounds)
    }

    pub(super) fn rounds(&self, pull: ItemNumber) -> Result<Option<Rounds>> {
        let rounds = self.value("SELECT rounds FROM items WHERE item = ?", [pull])?;
        Ok(rounds.map(|Coded(rounds)| rounds))
    }

    /// The pull request's loop, which this read may have begun.
    fn rounds_after(&self, observed: &Observed) -> Result<Option<Rounds>> {
        let pull = observed.snapshot.item.number;
        let earlier = self.rounds(pull)?;
        let Some(marked) = observed.observation.orders.marked_ready else {
            return Ok(earlier);
        };
        let is_own = self.any("SELECT 1 FROM items WHERE item = ? AND origin NOTNULL", [pull])?;
        if !is_own || self.config.review.rounds == 0 {
            return Ok(earlier);
        }
        Ok(Some(Rounds::after_marking(earlier, marked)))
    }

    /// Whether both agents may work, and have had nothing to do or to send since a read began.
    fn is_lull(&self, pull: ItemNumber, began_at: Time) -> Result<bool> {
        for group in self.groups_of(pull)? {
            let is_let_go = group.id.role == GroupRole::Main && group.phase != Phase::Active;
            let has_worked = self.any(
                "SELECT 1 FROM turns WHERE group_id = ?1 AND (state = 'running' OR ended_at BETWEEN ?2 + 1 AND ?3)
                 UNION ALL SELECT 1 FROM write_intents WHERE payload IS NOT NULL AND author = ?1",
                params![group.id, began_at, self.now],
            )?;
            if is_let_go || has_worked || group.is_stopped_or_paused() || !self.batch(group.id)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn wake_for_round(
        &self,
        pull: ItemNumber,
        next: Next,
        round: u32,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let round = format!("review round {round} of {} on #{pull}", self.config.review.rounds);
        match next {
            Next::Reviewer => {
                self.ensure_group(GroupId::reviewer(pull), ItemKind::Pr)?;
                self.assign(GroupId::reviewer(pull), format!("{round} is due"), trace)
            }
            Next::Implementer => self.assign(GroupId::main(pull), format!("{round} has findings"), trace),
        }
    }

    fn save_rounds(&self, pull: ItemNumber, rounds: &Rounds) -> Result<()> {
        let sql = "UPDATE items SET rounds = ?2 WHERE item = ?1 AND rounds IS NOT ?2";
        if self.run(sql, params![pull, Coded(rounds)])? > 0 {
            self.announce(pull)?;
        }
        Ok(())
    }
}
