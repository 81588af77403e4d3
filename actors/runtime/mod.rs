//! The Runtime is the root of the tree. It starts the other actors in order, restarts them under a budget, and
//! stops them in order. It calls the Store, Groups and nobody else.

mod boot;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::anyhow;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use strum::IntoEnumIterator;
use tokio::time::timeout;

pub use self::boot::{Options, Running, start};
use super::address::{Reply, answer};
use super::control::Control;
use super::github::GitHubHandle;
use super::groups::Groups;
use super::lease::Lease;
use super::links::Links;
use super::outbox::Outbox;
use super::producer::Producer;
use super::producer::ingress::Ingress;
use super::producer::poller::Poller;
use super::providers::Providers;
use super::queue::Queue;
use super::store::StoreHandle;
use super::tasks::Task;
use super::tunnel::Tunnel;
use crate::model::time::{Time, back_off};
use crate::store;

/// A part that fails this often within [`WINDOW`] stops the instance.
const RESTARTS: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_RESTART: Duration = Duration::from_millis(10);
/// The deadline of each stage of a shutdown.
const GRACE: Duration = Duration::from_secs(5);

/// In the order of starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
enum Part {
    Store,
    Lease,
    GitHub,
    Providers,
    Producer,
    Outbox,
    Groups,
    Queue,
    Control,
    Poller,
    Ingress,
    Tunnel,
}

pub enum Message {
    /// Starts every part that is not running, as far as the boot has got.
    Start,
    /// A boot gate has passed, so more parts can run.
    Advance(Stage, Reply<Result<(), String>>),
    #[cfg(feature = "crash-requests")]
    Crash(String, Reply<bool>),
    Stop,
}

pub enum Stage {
    /// The repository is known: agent programs can be checked.
    Identified(Links),
    /// Everything is checked: work can be taken.
    Open(Doors),
}

/// The actors that face outwards, ready to be started and restarted.
pub struct Doors {
    control: Control,
    ingress: Option<Ingress>,
    tunnel: Option<Tunnel>,
}

struct Runtime;

struct State {
    store: StoreHandle,
    github: GitHubHandle,
    links: Option<Links>,
    doors: Option<Doors>,
    children: BTreeMap<Part, ActorCell>,
    failures: VecDeque<(Part, Time)>,
    alarm: Option<Task>,
    ended: Option<Reply<anyhow::Result<()>>>,
}

#[cfg(feature = "crash-requests")]
impl super::address::Address<Message> {
    pub async fn crash(&self, actor: String) -> Result<bool, super::address::Unreachable> {
        self.call(|reply| Message::Crash(actor, reply)).await
    }
}

impl Actor for Runtime {
    type Msg = Message;
    type State = State;
    type Arguments = State;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        mut state: State,
    ) -> Result<State, ActorProcessingErr> {
        state.start_missing(&myself).await.map_err(|(_, error)| error)?;
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Start => {
                if let Err((part, error)) = state.start_missing(&myself).await {
                    state.failed(&myself, part, error.to_string());
                }
            }
            Message::Advance(stage, reply) => {
                match stage {
                    Stage::Identified(links) => state.links = Some(links),
                    Stage::Open(doors) => state.doors = Some(doors),
                }
                answer(
                    reply,
                    state
                        .start_missing(&myself)
                        .await
                        .map_err(|(_, error)| error.to_string()),
                );
            }
            #[cfg(feature = "crash-requests")]
            Message::Crash(name, reply) => answer(reply, state.crash(&name).await),
            Message::Stop => {
                state.wind_down().await;
                state.end(&myself, Ok(()));
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let found = state
            .children
            .iter()
            .find(|(_, child)| Some(child.get_id()) == event.actor_id());
        match (found.map(|(part, _)| *part), event) {
            (_, SupervisionEvent::ActorFailed(_, error))
                if matches!(error.downcast_ref(), Some(store::Error::LeaseLost)) =>
            {
                state.end(&myself, Err(store::Error::LeaseLost.into()));
            }
            (Some(part), SupervisionEvent::ActorFailed(_, error)) => {
                state.failed(&myself, part, error.to_string())
            }
            (Some(part), SupervisionEvent::ActorTerminated(_, _, reason)) => {
                state.failed(&myself, part, reason.unwrap_or_default())
            }
            _ => {}
        }
        Ok(())
    }
}

impl State {
    async fn start_missing(&mut self, myself: &ActorRef<Message>) -> Result<(), (Part, SpawnErr)> {
        for part in Part::iter() {
            if !self.children.contains_key(&part) {
                let child = self
                    .spawn(part, myself.get_cell())
                    .await
                    .map_err(|error| (part, error))?;
                self.children.extend(child.map(|child| (part, child)));
            }
        }
        Ok(())
    }

