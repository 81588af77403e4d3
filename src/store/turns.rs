//! Turns: the start of one, the input that is steered into it, the fence that cuts it short, and its end.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::events::Pending;
use super::{Nudge, Observed, Result, Tx};
use crate::agent_session::{TurnEnd, TurnInput};
use crate::config::Reach;
use crate::context::blocks::Fit;
use crate::events::EventKind;
use crate::group::prompts::{self, Agenda, Supply};
use crate::group::step::LiveTurn;
use crate::group::{Fence, Group, Reset, TurnState, notice};
use crate::model::attachment::Attachment;
use crate::model::choices::Reaction;
use crate::model::ids::{EventId, GroupId, GroupRole, ItemNumber, NodeId, SessionId, TurnId};
use crate::model::time::Time;
use crate::telemetry::TraceParent;
use crate::writer::authority::Authority;

/// A Context on offer to a session.
pub struct Offer {
    pub session: SessionId,
    pub observed: Observed,
    /// Go ahead even if hints have arrived since the read began, so that a noisy item cannot starve.
    pub insist: bool,
}

/// What came of an [`Offer`].
pub enum Handover {
    Made(Input),
    /// The item may have changed since it was read.
    Outdated,
    /// There is no longer a turn to run, or not in this session.
    Declined,
}

/// What a session is to be sent. That it holds this is already committed.
pub struct Input {
    pub turn: TurnId,
    pub input: TurnInput,
    /// Those of the texts in `input` that the session has not been given.
    pub attachments: Vec<Attachment>,
    /// The newest event in `input`.
    pub through: EventId,
    pub trace: Option<TraceParent>,
}

