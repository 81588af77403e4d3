//! The Service is the root of the tree. It supervises the Repository and the actors that any repository would share,
//! and stops them in order. It calls the Repository, and only to shut down.

mod boot;
mod checks;
mod control;
mod credentials;
mod gateway;
mod ingress;
mod providers;
mod slots;
mod socket_file;
mod tunnel;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

pub use self::boot::{Options, Running, start};
pub use self::control::ActivityLog;
pub use self::credentials::CredentialsHandle;
pub use self::slots::SlotsHandle;
use super::kit::Handled;
use super::kit::address::{Address, Reply, answer};
use super::kit::children::{Children, Loss, Recipe};
use super::kit::exit::Fatal;
use super::kit::tasks::Task;
use super::repository::Repository;

enum Message {
    /// A start-up check has passed, so these children can run.
    Add(Vec<Recipe>, Reply<Result<(), String>>),
    /// Starts the children that have failed.
    Restart,
    Stop,
    #[cfg(feature = "crash-requests")]
    Crash(String, Reply<bool>),
}

#[derive(Clone, Default)]
pub struct ServiceHandle(Address<Message>);

struct Service {
    handle: ServiceHandle,
    repository: Repository,
}

struct State {
    children: Children,
    alarm: Option<Task>,
    /// Who is told how the Service ended.
    ended: Option<Reply<Result<(), Fatal>>>,
}

impl ServiceHandle {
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
        children.stop(&["tunnel", "ingress", "slots"]).await;
        self.repository.settle().await;
        children.stop(&["control", "gateway", "providers"]).await;
        self.repository.close().await;
        children.stop(&["repository", "credentials"]).await;
    }

    /// Makes an actor anywhere in the tree panic, by its name.
    #[cfg(feature = "crash-requests")]
    async fn crash_child(&self, children: &Children, name: String) -> bool {
        let actor = match name.as_str() {
            "connection" => children
                .get("providers")
                .and_then(|providers| providers.get_children().pop()),
            name => children.get(name),
        };
        match actor {
            Some(actor) => super::kit::crash::panic_in(actor).await,
            None => self.repository.crash(name).await,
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