    /// `None` if the part is not needed, or not yet.
    async fn spawn(&self, part: Part, parent: ActorCell) -> Result<Option<ActorCell>, SpawnErr> {
        async fn child(actor: impl Actor<Arguments = ()>, parent: ActorCell) -> Result<ActorCell, SpawnErr> {
            Ok(super::child::spawn(actor, (), parent).await?.get_cell())
        }
        let spawned = match (part, self.links.clone(), &self.doors) {
            (Part::Store, ..) => self.store.spawn(parent).await,
            (Part::Lease, ..) => child(Lease(self.store.clone()), parent).await,
            (Part::GitHub, ..) => self.github.spawn(Some(parent)).await,
            (Part::Providers, Some(links), _) => child(Providers(links), parent).await,
            (Part::Producer, Some(links), Some(_)) => child(Producer(links), parent).await,
            (Part::Outbox, Some(links), Some(_)) => child(Outbox(links), parent).await,
            (Part::Groups, Some(links), Some(_)) => child(Groups(links), parent).await,
            (Part::Queue, Some(links), Some(_)) => child(Queue(links), parent).await,
            (Part::Poller, Some(links), Some(_)) => child(Poller(links), parent).await,
            (Part::Control, _, Some(doors)) => child(doors.control.clone(), parent).await,
            (
                Part::Ingress,
                _,
                Some(Doors {
                    ingress: Some(ingress),
                    ..
                }),
            ) => child(ingress.clone(), parent).await,
            (
                Part::Tunnel,
                _,
                Some(Doors {
                    tunnel: Some(tunnel), ..
                }),
            ) => child(tunnel.clone(), parent).await,
            _ => return Ok(None),
        };
        spawned.map(Some)
    }

    fn failed(&mut self, myself: &ActorRef<Message>, part: Part, why: String) {
        let now = Time::now();
        self.failures.retain(|(_, at)| *at + WINDOW > now);
        self.failures.push_back((part, now));
        let count = self.failures.iter().filter(|(failed, _)| *failed == part).count();
        if count > RESTARTS {
            return self.end(myself, Err(anyhow!("Braid's {part} keeps failing: {why}")));
        }
        tracing::error!("the {part} failed, and will restart: {why}");
        // Whoever was waiting on the Store has lost an answer, and must rebuild from what was committed.
        let depends = |other: Part| part == Part::Store && !matches!(other, Part::GitHub | Part::Providers);
        self.children
            .extract_if(.., |other, _| *other == part || depends(*other))
            .for_each(|(_, child)| child.kill());
        self.alarm = Some(Task::alarm(
            myself,
            now + back_off(FIRST_RESTART, count as u32),
            Message::Start,
        ));
    }

    /// Stop intake, settle groups, drain the outbox, release the lease, close the Store.
    async fn wind_down(&mut self) {
        self.stop(&[Part::Tunnel, Part::Ingress, Part::Poller, Part::Queue])
            .await;
        if let (Some(links), Some(_)) = (&self.links, &self.doors) {
            if !matches!(
                timeout(
                    links.config.limits.interrupt_seconds.0 + GRACE,
                    links.to.groups.settle()
                )
                .await,
                Ok(Ok(()))
            ) {
                tracing::warn!("some turns did not end in time, and will run again at the next start");
            }
            let deadline = Time::now() + GRACE;
            let drained = self
                .store
                .until(move |tx| Ok((!tx.has_write_due_by(deadline)?).then_some(())));
            if !matches!(timeout(GRACE, drained).await, Ok(Ok(()))) {
                tracing::warn!("some writes are still unsent, and will go out at the next start");
            }
        }
        self.stop(&[
            Part::Groups,
            Part::Control,
            Part::Outbox,
            Part::Producer,
            Part::Providers,
            Part::GitHub,
            Part::Lease,
        ])
        .await;
        if let Err(error) = self.store.write(|tx| tx.release_lease()).await {
            tracing::warn!("cannot release the lease: {error}");
        }
        self.stop(&[Part::Store]).await;
    }

    async fn stop(&mut self, parts: &[Part]) {
        for (part, child) in parts.iter().filter_map(|part| self.children.remove_entry(part)) {
            child.stop(None);
            if child.wait(Some(GRACE * 2)).await.is_err() {
                tracing::warn!("the {part} did not stop in time");
                child.kill();
            }
        }
    }

    fn end(&mut self, myself: &ActorRef<Message>, outcome: anyhow::Result<()>) {
        std::mem::take(&mut self.children)
            .values()
            .for_each(ActorCell::kill);
        if let Some(ended) = self.ended.take() {
            answer(ended, outcome);
        }
        myself.stop(None);
    }

    /// Makes a part panic by its name, or any one group, session or connection.
    #[cfg(feature = "crash-requests")]
    async fn crash(&self, name: &str) -> bool {
        let children = |part| {
            self.children
                .get(&part)
                .map(ActorCell::get_children)
                .unwrap_or_default()
        };
        let actor = match name {
            "store" => return super::crash::panic_in_store(&self.store).await,
            "group" => children(Part::Groups).pop(),
            "session" => children(Part::Groups)
                .iter()
                .flat_map(ActorCell::get_children)
                .next(),
            "connection" => children(Part::Providers).pop(),
            _ => self
                .children
                .iter()
                .find(|(part, _)| part.to_string() == name)
                .map(|(_, child)| child.clone()),
        };
        match actor {
            Some(actor) => super::crash::panic_in(actor).await,
            None => false,
        }
    }
}