impl Tx<'_> {
    /// Starts a turn that serves every pending event.
    pub fn start_turn(&self, id: GroupId, offer: &Offer) -> Result<Handover> {
        let Some(record) = self.record(id)? else {
            return Ok(Handover::Declined);
        };
        let is_due = record.group.granted && record.turn.is_none() && record.cleaning.is_none();
        if !is_due || record.reusable != Some(offer.session) {
            return Ok(Handover::Declined);
        }
        if self.is_outdated(id, offer)? {
            return Ok(Handover::Outdated);
        }
        let mut group = record.group;
        let batch = self.batch(id)?;
        let events = if self.is_paused()? {
            Vec::new()
        } else {
            self.pending(id)?
        };
        let (Some(first), Some(last)) = (events.first(), events.last()) else {
            group.give_up_slot();
            self.save_group(&mut group)?;
            return Ok(Handover::Declined);
        };

        let observation = &offer.observed.observation;
        let mention = events
            .iter()
            .rfind(|event| event.kind == EventKind::Mention { stop: false });
        let subject = mention.and_then(|event| event.subject.as_ref());
        let mut authority = self.authority(&group, &offer.observed);
        if mention.is_some() {
            authority = authority.for_mention(group.item_state);
        }
        let turn = TurnId(self.insert(
            "INSERT INTO turns (group_id, session, context_revision, first_event, last_event, subject, authority,
                                state, started_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'running', ?)",
            params![
                id,
                offer.session,
                Coded(observation.context.revision()),
                first.id,
                last.id,
                Coded(subject),
                Coded(authority),
                self.now
            ],
        )?);
        let (input, attachments) = self.hand_over(&group, offer, &events, Supply::Changes)?;
        self.take_into_turn(id, turn)?;
        // A database that was restored from a backup gives out its numbers again.
        self.remove_turn_log(turn);

        // A request that runs again may have been joined by a newer one, which takes over the rocket.
        let trace = mention.unwrap_or(last).trace.clone();
        for event in &events {
            if event.tried_by.is_some() && event.subject.as_ref() != subject {
                self.react_to_mention(
                    id.item,
                    event.subject.as_ref(),
                    TurnState::Interrupted,
                    trace.as_ref(),
                )?;
            }
        }
        self.react_to_mention(id.item, subject, TurnState::Running, trace.as_ref())?;

        let fit = self.fit(&group, observation);
        group.begin_turn(&batch, notice::warnings(id.item, &fit, &observation.ledger));
        self.save_group(&mut group)?;
        Ok(Handover::Made(Input {
            turn,
            input,
            attachments,
            through: last.id,
            trace,
        }))
    }

    /// What a turn of the group may write, if it starts from this read.
    fn authority(&self, group: &Group, observed: &Observed) -> Authority {
        if group.id.role == GroupRole::Reviewer {
            return Authority::Reviewer;
        }
        let reach = group
            .profile_in(self.config)
            .map_or(Reach::Linked, |profile| profile.reach);
        let author_is_trusted = observed.observation.authorship.opened_by_trusted;
        Authority::of(&observed.snapshot.item, author_is_trusted, reach)
    }

    /// Blocks the group if its Context is over budget, and says whether it did.
    pub fn refuse_if_too_large(&self, id: GroupId, observed: &Observed) -> Result<bool> {
        let Some(mut group) = self.group(id)? else {
            return Ok(false);
        };
        let Fit::TooLarge(size) = self.fit(&group, &observed.observation) else {
            return Ok(false);
        };
        // Hiding a comment sends no webhook, so the group looks again every reconciliation.
        group.found_too_large(size, self.now + self.config.github.reconcile_seconds.0);
        self.save_group(&mut group)?;
        Ok(true)
    }

    /// Gives the pending events to the running turn. They stay unserved until [`Self::steer_read`].
    pub fn steer(&self, id: GroupId, offer: &Offer, supply: Supply) -> Result<Handover> {
        let (Some(group), Some(turn)) = (self.group(id)?, self.live_turn(id)?) else {
            return Ok(Handover::Declined);
        };
        let is_too_large = matches!(self.fit(&group, &offer.observed.observation), Fit::TooLarge(_));
        if turn.fence.is_some() || is_too_large {
            return Ok(Handover::Declined);
        }
        if self.is_outdated(id, offer)? {
            return Ok(Handover::Outdated);
        }
        let is_held_back = group.is_stopped_or_paused() || self.is_paused()?;
        let events = if is_held_back {
            Vec::new()
        } else {
            self.pending(id)?
        };
        if events.is_empty() && supply == Supply::Changes {
            return Ok(if is_held_back {
                Handover::Declined
            } else {
                Handover::Outdated
            });
        }
        let through = events.last().map(|event| event.id).unwrap_or_default();
        let (input, attachments) = self.hand_over(&group, offer, &events, supply)?;
        self.send_into_turn(id, turn.id, through)?;
        Ok(Handover::Made(Input {
            turn: turn.id,
            input,
            attachments,
            through,
            trace: None,
        }))
    }

    /// The model has been given the steered events, up to `through`.
    pub fn steer_read(&self, id: GroupId, turn: TurnId, through: EventId) -> Result<()> {
        self.run(
            "UPDATE turns SET last_event = max(last_event, ?) WHERE id = ?",
            params![through, turn],
        )?;
        self.confirm_steered(id, turn, through)
    }

    /// Discards the group's session. With a fence, no write of that session is accepted or sent once this commits.
    pub fn reset(&self, id: GroupId, reset: Reset) -> Result<()> {
        let discard = "UPDATE provider_sessions SET reusable = 0 WHERE group_id = ? AND reusable";
        if self.run(discard, [id])? > 0 {
            self.nudge(Nudge::Group(id));
        }
        match reset {
            Reset::NextSession => Ok(()),
            Reset::RunningTurn(fence) => self.fence(id, fence),
        }
    }

    fn fence(&self, id: GroupId, fence: Fence) -> Result<()> {
        let sql =
            "UPDATE turns SET fence = ?2 WHERE group_id = ?1 AND state = 'running' AND (fence IS NULL OR ?3)";
        if self.run(sql, params![id, Coded(fence), fence.revokes()])? > 0 {
            self.nudge(Nudge::BusyGroup(id));
        }
        if !fence.revokes() {
            return Ok(());
        }
        // A turn that has ended with writes still unsent has not served its events after all.
        for turn in self.revoke_writes(id, fence)? {
            self.run(
                "UPDATE turns SET fence = ? WHERE id = ?",
                params![Coded(fence), turn],
            )?;
            if self.any("SELECT 1 FROM turns WHERE id = ? AND state = 'completed'", [turn])? {
                self.requeue_after_quiet(id, turn)?;
            }
        }
        Ok(())
    }

    pub fn end_turn(&self, id: GroupId, end: &TurnEnd) -> Result<Option<TurnState>> {
        let (Some(mut group), Some(turn)) = (self.group(id)?, self.live_turn(id)?) else {
            return Ok(None);
        };
        let answer = self.answer(id, turn.started_at)?;
        let ending = group.end_turn(end, turn.fence, answer, self.moment(&group));
        self.run(
            "UPDATE turns SET state = ?, ended_at = ? WHERE id = ?",
            params![Coded(ending.state), self.now, turn.id],
        )?;
        if let Some(until) = ending.provider_limited_until {
            self.limit_provider(turn.session, until)?;
        }
        let missed_a_steer = self.requeue_unread(id)?;
        if self.has_pending_mention(id)? {
            group.asked_again();
        }
        if ending.state == TurnState::Completed {
            self.mark_served(id)?;
        } else if turn.fence == Some(Fence::Invalidated) {
            self.requeue_after_quiet(id, turn.id)?;
        } else {
            self.requeue(id, turn.id)?;
        }
        // Nobody knows how much of its input such a session took in. A reviewer always comes with fresh eyes.
        if ending.state != TurnState::Completed || missed_a_steer || id.role == GroupRole::Reviewer {
            self.reset(id, Reset::NextSession)?;
        }
        self.want_branches_searched_again(id.item)?;
        self.look_at_rounds_again(id.item)?;
        let subject = self.value("SELECT subject FROM turns WHERE id = ?", [turn.id])?;
        let subject: Option<NodeId> = subject.map(|Coded(subject)| subject);
        self.react_to_mention(
            id.item,
            subject.as_ref(),
            ending.state,
            TraceParent::current().as_ref(),
        )?;
        self.save_group(&mut group)?;
        Ok(Some(ending.state))
    }

    pub fn previous_turn_end(&self, id: GroupId) -> Result<Option<Time>> {
        self.value(
            "SELECT ended_at FROM turns WHERE group_id = ? AND ended_at NOTNULL ORDER BY id DESC",
            [id],
        )
    }

    pub(super) fn live_turn(&self, id: GroupId) -> Result<Option<LiveTurn>> {
        self.row(
            "SELECT * FROM turns WHERE group_id = ? AND state = 'running'",
            [id],
            |row| {
                Ok(LiveTurn {
                    id: row.get("id")?,
                    session: row.get("session")?,
                    started_at: row.get("started_at")?,
                    fence: coded(row, "fence")?,
                })
            },
        )
    }

    fn is_outdated(&self, id: GroupId, offer: &Offer) -> Result<bool> {
        let has_new_hint = self.any("SELECT 1 FROM hints WHERE item = ? AND arrivals > 0", [id.item])?;
        // A read serves a turn that starts at once, and not one that has waited for another to end.
        let has_waited = self.any(
            "SELECT 1 FROM turns WHERE group_id = ? AND ended_at > ?",
            params![id, offer.observed.began_at],
        )?;
        let is_superseded = self.revision(id.item)? != offer.observed.revision;
        Ok((has_new_hint && !offer.insist) || has_waited || is_superseded)
    }

    fn hand_over(
        &self,
        group: &Group,
        offer: &Offer,
        events: &[Pending],
        supply: Supply,
    ) -> Result<(TurnInput, Vec<Attachment>)> {
        let agenda = self.agenda(group, events)?;
        let mut held = self.held_by(offer.session)?;
        let context = &offer.observed.observation.context;
        let input = prompts::input(&agenda, context, &mut held, supply);
        let attachments = held.catch_up_on_attachments(context);
        self.save_held(offer.session, &held)?;
        Ok((input, attachments))
    }

    fn agenda(&self, group: &Group, events: &[Pending]) -> Result<Agenda> {
        let latest_try = events.iter().filter_map(|event| event.tried_by).max();
        let earlier = self.row(
            "SELECT state, fence FROM turns WHERE id = ?",
            [latest_try],
            |row| Ok((coded(row, 0)?, coded(row, 1)?)),
        )?;
        let written = match events.iter().find(|event| event.tried_by.is_some()) {
            Some(event) => self.written_for(group.id, event.id)?,
            None => Vec::new(),
        };
        Ok(Agenda {
            references: events.iter().map(|event| event.reference.clone()).collect(),
            role: group.id.role,
            item_state: group.item_state,
            reviewed_head: self.reviewed_head(group.item())?,
            earlier,
            written,
        })
    }

    /// The reactions on the mention that started a turn.
    fn react_to_mention(
        &self,
        item: ItemNumber,
        subject: Option<&NodeId>,
        state: TurnState,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let Some(subject) = subject else { return Ok(()) };
        for (reaction, present) in [
            (Reaction::ThumbsUp, state == TurnState::Completed),
            (Reaction::Confused, state == TurnState::Failed),
            (
                Reaction::Rocket,
                matches!(state, TurnState::Running | TurnState::Unknown),
            ),
        ] {
            self.want_reaction(item, subject, reaction, present, trace)?;
        }
        Ok(())
    }
}
