//! From a granted slot to the end of a turn: prepare, open the session, claim, follow.

use std::time::Duration;

use tracing::Instrument;

use super::prepare::{self, Prepared, Setback};
use super::{Child, Handled, Message, State, Turn};
use crate::actors::producer::Freshness;
use crate::actors::session::{self, Opening, Session};
use crate::agent_session::{Activity, Capabilities, ProviderError, ProviderSessionId, TurnEnd, TurnEvent};
use crate::group::step::{Following, OpenSession};
use crate::group::{Cause, Group, Reset};
use crate::model::ids::{EventId, SessionId};
use crate::model::time::Time;
use crate::status::LogKind;
use crate::store::{Claim, Claimed, Observed, Offer};
use crate::telemetry::{METRIC, PAYLOAD};

/// After this many rereads a turn is claimed even though hints keep arriving.
const REREADS: u32 = 2;
/// A read that has waited this long, for a set-up hook or a slow provider, is done again.
const SHELF_LIFE: Duration = Duration::from_secs(5);

impl State {
    /// Moves a granted turn one stage nearer to its start.
    pub(super) async fn prepare(&mut self, group: Group) -> Handled {
        let Some(prepared) = self.prepared.take() else {
            let links = self.links.clone();
            let freshness = if self.rereads == 0 {
                Freshness::Recent
            } else {
                Freshness::New
            };
            self.start_task(|epoch| async move {
                Message::Prepared(
                    epoch,
                    prepare::prepare(&links, &group, freshness).await.map(Box::new),
                )
            });
            return Ok(());
        };
        let (item, profile, revision) = (self.item, prepared.profile.id.clone(), prepared.revision);
        let session = self
            .links
            .store
            .write(move |tx| tx.session_for(item, group.generation, &profile, revision))
            .await?;
        match &self.session {
            Some(child) if child.open.id == session.id => {
                return self.claim(session.id, *prepared).await;
            }
            // The next step closes it.
            Some(_) => {}
            None => self.open(session.id, session.provider_id, &prepared).await?,
        }
        self.prepared = Some(prepared);
        Ok(())
    }

