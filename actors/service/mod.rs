//! The Service is the root of the tree. It supervises Repositories and the actors that all repositories share, and
//! stops them in order. It calls the repositories and the instance's Store, and only to shut down.

mod boot;
mod control;
mod credentials;
mod directory;
mod gateway;
mod ingress;
mod providers;
mod repositories;
mod scout;
mod slots;
mod socket_file;
mod tunnel;

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

pub use self::boot::{Options, Running, start};
pub use self::control::ActivityLog;
pub use self::credentials::CredentialsHandle;
use self::directory::{Directory, Phase};
pub use self::repositories::take_lease;
pub use self::slots::SlotsNudge;
use super::kit::Handled;
use super::kit::address::{Address, Reply, answer};
use super::kit::children::{Children, Loss, Recipe};
use super::kit::exit::Fatal;
use super::kit::tasks::Task;
use super::repository::{Repository, StoreHandle};

enum Message {
    /// A start-up check has passed, so these children can run.
    Add(Vec<Recipe>, Reply<Result<(), String>>),
    /// Starts the children that have failed.
    Restart,
    Stop,
    /// The only repository cannot go on.
    Fail(Fatal),
    #[cfg(feature = "crash-requests")]
    Crash(String, Reply<bool>),
}

#[derive(Clone, Default)]
pub struct ServiceHandle(Address<Message>);

struct Service {
    handle: ServiceHandle,
    directory: Directory,
    store: StoreHandle,
}

struct State {
    children: Children,
    alarm: Option<Task>,
    /// Who is told how the Service ended.
    ended: Option<Reply<Result<(), Fatal>>>,
}

impl ServiceHandle {
    fn stop(&self) {
        self.0.cast(Message::Stop);
    }

    fn fail(&self, fatal: Fatal) {
        self.0.cast(Message::Fail(fatal));
    }

    async fn add(&self, recipes: Vec<Recipe>) -> anyhow::Result<()> {
        let started = self.0.call(|reply| Message::Add(recipes, reply)).await?;
        started.map_err(anyhow::Error::msg)
    }

    #[cfg(feature = "crash-requests")]
    async fn crash(&self, actor: String) -> Result<bool, super::kit::address::Unreachable> {
        self.0.call(|reply| Message::Crash(actor, reply)).await
    }
}

impl Actor for Service {
    type Msg = Message;
    type State = State;
    type Arguments = Reply<Result<(), Fatal>>;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        ended: Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        Ok(State {
            children: Children::of(myself.get_cell()),
            alarm: None,
            ended: Some(ended),
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::Add(recipes, reply) => {
                let started = state.children.add(recipes).await;
                answer(reply, started.map_err(|loss| loss.exit.to_string()));
            }
            Message::Restart => {
                if let Err(loss) = state.children.start_missing().await {
                    state.recover(&myself, &loss);
                }
            }
            Message::Fail(fatal) => state.end(&myself, Err(fatal)),
            Message::Stop => {
                self.shut_down(&mut state.children).await;
                state.end(&myself, Ok(()));
            }
            #[cfg(feature = "crash-requests")]
            Message::Crash(name, reply) => answer(reply, self.crash_child(&state.children, name).await),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        if let Some(loss) = state.children.loss(event) {
            state.recover(&myself, &loss);
        }
        Ok(())
    }
}

impl Service {
    /// Agents need the socket until their turns have ended, and the lease is kept until their programs are gone.
    async fn shut_down(&self, children: &mut Children) {
        self.directory.change(|roster| roster.phase = Phase::Stopping);
        children.stop(&["tunnel", "ingress", "scout", "slots"]).await;
        let repositories = self.directory.actors();
        join_all(repositories.iter().map(Repository::settle)).await;
        children.stop(&["control", "gateway", "providers"]).await;
        join_all(repositories.iter().map(Repository::close)).await;
        children
            .stop(&["repositories", "credentials", "instance's lease"])
            .await;
        if let Err(error) = self.store.write(|tx| tx.release_lease()).await {
            tracing::warn!("cannot release the lease: {error}");
        }
        children.stop(&["instance's store"]).await;
    }

    /// Makes an actor anywhere in the tree panic, by its name.
    #[cfg(feature = "crash-requests")]
    async fn crash_child(&self, children: &Children, name: String) -> bool {
        let actor = match name.as_str() {
            "connection" => children
                .get("providers")
                .and_then(|providers| providers.get_children().pop()),
            "member" | "repository" => {
                let members = children.get("repositories").map(|parent| parent.get_children());
                let member = fastrand::choice(members.unwrap_or_default());
                if name == "member" {
                    member
                } else {
                    member.and_then(|member| member.get_children().pop())
                }
            }
            name => children.get(name),
        };
        match actor {
            Some(actor) => super::kit::crash::panic_in(actor).await,
            None => match fastrand::choice(self.directory.actors()) {
                Some(repository) => repository.crash(name).await,
                None => false,
            },
        }
    }
}

impl State {
    fn recover(&mut self, myself: &ActorRef<Message>, loss: &Loss) {
        match self.children.restart_time(loss) {
            Ok(at) => self.alarm = Some(Task::alarm(myself, at, Message::Restart)),
            Err(fatal) => self.end(myself, Err(fatal)),
        }
    }

    fn end(&mut self, myself: &ActorRef<Message>, outcome: Result<(), Fatal>) {
        self.children.kill_all_but(&[]);
        if let Some(ended) = self.ended.take() {
            answer(ended, outcome);
        }
        myself.stop(None);
    }
}
