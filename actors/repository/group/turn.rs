//! From a granted slot to the end of a turn: prepare it, start it, and follow it.

use std::collections::BTreeSet;
use std::time::Duration;

use tracing::Instrument;

use super::input::Outgoing;
use super::log::{Entry, TurnLog};
use super::prepare::{self, NotPrepared, Prepared};
use super::session::Session;
use super::{Message, State};
use crate::actors::kit::Handled;
use crate::actors::repository::producer::Freshness;
use crate::agent_session::{TurnEnd, TurnEvent, Usage};
use crate::group::prompts::Supply;
use crate::group::step::Following;
use crate::group::{Cause, Group, Reset};
use crate::model::ids::{EventId, ItemKind, SessionId, TurnId};
use crate::model::time::Time;
use crate::status::LogKind;
use crate::store::{Handover, Input, Observed, Offer};
use crate::telemetry::{METRIC, PAYLOAD, gen_ai};

/// Only a turn's first refused hosts are recorded, since the agent can name any number.
const MAX_REFUSED_HOSTS: usize = 10;
/// After this many rereads a turn starts even though hints keep arriving.
const REREADS: u32 = 2;
/// A read that has waited this long, for a set-up hook or a slow provider, is done again.
const SHELF_LIFE: Duration = Duration::from_secs(5);

pub struct Turn {
    id: TurnId,
    pub kind: ItemKind,
    pub following: Following,
    /// Its agent has been sent its input, and has not ended. Until then there is nothing to interrupt.
    pub is_with_agent: bool,
    pub was_reminded: bool,
    /// Context is given again at most once a turn.
    was_compacted: bool,
    refused_hosts: BTreeSet<String>,
    pub span: tracing::Span,
    pub log: TurnLog,
    tokens: Usage,
    model: Option<String>,
}

impl State {
    /// Moves a granted turn one stage nearer to its start.
    pub(super) async fn prepare(&mut self, group: Group) -> Handled {
        let Some(prepared) = self.prepared.take() else {
            self.start_preparing(group);
            return Ok(());
        };
        let profile = prepared.profile.id.clone();
        let revision = prepared.revision;
        let next = self
            .needs
            .store
            .write(move |tx| tx.session_for(&group, &profile, revision))
            .await?;
        match &self.session {
            Some(session) if session.open.id == next.id => return self.start_turn(next.id, *prepared).await,
            // The next step closes it.
            Some(_) => {}
            None => self.open_session(next, &prepared),
        }
        self.prepared = Some(prepared);
        Ok(())
    }

    fn start_preparing(&mut self, group: Group) {
        let needs = self.needs.clone();
        let freshness = self.freshness();
        let session = self.session.as_ref().and_then(Session::actor_id);
        self.start_task(|epoch| async move {
            let prepared = prepare::prepare(&needs, &group, freshness, session).await;
            Message::Prepared(epoch, prepared.map(Box::new))
        });
    }

    pub(super) async fn prepared(&mut self, prepared: Result<Box<Prepared>, NotPrepared>) -> Handled {
        self.drop_task();
        match prepared {
            Ok(prepared) => self.prepared = Some(prepared),
            Err(NotPrepared::Recorded) => {}
            Err(NotPrepared::Interrupted) => {
                self.fail(Cause::Crashing, "the worktree's actor failed".into())
                    .await?
            }
            Err(NotPrepared::Failed(cause, detail)) => self.fail(cause, detail).await?,
            Err(NotPrepared::Store(error)) => return Err(error.into()),
        }
        Ok(())
    }

    async fn start_turn(&mut self, session: SessionId, prepared: Prepared) -> Handled {
        let id = self.id;
        let snapshot = prepared.observed.snapshot.clone();
        let is_stale = self.rereads == 0 && Time::now().since(prepared.observed.ended_at) > SHELF_LIFE;
        let handover = if is_stale {
            Handover::Outdated
        } else {
            let offer = self.offer(session, prepared.observed);
            self.needs
                .store
                .write(move |tx| tx.start_turn(id, &offer))
                .await?
        };
        let Handover::Made(Input {
            turn,
            mut input,
            attachments,
            trace,
            ..
        }) = handover
        else {
            self.rereads += 1;
            return Ok(());
        };
        input.request.push_str(&prepared.worktree.report);

        let span = tracing::info_span!(parent: None, "turn", item = %id.item, %turn);

        if let Some(trace) = trace {
            trace.adopt(&span);
        }
        gen_ai::describe_turn(&span, &prepared.profile, session);
        span.in_scope(|| {
            tracing::info!(item = %id.item, "turn started");
            tracing::info!(target: PAYLOAD, context = input.context, request = input.request, "turn input");
        });
        let started_at = self.stopwatch.read();
        let following = Following {
            started_at,
            heard_at: started_at,
            interrupted_at: None,
            can_steer: self.session.as_ref().is_some_and(Session::can_steer),
            owes_context: false,
        };
        self.turn = Some(Turn {
            id: turn,
            kind: snapshot.item.kind(),
            following,
            is_with_agent: false,
            was_reminded: false,
            was_compacted: false,
            refused_hosts: BTreeSet::new(),
            span,
            log: TurnLog::new(turn),
            tokens: Usage::default(),
            model: None,
        });
        self.rereads = 0;
        self.needs.snapshots.turn_started(id, snapshot.clone());
        self.attach_and_send(Outgoing::Start(input), attachments, snapshot);
        self.log_turn("started").await
    }