    pub(super) async fn prepared(&mut self, prepared: Result<Box<Prepared>, Setback>) -> Handled {
        self.drop_task();
        match prepared {
            Ok(prepared) => self.prepared = Some(prepared),
            Err(Setback::Recorded) => {}
            Err(Setback::Failed(cause, detail)) => self.fail(cause, detail).await?,
            Err(Setback::Store(error)) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) async fn opened(
        &mut self,
        opened: Result<(ProviderSessionId, Capabilities), ProviderError>,
    ) -> Handled {
        let Some(child) = &mut self.session else {
            return Ok(());
        };
        let (item, id) = (self.item, child.open.id);
        let error = match opened {
            Ok((provider_id, capabilities)) => {
                child.capabilities = Some(capabilities);
                return Ok(self
                    .links
                    .store
                    .write(move |tx| tx.session_opened(id, &provider_id))
                    .await?);
            }
            Err(error) => error,
        };
        child.open.closing = true;
        // A missing program or login would fail a new session too, and leaves the history as it was.
        if child.resuming && matches!(error, ProviderError::Failed(_)) {
            tracing::info!(%item, "cannot resume the session, so a new one serves: {error}");
            return Ok(self
                .links
                .store
                .write(move |tx| tx.reset(item, Reset::NextSession))
                .await?);
        }
        let cause = match error {
            ProviderError::NotInstalled(_) => Cause::AgentMissing,
            ProviderError::LoggedOut(_) => Cause::AgentLoggedOut,
            ProviderError::Failed(_) => Cause::AgentFailing,
        };
        self.fail(cause, error.to_string()).await
    }

    pub(super) async fn closed(&mut self) -> Handled {
        let unasked = self.session.take().is_some_and(|child| !child.open.closing);
        if self.turn.is_some() {
            self.end_turn(TurnEnd::Unknown { collateral: false }).await
        } else if unasked && self.prepared.is_some() {
            self.fail(
                Cause::AgentFailing,
                "the agent program exited before the turn began".into(),
            )
            .await
        } else {
            Ok(())
        }
    }

    /// Returns whether the event can change the next step.
    pub(super) async fn heard(&mut self, event: TurnEvent) -> Result<bool, ractor::ActorProcessingErr> {
        let Some(turn) = &mut self.turn else {
            return Ok(false);
        };
        let (store, item, id) = (&self.links.store, self.item, turn.id);
        turn.following.heard_at = self.stopwatch.read();
        match event {
            TurnEvent::Started | TurnEvent::Activity(Activity::Progress) => {}
            TurnEvent::Activity(Activity::Message(text)) => self.log(LogKind::Message, text),
            TurnEvent::Activity(Activity::Command(text)) => self.log(LogKind::Command, text),
            TurnEvent::SteerRead(through) => {
                store
                    .write(move |tx| tx.steer_read(item, id, EventId(through.cast_signed())))
                    .await?;
            }
            TurnEvent::Usage(usage) => {
                tracing::event!(target: METRIC, tracing::Level::INFO,
                    monotonic_counter.braid.tokens.input = usage.input_tokens,
                    monotonic_counter.braid.tokens.output = usage.output_tokens);
                store.write(move |tx| tx.spend(id, usage)).await?;
            }
            TurnEvent::Compacted => {
                turn.following.owes_context |= !std::mem::replace(&mut turn.compacted, true);
                store.write(move |tx| tx.reset(item, Reset::NextSession)).await?;
                return Ok(true);
            }
            TurnEvent::Ended(end) => return self.end_turn(end).await.map(|()| true),
        }
        Ok(false)
    }

    pub(super) fn read_for_steer(&mut self) {
        let (producer, item) = (self.links.to.producer.clone(), self.item);
        let freshness = if self.rereads == 0 {
            Freshness::Recent
        } else {
            Freshness::New
        };
        // The Producer has recorded why a read failed.
        self.start_task(|epoch| async move {
            Message::ReadForSteer(epoch, producer.read(item, freshness).await.ok())
        });
    }

    /// If the turn cannot be steered, the mention stays pending and the next turn serves it.
    pub(super) async fn steer(&mut self, observed: Option<Observed>) -> Handled {
        self.drop_task();
        let (Some(turn), Some(child)) = (&mut self.turn, &self.session) else {
            return Ok(());
        };
        let (item, resupply) = (self.item, turn.following.owes_context);
        let claim = match observed {
            Some(observed) => {
                let offer = Offer {
                    session: child.open.id,
                    observed,
                    insist: self.rereads >= REREADS,
                };
                self.links
                    .store
                    .write(move |tx| tx.steer(item, &offer, resupply))
                    .await?
            }
            None => Claim::Declined,
        };
        match claim {
            Claim::Claimed(Claimed { input, through, .. }) => {
                (turn.following.owes_context, self.rereads) = (false, 0);
                self.tell_session(session::Message::Steer(through.0.cast_unsigned(), input));
                self.log(LogKind::Turn, "steered".into());
            }
            Claim::Outdated => self.rereads += 1,
            Claim::Declined => turn.following.can_steer = false,
        }
        Ok(())
    }

    pub(super) async fn end_turn(&mut self, end: TurnEnd) -> Handled {
        let (item, now) = (self.item, self.stopwatch.read());
        let turn = self.turn.take();
        let span = turn
            .as_ref()
            .map_or_else(tracing::Span::none, |turn| turn.span.clone());
        let detail = if let TurnEnd::Failed(failure) = &end {
            format!(": {}", failure.detail)
        } else {
            String::new()
        };
        let state = self
            .links
            .store
            .write(move |tx| tx.end_turn(item, &end))
            .instrument(span.clone())
            .await?;
        self.drop_task();
        self.rereads = 0;
        self.links.snapshots.remove(&item);
        if let Some(child) = &mut self.session {
            child.open.idle_since = now;
            child.open.surplus = false;
        }
        if let Some(state) = state {
            let seconds = turn.map(|turn| (now - turn.following.started_at).as_secs_f64());
            span.in_scope(|| tracing::info!(%item, "turn {state}"));
            tracing::event!(target: METRIC, tracing::Level::INFO,  monotonic_counter.braid.turns = 1_u64, histogram.braid.turn.seconds = seconds, %state);
            self.log(LogKind::Turn, format!("{state}{detail}"));
        }
        Ok(())
    }

    async fn open(
        &mut self,
        id: SessionId,
        resume: Option<ProviderSessionId>,
        prepared: &Prepared,
    ) -> Handled {
        let resuming = resume.is_some();
        let opening = Opening {
            provider: prepared.profile.provider.clone(),
            spec: prepared.spec(&self.links, id),
            resume,
        };
        let session = Session {
            links: self.links.clone(),
            item: self.item,
            id,
            group: self.myself.clone(),
        };
        let actor = crate::actors::child::spawn(session, opening, self.myself.get_cell()).await?;
        let open = OpenSession {
            id,
            idle_since: self.stopwatch.read(),
            surplus: false,
            closing: false,
        };
        self.session = Some(Child {
            actor,
            open,
            capabilities: None,
            resuming,
        });
        Ok(())
    }

    async fn claim(&mut self, session: SessionId, prepared: Prepared) -> Handled {
        let Prepared {
            observed,
            worktree_report,
            ..
        } = prepared;
        let (item, now, snapshot) = (self.item, Time::now(), observed.snapshot.clone());
        let claim = if self.rereads == 0 && now.since(observed.ended_at) > SHELF_LIFE {
            Claim::Outdated
        } else {
            let offer = Offer {
                session,
                observed,
                insist: self.rereads >= REREADS,
            };
            self.links.store.write(move |tx| tx.claim(item, &offer)).await?
        };
        let Claim::Claimed(Claimed {
            turn: id,
            mut input,
            trace,
            ..
        }) = claim
        else {
            self.rereads += 1;
            return Ok(());
        };
        input.request.push_str(&worktree_report);
        let span = tracing::info_span!(parent: None, "turn", %item, turn = %id);
        trace.inspect(|trace| trace.adopt(&span));
        span.in_scope(|| {
            tracing::info!(%item, "turn started");
            tracing::info!(target: PAYLOAD, context = input.context, request = input.request, "turn input");
        });
        let can_steer = self
            .session
            .as_ref()
            .and_then(|child| child.capabilities)
            .is_some_and(|can| can.steer);
        let started_at = self.stopwatch.read();
        let following = Following {
            started_at,
            heard_at: started_at,
            interrupted_at: None,
            can_steer,
            owes_context: false,
        };
        self.turn = Some(Turn {
            id,
            following,
            compacted: false,
            span,
        });
        self.rereads = 0;
        self.links.snapshots.insert(item, snapshot);
        self.tell_session(session::Message::Run(input));
        self.log(LogKind::Turn, "started".into());
        Ok(())
    }

    async fn fail(&mut self, cause: Cause, detail: String) -> Handled {
        let item = self.item;
        (self.prepared, self.rereads) = (None, 0);
        tracing::warn!(%item, "cannot start a turn: {detail}");
        Ok(self
            .links
            .store
            .write(move |tx| tx.fail(item, cause, Some(detail)))
            .await?)
    }

    fn log(&self, kind: LogKind, text: String) {
        if let Some(turn) = self.turn.as_ref().filter(|_| kind != LogKind::Turn) {
            turn.span
                .in_scope(|| tracing::info!(target: PAYLOAD, %kind, text, "agent activity"));
        }
        self.links.to.control.log(self.item, kind, text);
    }
}
