//! Provider sessions and turns: the claim that starts one, the fence that cuts it short, and its end.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::events::Pending;
use super::{Nudge, Observed, Result, Tx};
use crate::agent_session::{ProviderSessionId, TurnEnd, TurnInput, Usage};
use crate::config::Reach;
use crate::context::blocks::{Fit, Held};
use crate::events::EventKind;
use crate::group::prompts::{self, Agenda};
use crate::group::step::LiveTurn;
use crate::group::{Blocker, Cause, Fence, Group, Reset, TurnState};
use crate::model::choices::Reaction;
use crate::model::ids::{Digest, EventId, Generation, ItemNumber, NodeId, SessionId, TurnId};
use crate::model::part::Key;
use crate::telemetry::TraceParent;
use crate::writer::authority::Authority;

pub struct Reusable {
    pub id: SessionId,
    /// Set if it has a history to resume. One that has had no turn may not even have had its instructions.
    pub provider_id: Option<ProviderSessionId>,
}

/// A Context on offer to a session.
pub struct Offer {
    pub session: SessionId,
    pub observed: Observed,
    /// Go ahead even if hints have arrived since the read began, so that a noisy item cannot starve.
    pub insist: bool,
}

pub enum Claim {
    Claimed(Claimed),
    /// The item may have changed since it was read.
    Outdated,
    /// There is no longer a turn to run, or not in this session.
    Declined,
}

pub struct Claimed {
    pub turn: TurnId,
    pub input: TurnInput,
    /// The newest event in `input`.
    pub through: EventId,
    pub trace: Option<TraceParent>,
}

