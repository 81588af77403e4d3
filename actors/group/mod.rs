//! A Group runs one item's turns, one at a time: its mailbox is what orders them. It owns its Session.
//!
//! It calls the Store; reading and preparing run in a task. After each message it asks the Store where it stands and
//! takes the next [`Step`], so a successor needs nothing from its predecessor.

mod hook;
mod prepare;
mod turn;

use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use self::prepare::{Prepared, Setback};
use super::address::tell;
use super::groups;
use super::links::Links;
use super::session::{self, Report};
use super::tasks::Task;
use crate::agent_session::{Capabilities, TurnEnd};
use crate::config::Limits;
use crate::group::Reset;
use crate::group::step::{self, Following, InHand, OpenSession, Step};
use crate::model::ids::{ItemNumber, TurnId};
use crate::model::time::{Stopwatch, Time};
use crate::store::Observed;

/// The reason with which a Group stops when it has nothing left to do.
pub const RETIRED: &str = "retired";

type Handled = Result<(), ActorProcessingErr>;

pub enum Message {
    Nudge,
    /// Tagged with the epoch of the task that sends it.
    Prepared(u64, Result<Box<Prepared>, Setback>),
    ReadForSteer(u64, Option<Observed>),
    Session(crate::model::ids::SessionId, Report),
    /// Too many sessions are idle, and this group's has been so the longest.
    ReleaseSession,
    /// Braid is stopping.
    Stop,
}

pub struct Group {
    pub links: Links,
    pub item: ItemNumber,
}

pub struct State {
    links: Links,
    item: ItemNumber,
    myself: ActorRef<Message>,
    session: Option<Child>,
    turn: Option<Turn>,
    /// The task that is preparing a turn or reading for a steer. Results from an earlier epoch are dropped.
    task: Option<Task>,
    epoch: u64,
    /// Waits for its session to open.
    prepared: Option<Box<Prepared>>,
    /// How often the coming claim has found its read outdated.
    rereads: u32,
    alarm: Option<Task>,
    stopwatch: Stopwatch,
    /// What Groups was last told of the session.
    reported_idle: bool,
    stopping: bool,
}

struct Child {
    actor: ActorRef<session::Message>,
    open: OpenSession,
    /// Known once it has opened.
    capabilities: Option<Capabilities>,
    resuming: bool,
}

struct Turn {
    id: TurnId,
    following: Following,
    /// Context is given again at most once a turn.
    compacted: bool,
    span: tracing::Span,
}

impl Actor for Group {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        tell(&myself, Message::Nudge);
        Ok(State {
            links: self.links.clone(),
            item: self.item,
            myself,
            session: None,
            turn: None,
            task: None,
            epoch: 0,
            prepared: None,
            rereads: 0,
            alarm: None,
            stopwatch: Stopwatch::start(tick(&self.links.config.limits)),
            reported_idle: false,
            stopping: false,
        })
    }

    async fn handle(&self, _: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        let current = state.session.as_ref().map(|child| child.open.id);
        match message {
            Message::Nudge => {}
            Message::ReleaseSession => state.mark_surplus(),
            Message::Stop => state.stopping = true,
            Message::Prepared(epoch, prepared) if epoch == state.epoch => state.prepared(prepared).await?,
            Message::ReadForSteer(epoch, observed) if epoch == state.epoch => state.steer(observed).await?,
            Message::Session(id, Report::Turn(event)) if Some(id) == current => {
                if !state.heard(event).await? {
                    return Ok(());
                }
            }
            Message::Session(id, Report::Opened(opened)) if Some(id) == current => {
                state.opened(opened).await?
            }
            Message::Session(id, Report::Closed) if Some(id) == current => state.closed().await?,
            Message::Prepared(..) | Message::ReadForSteer(..) | Message::Session(..) => return Ok(()),
        }
        state.advance().await
    }

    /// A child's death can overtake its last messages, so it goes to the back of the mailbox.
    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        if let SupervisionEvent::ActorFailed(_, error) = &event {
            tracing::warn!(item = %self.item, "a session failed: {error}");
        }
        if let Some(child) = &state.session
            && event.actor_id() == Some(child.actor.get_id())
            && !matches!(event, SupervisionEvent::ActorStarted(_))
        {
            tell(&myself, Message::Session(child.open.id, Report::Closed));
        }
        Ok(())
    }
}