    pub(super) async fn heard(&mut self, event: TurnEvent) -> Handled {
        let Some(turn) = &mut self.turn else {
            return Ok(());
        };
        if !matches!(event, TurnEvent::HostRefused(_)) {
            turn.following.heard_at = self.stopwatch.read();
        }
        let store = &self.needs.store;
        let (id, turn_id) = (self.id, turn.id);
        match event {
            TurnEvent::Started => {}
            TurnEvent::Activity(activity) => self.log_activity(activity).await?,
            TurnEvent::SteerRead(through) => {
                let through = EventId(through.cast_signed());
                store.write(move |tx| tx.steer_read(id, turn_id, through)).await?;
            }
            TurnEvent::Usage(spending) => {
                let usage = spending.tokens;
                turn.tokens += usage;
                turn.model = spending.model.clone().or(turn.model.take());
                tracing::event!(target: METRIC, tracing::Level::INFO,
                    monotonic_counter.braid.tokens.input = usage.input_tokens,
                    monotonic_counter.braid.tokens.cached = usage.cached_tokens,
                    monotonic_counter.braid.tokens.output = usage.output_tokens);
                store.write(move |tx| tx.spend(turn_id, &spending)).await?;
            }
            TurnEvent::HostRefused(host) => {
                let host = host.to_string();
                if turn.refused_hosts.len() < MAX_REFUSED_HOSTS && turn.refused_hosts.insert(host.clone()) {
                    store.write(move |tx| tx.host_refused(id, host)).await?;
                }
            }
            TurnEvent::Compacted => {
                turn.following.owes_context |= !turn.was_compacted;
                turn.was_compacted = true;
                store.write(move |tx| tx.reset(id, Reset::NextSession)).await?;
            }
            TurnEvent::Ended(TurnEnd::Completed) => self.agent_completed().await?,
            TurnEvent::Ended(end) => self.end_turn(end).await?,
        }
        Ok(())
    }

    pub(super) fn read_for_steer(&mut self) {
        let producer = self.needs.producer.clone();
        let item = self.id.item;
        let freshness = self.freshness();
        // The Producer has recorded why a read failed.
        self.start_task(|epoch| async move {
            Message::ReadForSteer(epoch, producer.read(item, freshness).await.ok())
        });
    }

    /// If the turn cannot be steered, the mention stays pending and the next turn serves it.
    pub(super) async fn steer(&mut self, observed: Option<Observed>) -> Handled {
        self.drop_task();
        let (Some(session), Some(observed)) = (&self.session, observed) else {
            self.stop_steering();
            return Ok(());
        };
        let snapshot = observed.snapshot.clone();
        let offer = self.offer(session.open.id, observed);
        let Some(turn) = &mut self.turn else {
            return Ok(());
        };
        let id = self.id;
        let supply = if turn.following.owes_context {
            Supply::Whole
        } else {
            Supply::Changes
        };
        let handover = self.needs.store.write(move |tx| tx.steer(id, &offer, supply));
        match handover.await? {
            Handover::Made(Input {
                input,
                attachments,
                through,
                ..
            }) => {
                turn.following.owes_context = false;
                self.rereads = 0;
                self.attach_and_send(Outgoing::Steer(input, through), attachments, snapshot);
                self.log_turn("steered").await?;
            }
            Handover::Outdated => self.rereads += 1,
            Handover::Declined => self.stop_steering(),
        }
        Ok(())
    }

    fn stop_steering(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.following.can_steer = false;
        }
    }

    pub(super) async fn end_turn(&mut self, end: TurnEnd) -> Handled {
        let id = self.id;
        let now = self.stopwatch.read();
        let turn = self.turn.take();
        let span = turn
            .as_ref()
            .map_or_else(tracing::Span::none, |turn| turn.span.clone());
        let detail = match &end {
            TurnEnd::Failed(failure) => format!(": {}", failure.detail),
            _ => String::new(),
        };
        let commit = self.needs.store.write(move |tx| tx.end_turn(id, &end));
        let state = commit.instrument(span.clone()).await?;
        self.drop_task();
        self.rereads = 0;
        self.needs.snapshots.turn_ended(id);
        self.with_session(|session| {
            session.open.idle_since = now;
            session.open.surplus = false;
        });
        if let Some(state) = state {
            let seconds = turn
                .as_ref()
                .map(|turn| (now - turn.following.started_at).as_secs_f64());
            span.in_scope(|| tracing::info!(item = %id.item, "turn {state}"));
            tracing::event!(target: METRIC, tracing::Level::INFO,
                monotonic_counter.braid.turns = 1_u64, histogram.braid.turn.seconds = seconds, %state);
            if let Some(mut turn) = turn {
                gen_ai::describe_usage(&span, turn.tokens, turn.model);
                turn.log
                    .add(
                        &self.needs,
                        id,
                        Entry::new(LogKind::Turn, &format!("{state}{detail}")),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn fail(&mut self, cause: Cause, detail: String) -> Handled {
        let id = self.id;
        self.prepared = None;
        self.rereads = 0;
        tracing::warn!(item = %id.item, "cannot start a turn: {detail}");
        Ok(self
            .needs
            .store
            .write(move |tx| tx.fail(id, cause, Some(detail)))
            .await?)
    }

    fn freshness(&self) -> Freshness {
        match self.rereads {
            0 => Freshness::Recent,
            _ => Freshness::New,
        }
    }

    fn offer(&self, session: SessionId, observed: Observed) -> Offer {
        Offer {
            session,
            observed,
            insist: self.rereads >= REREADS,
        }
    }
}