impl Tx<'_> {
    /// The session for the group's next turn: the last one if nothing has made it unfit, else a new one.
    pub fn session_for(
        &self,
        item: ItemNumber,
        generation: Generation,
        profile: &str,
        revision: Digest,
    ) -> Result<Reusable> {
        let fit = self.row(
            "SELECT id, iif(held = ?, NULL, provider_id) FROM provider_sessions
             WHERE item = ? AND reusable AND generation = ? AND revision = ?",
            params![Coded(Held::default()), item, generation, Coded(revision)],
            |row| {
                Ok(Reusable {
                    id: row.get(0)?,
                    provider_id: coded(row, 1)?,
                })
            },
        )?;
        if let Some(session) = fit {
            return Ok(session);
        }
        self.reset(item, Reset::NextSession)?;
        let id = self.insert(
            "INSERT INTO provider_sessions (item, generation, profile, revision, reusable, held) VALUES (?, ?, ?, ?, 1, ?)",
            params![item, generation, profile, Coded(revision), Coded(Held::default())],
        )?;
        Ok(Reusable {
            id: SessionId(id),
            provider_id: None,
        })
    }

    pub fn session_opened(&self, session: SessionId, id: &ProviderSessionId) -> Result<()> {
        self.run(
            "UPDATE provider_sessions SET provider_id = ? WHERE id = ?",
            params![Coded(id), session],
        )
        .map(drop)
    }

    /// Starts a turn that serves every pending event. What the session holds is committed before it is sent.
    pub fn claim(&self, item: ItemNumber, offer: &Offer) -> Result<Claim> {
        let Some(record) = self
            .record(item)?
            .filter(|record| record.group.granted && record.turn.is_none())
        else {
            return Ok(Claim::Declined);
        };
        let (mut group, observation) = (record.group, &offer.observed.observation);
        if record.reusable != Some(offer.session) {
            return Ok(Claim::Declined);
        }
        if self.is_outdated(item, offer)? {
            return Ok(Claim::Outdated);
        }
        let (events, batch) = (self.pending(item)?, self.batch(item)?);
        let (Some(first), Some(last), false) = (events.first(), events.last(), self.is_paused()?) else {
            group.granted = false;
            return self.save_group(&mut group).map(|()| Claim::Declined);
        };
        let mention = events
            .iter()
            .rfind(|event| event.kind == EventKind::Mention { stop: false });
        let subject = mention.and_then(|event| event.subject.as_ref());
        let reach = self
            .config
            .profile_for(group.kind)
            .map_or(Reach::Linked, |profile| profile.reach);
        let authority = Authority::of(
            &offer.observed.snapshot.item,
            observation.authorship.opened_by_trusted,
            reach,
        );
        let turn = TurnId(self.insert(
            "INSERT INTO turns (item, session, context_revision, first_event, last_event, subject, authority, state, started_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'running', ?)",
            params![item, offer.session, Coded(observation.context.revision()), first.id, last.id, Coded(subject), Coded(authority), self.now],
        )?);
        let trace = mention.unwrap_or(last).trace.clone();
        let input = self.hand_over(&group, offer, &events, false)?;
        self.run(
            "UPDATE events SET state = 'claimed', turn = ? WHERE item = ? AND state = 'pending'",
            params![turn, item],
        )?;

        // A request that runs again may have been joined by a newer one, which takes over the rocket.
        for event in events
            .iter()
            .filter(|event| event.tried_by.is_some() && event.subject.as_ref() != subject)
        {
            self.show_progress(
                item,
                event.subject.as_ref(),
                TurnState::Interrupted,
                trace.as_ref(),
            )?;
        }
        self.show_progress(item, subject, TurnState::Running, trace.as_ref())?;
        group.begin_turn(batch.is_automatic());
        group.warnings = self.warnings(&group, observation).1;
        self.save_group(&mut group)?;
        Ok(Claim::Claimed(Claimed {
            turn,
            input,
            through: last.id,
            trace,
        }))
    }

    /// Blocks the group if its Context is over budget, and says whether it did.
    pub fn refuse_if_too_large(&self, item: ItemNumber, observed: &Observed) -> Result<bool> {
        let Some(mut group) = self.group(item)? else {
            return Ok(false);
        };
        let (Fit::TooLarge(size), _) = self.warnings(&group, &observed.observation) else {
            return Ok(false);
        };
        // Hiding a comment sends no webhook, so the group looks again every reconciliation.
        let retry_at = Some(self.now + self.config.github.reconcile_seconds.0);
        (group.granted, group.block) = (
            false,
            Some(Blocker {
                cause: Cause::TooLarge(size),
                detail: None,
                retry_at,
            }),
        );
        self.save_group(&mut group).map(|()| true)
    }

    /// Gives the pending events to the running turn. They stay unserved until [`Self::steer_read`].
    /// With `resupply`, all of Context goes with them.
    pub fn steer(&self, item: ItemNumber, offer: &Offer, resupply: bool) -> Result<Claim> {
        let (
            Some(group),
            Some(LiveTurn {
                id: turn,
                fence: None,
                ..
            }),
        ) = (self.group(item)?, self.live_turn(item)?)
        else {
            return Ok(Claim::Declined);
        };
        if matches!(
            self.warnings(&group, &offer.observed.observation).0,
            Fit::TooLarge(_)
        ) {
            return Ok(Claim::Declined);
        }
        if self.is_outdated(item, offer)? {
            return Ok(Claim::Outdated);
        }
        let held_back = group.is_stopped_or_paused() || self.is_paused()?;
        let events = if held_back {
            Vec::new()
        } else {
            self.pending(item)?
        };
        if events.is_empty() && !resupply {
            return Ok(if held_back {
                Claim::Declined
            } else {
                Claim::Outdated
            });
        }
        let through = events.last().map(|event| event.id).unwrap_or_default();
        let input = self.hand_over(&group, offer, &events, resupply)?;
        self.run(
            "UPDATE events SET state = 'steered', turn = ? WHERE item = ? AND state = 'pending' AND id <= ?",
            params![turn, item, through],
        )?;
        Ok(Claim::Claimed(Claimed {
            turn,
            input,
            through,
            trace: None,
        }))
    }

    pub fn steer_read(&self, item: ItemNumber, turn: TurnId, through: EventId) -> Result<()> {
        self.run(
            "UPDATE turns SET last_event = max(last_event, ?) WHERE id = ?",
            params![through, turn],
        )?;
        self.run(
            "UPDATE events SET state = 'claimed' WHERE item = ? AND turn = ? AND state = 'steered' AND id <= ?",
            params![item, turn, through],
        )
        .map(drop)
    }

    pub fn spend(&self, turn: TurnId, usage: Usage) -> Result<()> {
        let count = |tokens: u64| u32::try_from(tokens).unwrap_or(u32::MAX);
        self.run(
            "UPDATE turns SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ? WHERE id = ?",
            params![count(usage.input_tokens), count(usage.output_tokens), turn],
        )
        .map(drop)
    }

    /// The fence. Once this commits, no write of the session is accepted or sent.
    pub fn reset(&self, item: ItemNumber, reset: Reset) -> Result<()> {
        if self.run(
            "UPDATE provider_sessions SET reusable = 0 WHERE item = ? AND reusable",
            [item],
        )? > 0
        {
            self.nudge(Nudge::Group { item, busy: false });
        }
        let Reset::RunningTurn(fence) = reset else {
            return Ok(());
        };
        let sql =
            "UPDATE turns SET fence = ?2 WHERE item = ?1 AND state = 'running' AND (fence IS NULL OR ?3)";
        if self.run(sql, params![item, Coded(fence), fence.revokes()])? > 0 {
            self.nudge(Nudge::Group { item, busy: true });
        }
        if fence.revokes() {
            // A turn that has ended with writes still unsent has not served its events after all.
            for turn in self.revoke_writes(item, fence)? {
                self.run(
                    "UPDATE turns SET fence = ? WHERE id = ?",
                    params![Coded(fence), turn],
                )?;
                if self.any("SELECT 1 FROM turns WHERE id = ? AND state = 'completed'", [turn])? {
                    self.requeue(item, turn, true)?;
                }
            }
        }
        Ok(())
    }

    pub fn end_turn(&self, item: ItemNumber, end: &TurnEnd) -> Result<Option<TurnState>> {
        let (Some(mut group), Some(turn)) = (self.group(item)?, self.live_turn(item)?) else {
            return Ok(None);
        };
        let subject: Option<Coded<NodeId>> =
            self.value("SELECT subject FROM turns WHERE id = ?", [turn.id])?;
        let subject = subject.map(|Coded(subject)| subject);
        let silent = self.owes_an_answer(item, turn.started_at)?;
        let ending = group.end_turn(end, turn.fence, silent, self.moment(group.kind));
        self.run(
            "UPDATE turns SET state = ?, ended_at = ? WHERE id = ?",
            params![Coded(ending.state), self.now, turn.id],
        )?;
        if let Some(until) = ending.provider_limited_until {
            self.limit_provider(group.kind, Some(until))?;
        }
        let unread = "UPDATE events SET state = 'pending', turn = NULL WHERE item = ? AND state = 'steered'";
        let missed_a_steer = self.run(unread, [item])? > 0;
        if self.has_pending_mention(item)? {
            group.asked_again();
        }
        if ending.state == TurnState::Completed {
            self.run(
                "UPDATE events SET state = 'served' WHERE item = ? AND state = 'claimed'",
                [item],
            )?;
        } else {
            self.requeue(item, turn.id, turn.fence == Some(Fence::Invalidated))?;
        }
        // Nobody knows how much of its input such a session took in.
        if ending.state != TurnState::Completed || missed_a_steer {
            self.reset(item, Reset::NextSession)?;
        }
        self.show_progress(
            item,
            subject.as_ref(),
            ending.state,
            TraceParent::current().as_ref(),
        )?;
        self.save_group(&mut group).map(|()| Some(ending.state))
    }

    pub(super) fn live_turn(&self, item: ItemNumber) -> Result<Option<LiveTurn>> {
        self.row(
            "SELECT id, session, started_at, fence FROM turns WHERE item = ? AND state = 'running'",
            [item],
            |row| {
                Ok(LiveTurn {
                    id: row.get(0)?,
                    session: row.get(1)?,
                    started_at: row.get(2)?,
                    fence: coded(row, 3)?,
                })
            },
        )
    }

    /// What is held by each of the group's sessions that may still run, or has writes still to be sent.
    pub(super) fn held(&self, item: ItemNumber) -> Result<Vec<Held>> {
        let held = self.values(
            "SELECT held FROM provider_sessions WHERE item = ?1 AND (reusable OR id IN (
                SELECT session FROM turns WHERE item = ?1 AND (state = 'running' OR id IN (
                    SELECT turn FROM write_intents WHERE payload IS NOT NULL AND author = ?1))))",
            [item],
        )?;
        Ok(held.into_iter().map(|Coded(held)| held).collect())
    }

    pub(super) fn held_by(&self, session: SessionId) -> Result<Held> {
        let held = self.value("SELECT held FROM provider_sessions WHERE id = ?", [session])?;
        Ok(held.map(|Coded(held)| held).unwrap_or_default())
    }

    /// A session holds what it wrote, though it was never sent it.
    pub(super) fn hold(
        &self,
        session: SessionId,
        parts: impl IntoIterator<Item = (Key, Digest)>,
    ) -> Result<()> {
        let mut held = self.held_by(session)?;
        held.parts.extend(parts);
        self.save_held(session, &held)
    }

    fn save_held(&self, session: SessionId, held: &Held) -> Result<()> {
        self.run(
            "UPDATE provider_sessions SET held = ? WHERE id = ?",
            params![Coded(held), session],
        )
        .map(drop)
    }

    fn is_outdated(&self, item: ItemNumber, offer: &Offer) -> Result<bool> {
        let hinted =
            !offer.insist && self.any("SELECT 1 FROM hints WHERE item = ? AND arrivals > 0", [item])?;
        // A read serves a turn that starts at once, and not one that has waited for another to end.
        let waited = self.any(
            "SELECT 1 FROM turns WHERE item = ? AND ended_at > ?",
            params![item, offer.observed.began_at],
        )?;
        Ok(hinted || waited || self.revision(item)? != offer.observed.revision)
    }

    fn hand_over(
        &self,
        group: &Group,
        offer: &Offer,
        events: &[Pending],
        resupply: bool,
    ) -> Result<TurnInput> {
        let mut held = self.held_by(offer.session)?;
        let is_whole = resupply || held == Held::default();
        if resupply {
            held.forget_blocks();
        }
        let context = held.catch_up(&offer.observed.observation.context);
        self.save_held(offer.session, &held)?;
        if events.is_empty() {
            return Ok(prompts::resupply(&context));
        }
        let earlier = match events.iter().filter_map(|event| event.tried_by).max() {
            Some(turn) => self.row("SELECT state, fence FROM turns WHERE id = ?", [turn], |r| {
                Ok((coded(r, 0)?, coded(r, 1)?))
            })?,
            None => None,
        };
        let tried = events.iter().find(|event| event.tried_by.is_some());
        let agenda = Agenda {
            references: events.iter().map(|event| event.reference.clone()).collect(),
            item_state: group.item_state,
            earlier,
            published: tried.map_or(Ok(Vec::new()), |event| self.published(group.item, event.id))?,
        };
        Ok(agenda.input(&context, is_whole))
    }

    /// The reactions on the mention that started a turn.
    fn show_progress(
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