impl State {
    /// Takes steps until there is only waiting left.
    async fn advance(&mut self) -> Handled {
        let (store, item) = (self.links.store.clone(), self.item);
        loop {
            let record = store
                .read(move |tx| tx.record(item))
                .await?
                .ok_or("the group has no record")?;
            if !record.group.granted || self.stopping {
                self.drop_task();
                (self.prepared, self.rereads) = (None, 0);
            }
            let hand = self.in_hand();
            let has_open_session = hand.session.is_some_and(|session| !session.closing);
            self.report_idle(has_open_session && !record.group.granted);
            match step::next(&record, &hand, &self.links.config.limits, Time::now()) {
                Step::Expire => store.write(move |tx| tx.expire(item)).await?,
                Step::Fence(fence) => {
                    store
                        .write(move |tx| tx.reset(item, Reset::RunningTurn(fence)))
                        .await?
                }
                Step::Interrupt => self.interrupt(),
                Step::CloseSession => self.close_session(),
                Step::Abandon => self.end_turn(TurnEnd::Unknown { collateral: false }).await?,
                Step::Prepare => self.prepare(record.group).await?,
                Step::Steer => self.read_for_steer(),
                Step::Wait(longest) => {
                    self.wait(longest);
                    return Ok(());
                }
                Step::Retire => {
                    self.myself.stop(Some(RETIRED.into()));
                    return Ok(());
                }
            }
        }
    }

    fn wait(&mut self, mut longest: Option<Duration>) {
        let tick = tick(&self.links.config.limits);
        if self.turn.is_some() {
            longest = longest.map(|longest| longest.min(tick));
        }
        self.stopwatch.expect_gap(longest.unwrap_or(tick).max(tick));
        self.alarm = longest.map(|longest| Task::alarm(&self.myself, Time::now() + longest, Message::Nudge));
    }

    fn report_idle(&mut self, is_idle: bool) {
        if is_idle == self.reported_idle {
            return;
        }
        self.reported_idle = is_idle;
        let report = if is_idle {
            groups::Message::SessionIdle
        } else {
            groups::Message::SessionNotIdle
        };
        self.links.to.groups.cast(report(self.item));
    }

    fn mark_surplus(&mut self) {
        if let Some(child) = &mut self.session {
            child.open.surplus = true;
        }
    }

    fn in_hand(&mut self) -> InHand {
        InHand {
            stopwatch: self.stopwatch.read(),
            preparing: self.task.is_some()
                || self
                    .session
                    .as_ref()
                    .is_some_and(|child| child.capabilities.is_none()),
            session: self.session.as_ref().map(|child| child.open),
            turn: self.turn.as_ref().map(|turn| turn.following),
            stopping: self.stopping,
        }
    }

    fn start_task<F: Future<Output = Message> + Send + 'static>(&mut self, work: impl FnOnce(u64) -> F) {
        self.drop_task();
        self.task = Some(Task::report(&self.myself, work(self.epoch)));
    }

    fn drop_task(&mut self) {
        self.task = None;
        self.epoch += 1;
    }

    fn tell_session(&self, message: session::Message) {
        if let Some(child) = &self.session {
            tell(&child.actor, message);
        }
    }

    fn interrupt(&mut self) {
        self.tell_session(session::Message::Interrupt);
        if let Some(turn) = &mut self.turn {
            turn.following.interrupted_at = Some(self.stopwatch.read());
        }
    }

    fn close_session(&mut self) {
        self.tell_session(session::Message::Close);
        if let Some(child) = &mut self.session {
            child.open.closing = true;
        }
    }
}

/// How often the stopwatch is read during a turn, which is the most that one suspension can count for.
fn tick(limits: &Limits) -> Duration {
    let shortest_limit = limits.stall_seconds.0.min(limits.turn_seconds.0);
    (shortest_limit / 10).clamp(Duration::from_millis(10), Duration::from_secs(10))
}
