//! A Group runs one group's turns, one at a time: its mailbox is what orders them.
//!
//! It calls the Store; reading, preparing and opening a session run in tasks. After each message it asks the Store
//! where it stands and takes the next [`Step`], so a successor needs nothing from its predecessor.

mod cleaning;
mod input;
mod log;
mod prepare;
mod reminder;
mod session;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use self::input::Outgoing;
use self::prepare::{NotPrepared, Prepared};
use self::session::{Report, Session};
use self::turn::Turn;
use super::attachments::Attachments;
use super::groups::GroupsHandle;
use super::histories::Histories;
use super::producer::ProducerHandle;
use super::snapshots::TurnSnapshots;
use super::store::StoreHandle;
use super::workspaces::WorkspacesHandle;
use crate::actors::kit::address::tell;
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, exit};
use crate::actors::service::ActivityLog;
use crate::agent_session::{TurnEnd, TurnEvent};
use crate::config::{Limits, LiveConfig};
use crate::forgetting::Fingerprinter;
use crate::github::Identity;
use crate::group::Reset;
use crate::group::step::{self, InHand, Step};
use crate::keys::Keys;
use crate::model::ids::GroupId;
use crate::model::time::{Stopwatch, Time};
use crate::runner::Runner;
use crate::store::{self, Observed};

pub enum Message {
    Nudge,
    /// These four are tagged with the epoch of the task that sends them.
    Prepared(u64, Result<Box<Prepared>, NotPrepared>),
    ReadForSteer(u64, Option<Observed>),
    Cleaned(store::Result<()>),
    Fetched(u64, Outgoing),
    ReadForReminder(u64),
    /// Tagged with the number of the session's opening.
    Session(u64, Report),
    /// Too many sessions are idle, and this group's has been so the longest.
    ReleaseSession,
    /// Braid is stopping.
    Stop,
}

pub struct Group {
    pub id: GroupId,
    pub needs: Needs,
}

/// What every Group is given.
#[derive(Clone)]
pub struct Needs {
    pub config: LiveConfig,
    pub identity: Arc<Identity>,
    pub store: StoreHandle,
    pub groups: GroupsHandle,
    pub producer: ProducerHandle,
    pub workspaces: WorkspacesHandle,
    /// Only for what touches no worktree. All else goes through a Workspace.
    pub runner: Arc<dyn Runner>,
    pub histories: Histories,
    pub fingerprinter: Fingerprinter,
    pub attachments: Attachments,
    pub snapshots: TurnSnapshots,
    pub keys: Arc<Keys>,
    pub activity: ActivityLog,
}

pub struct State {
    id: GroupId,
    needs: Needs,
    myself: ActorRef<Message>,
    session: Option<Session>,
    /// How many sessions it has begun to open.
    openings: u64,
    turn: Option<Turn>,
    /// The task that is preparing a turn, reading its item or fetching attachments. Results from an earlier epoch are dropped.
    task: Option<Task>,
    epoch: u64,
    /// Takes what was taken back off the disk. It runs whether or not a turn is wanted.
    cleaning: Option<Task>,
    /// Waits for its session to open.
    prepared: Option<Box<Prepared>>,
    /// How often the coming turn or steer has found its read outdated.
    rereads: u32,
    alarm: Option<Task>,
    stopwatch: Stopwatch,
    /// What Groups was last told of the session.
    reported_idle: bool,
    stopping: bool,
}

