//! A Member opens one repository, supervises its actors, and says in the Directory how it stands.
//!
//! Whatever goes wrong there ends here: the repository is marked unavailable, its state stays as it is, and it is
//! opened again later. Only an instance that has no other repository stops instead.

use std::time::{Duration, Instant};

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::Shared;
use super::opening::{self, Opened};
use super::wanted::Wanted;
use crate::actors::kit::address::tell;
use crate::actors::kit::children::{Children, Loss, Recipe};
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, exit};
use crate::actors::service::control::PAUSE_SETTING;
use crate::actors::service::directory::{Account, Entry, MemberId, Phase};
use crate::model::time::{Time, back_off};
use crate::status::RepositoryState;

const REPOSITORY: &str = "repository";
/// While Braid waits for the network, the wait stops doubling after this many failures.
const LAST_DOUBLING: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Once it has been served for this long, its earlier failures no longer count.
const STABLE_AFTER: Duration = Duration::from_secs(120);

pub enum Message {
    /// It is in the configuration, which may have changed.
    Wanted(Wanted),
    Leave,
    Open,
    Opened(anyhow::Result<Box<Opened>>),
    /// Starts its actor after a crash.
    Restart,
    /// Its last turn has ended since it was told to leave.
    Drained,
}

#[derive(Clone)]
pub struct Member {
    pub id: MemberId,
    pub shared: Shared,
    pub account: Account,
    /// How many the instance had when this one joined.
    pub repositories: usize,
    pub asked_at: Instant,
}

pub struct State {
    wanted: Wanted,
    stage: Stage,
    children: Children,
    failures: u32,
    serving_since: Option<Instant>,
    restart: Option<Task>,
}

enum Stage {
    /// Until the next try.
    Waiting {
        _alarm: Task,
    },
    Opening {
        _task: Task,
    },
    Serving(Box<Opened>),
    Leaving {
        opened: Box<Opened>,
        _drain: Task,
    },
    /// Between two of the others.
    Changing,
}

impl Actor for Member {
    type Msg = Message;
    type State = State;
    type Arguments = Wanted;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        wanted: Wanted,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State {
            stage: self.open(&myself, &wanted),
            wanted,
            children: Children::of(myself.get_cell()),
            failures: 0,
            serving_since: None,
            restart: None,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        if let Message::Wanted(wanted) = &message {
            state.wanted = wanted.clone();
        }
        state.stage = match (message, std::mem::replace(&mut state.stage, Stage::Changing)) {
            (Message::Wanted(_) | Message::Open, Stage::Waiting { .. }) => self.open(&myself, &state.wanted),
            (Message::Wanted(_), Stage::Serving(opened) | Stage::Leaving { opened, .. }) => {
                self.serve(state, opened)
            }
            (Message::Opened(Ok(opened)), Stage::Opening { .. }) => match self.start(state, &opened).await {
                Ok(()) => self.serve(state, opened),
                Err(error) => self.wait_after(&myself, state, &error),
            },
            (Message::Opened(Err(error)), Stage::Opening { .. }) => self.wait_after(&myself, state, &error),
            (Message::Leave, Stage::Serving(opened)) => self.drain(&myself, opened),
            (Message::Leave, Stage::Waiting { .. } | Stage::Opening { .. }) => {
                exit::finish(&myself);
                Stage::Changing
            }
            (Message::Drained, Stage::Leaving { opened, .. }) => {
                opened.actor.settle().await;
                opened.actor.close().await;
                tracing::info!("{} is no longer served, and its work is kept", state.wanted.name);
                exit::finish(&myself);
                Stage::Changing
            }
            (Message::Restart, stage) => {
                state.stage = stage;
                if let Err(loss) = state.children.start_missing().await {
                    self.recover(&myself, state, &loss);
                }
                return Ok(());
            }
            (_, stage) => stage,
        };
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        if let Some(loss) = state.children.loss(event) {
            self.recover(&myself, state, &loss);
        }
        Ok(())
    }
}