impl Actor for Group {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        tell(&myself, Message::Nudge);
        Ok(State {
            id: self.id,
            needs: self.needs.clone(),
            myself,
            session: None,
            openings: 0,
            turn: None,
            task: None,
            epoch: 0,
            cleaning: None,
            prepared: None,
            rereads: 0,
            alarm: None,
            stopwatch: Stopwatch::start(tick(&self.needs.config.get().limits)),
            reported_idle: false,
            stopping: false,
        })
    }

    async fn handle(&self, _: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::Nudge => {}
            Message::ReleaseSession => state.with_session(|session| session.open.surplus = true),
            Message::Stop => state.stopping = true,
            Message::Prepared(epoch, _)
            | Message::ReadForSteer(epoch, _)
            | Message::Fetched(epoch, _)
            | Message::ReadForReminder(epoch)
                if epoch != state.epoch =>
            {
                return Ok(());
            }
            Message::Prepared(_, prepared) => state.prepared(prepared).await?,
            Message::ReadForSteer(_, observed) => state.steer(observed).await?,
            Message::Cleaned(recorded) => {
                state.cleaning = None;
                recorded?;
            }
            Message::Fetched(_, outgoing) => state.send(outgoing),
            Message::ReadForReminder(_) => state.remind_or_complete().await?,
            Message::Session(opening, _) if !state.has_opening(opening) => return Ok(()),
            Message::Session(_, Report::Opened(Ok(guard))) => state.session_opened(guard).await?,
            Message::Session(_, Report::Opened(Err(error))) => state.session_did_not_open(error).await?,
            Message::Session(_, Report::Turn(event)) => {
                // An agent can report many times a second, and few of its reports can change the next step.
                let changes_next_step = matches!(event, TurnEvent::Compacted | TurnEvent::Ended(_));
                state.heard(event).await?;
                if !changes_next_step {
                    return Ok(());
                }
            }
            Message::Session(_, Report::Lost) => {
                state.with_session(Session::await_last_event);
                return Ok(());
            }
            Message::Session(_, Report::Closed) => state.session_closed().await?,
        }
        state.advance().await
    }
}

impl State {
    /// Takes steps until there is only waiting left.
    async fn advance(&mut self) -> Handled {
        let store = self.needs.store.clone();
        let id = self.id;
        loop {
            let record = store.read(move |tx| tx.record(id)).await?;
            let record = record.ok_or("the group has no record")?;
            if !record.group.granted || self.stopping {
                self.drop_task();
                self.prepared = None;
                self.rereads = 0;
            }
            let hand = self.in_hand();
            let has_open_session = hand.session.is_some_and(|session| !session.closing);
            self.report_idle(has_open_session && !record.group.granted);
            match step::next(&record, &hand, &self.needs.config.get().limits, Time::now()) {
                Step::Expire => store.write(move |tx| tx.expire(id)).await?,
                Step::Fence(fence) => {
                    store
                        .write(move |tx| tx.reset(id, Reset::RunningTurn(fence)))
                        .await?
                }
                Step::Interrupt => self.interrupt().await?,
                Step::CloseSession => self.with_session(Session::close),
                Step::Abandon => self.end_turn(TurnEnd::Unknown { collateral: false }).await?,
                Step::Clean(cleaning) => self.start_cleaning(cleaning),
                Step::Prepare => self.prepare(record.group).await?,
                Step::Steer => self.read_for_steer(),
                Step::Wait(longest) => {
                    self.wait(longest);
                    return Ok(());
                }
                Step::Retire => {
                    exit::finish(&self.myself);
                    return Ok(());
                }
            }
        }
    }

    fn wait(&mut self, mut longest: Option<Duration>) {
        let tick = tick(&self.needs.config.get().limits);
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
        if is_idle {
            self.needs.groups.session_is_idle(self.id);
        } else {
            self.needs.groups.session_is_not_idle(self.id);
        }
    }

    fn in_hand(&mut self) -> InHand {
        let session = self.session.as_ref();
        let is_opening = session.is_some_and(|session| session.agent().is_none());
        InHand {
            stopwatch: self.stopwatch.read(),
            preparing: self.task.is_some() || is_opening,
            cleaning: self.cleaning.is_some(),
            session: session.map(|session| session.open),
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

    fn has_opening(&self, opening: u64) -> bool {
        self.session
            .as_ref()
            .is_some_and(|session| session.reporter.opening == opening)
    }

    fn with_session(&mut self, change: impl FnOnce(&mut Session)) {
        if let Some(session) = &mut self.session {
            change(session);
        }
    }

    async fn interrupt(&mut self) -> Handled {
        self.drop_task();
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.is_with_agent) else {
            return self.end_turn(TurnEnd::Interrupted).await;
        };
        turn.following.interrupted_at = Some(self.stopwatch.read());
        if let Some(agent) = self.session.as_ref().and_then(Session::agent) {
            agent.interrupt();
        }
        Ok(())
    }
}

/// How often the stopwatch is read during a turn, which is the most that one suspension can count for.
fn tick(limits: &Limits) -> Duration {
    let shortest_limit = limits.stall_seconds.0.min(limits.turn_seconds.0);
    (shortest_limit / 10).clamp(Duration::from_millis(10), Duration::from_secs(10))
}