impl Member {
    fn open(&self, myself: &ActorRef<Message>, wanted: &Wanted) -> Stage {
        let (member, wanted) = (self.clone(), wanted.clone());
        let _task = Task::report(myself, async move {
            let opened = opening::open(&member, &wanted).await;
            if let Ok(opened) = &opened {
                member.update(|entry| {
                    entry.id = Some(opened.handle.identity().repository_id);
                    entry.is_checked = true;
                });
                member
                    .shared
                    .directory
                    .until(|roster| roster.phase == Phase::Serving)
                    .await;
            }
            Message::Opened(opened.map(Box::new))
        });
        Stage::Opening { _task }
    }

    async fn start(&self, state: &mut State, opened: &Opened) -> anyhow::Result<()> {
        let recipe = Recipe::of(REPOSITORY, opened.actor.clone());
        state.children.add(vec![recipe]).await.map_err(|loss| loss.exit)?;
        // From here on `braid pause` reaches it, and no turn is granted until it is marked as serving.
        self.update(|entry| entry.running = Some((opened.actor.clone(), opened.handle.clone())));
        let paused = self
            .shared
            .instance_store
            .read(|tx| tx.setting(PAUSE_SETTING))
            .await?;
        if let Some(paused) = paused {
            opened.handle.follow_pause(paused).await?;
        }
        if self.shared.config.get().sole_repository().is_none() {
            tracing::info!("serving {}", opened.handle.name());
        }
        state.serving_since = Some(Instant::now());
        Ok(())
    }

    fn serve(&self, state: &State, opened: Box<Opened>) -> Stage {
        let (name, storage) = (&state.wanted.name, opened.handle.config().storage.clone());
        opened
            .handle
            .reconfigure(self.shared.config.get().for_repository(name, storage));
        self.update(|entry| {
            entry.name.clone_from(name);
            entry.state = RepositoryState::Serving;
            entry.problem = None;
        });
        self.shared.slots.for_member(self.id).nudge();
        Stage::Serving(opened)
    }

    fn drain(&self, myself: &ActorRef<Message>, opened: Box<Opened>) -> Stage {
        self.update(|entry| entry.state = RepositoryState::Leaving);
        let (slots, handle) = (self.shared.slots.clone(), opened.handle.clone());
        let _drain = Task::report(myself, async move {
            slots.until_idle(&[handle]).await;
            Message::Drained
        });
        Stage::Leaving { opened, _drain }
    }

    fn wait_after(&self, myself: &ActorRef<Message>, state: &mut State, error: &anyhow::Error) -> Stage {
        state.children.kill_all_but(&[]);
        state.children = Children::of(myself.get_cell());
        if state
            .serving_since
            .take()
            .is_some_and(|since| since.elapsed() > STABLE_AFTER)
        {
            state.failures = 0;
        }
        state.failures = state.failures.saturating_add(1);
        let first_wait = self.shared.config.get().runtime.retry_seconds.0;
        let problem = format!("{error:#}");
        let (next, wait) = if opening::is_transient(error) {
            tracing::warn!("cannot reach GitHub yet, and will try again: {problem}");
            (
                RepositoryState::Starting,
                back_off(first_wait, state.failures.min(LAST_DOUBLING)),
            )
        } else {
            if self.shared.config.get().sole_repository().is_none() {
                tracing::error!(
                    "{} is not served, and will be tried again: {problem}",
                    state.wanted.name
                );
            }
            (
                RepositoryState::Unavailable,
                back_off(first_wait, state.failures).min(LONGEST_WAIT),
            )
        };
        self.update(|entry| {
            entry.state = next;
            entry.is_checked = false;
            entry.problem = Some(problem);
            entry.running = None;
        });
        Stage::Waiting {
            _alarm: Task::alarm(myself, Time::now() + wait, Message::Open),
        }
    }

    fn recover(&self, myself: &ActorRef<Message>, state: &mut State, loss: &Loss) {
        match state.children.restart_time(loss) {
            Ok(at) => state.restart = Some(Task::alarm(myself, at, Message::Restart)),
            Err(fatal) if self.shared.config.get().sole_repository().is_some() => {
                self.shared.service.fail(fatal)
            }
            Err(fatal) => {
                if matches!(state.stage, Stage::Leaving { .. }) {
                    tell(myself, Message::Leave);
                }
                state.stage = self.wait_after(myself, state, &fatal.into());
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Entry)) {
        self.shared.directory.update(self.id, change);
    }
}
