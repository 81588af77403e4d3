//! A Repository supervises the actors that serve one repository, and stops them in order.
//!
//! It calls the Store and Groups, and only to shut down. It keeps nothing of the work, so a successor simply starts
//! the same children again.

mod attachments;
mod git;
mod group;
mod groups;
mod handle;
mod histories;
mod lease;
mod other_repositories;
mod outbox;
mod poller;
mod producer;
mod reads;
mod requests;
mod snapshots;
mod store;
mod titles;
mod wiring;
mod workspace;
mod workspaces;

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::timeout;

use self::groups::GroupsHandle;
pub use self::handle::RepositoryHandle;
pub use self::poller::Sighting;
pub use self::producer::reading::Case;
pub use self::store::StoreHandle;
pub use self::wiring::{Services, connect};
use super::kit::Handled;
use super::kit::address::{Address, Reply, answer};
use super::kit::children::{Children, Loss, Recipe};
use super::kit::tasks::Task;
use super::service::SlotsNudge;
use crate::config::LiveConfig;
use crate::model::time::Time;
use crate::runner::Runner;

/// The deadline of each stage of a shutdown.
const GRACE: Duration = Duration::from_secs(5);

pub enum Message {
    /// Starts the children that have failed.
    Restart,

    /// Ends every turn and session, and sends the writes that are due.
    Settle(Reply<()>),
    /// Stops every child, and releases the lease.
    Close(Reply<()>),
    #[cfg(feature = "crash-requests")]
    Crash(String, Reply<bool>),
}

#[derive(Clone)]
pub struct Repository {
    address: Address<Message>,
    config: LiveConfig,
    store: StoreHandle,
    groups: GroupsHandle,
    runner: Arc<dyn Runner>,
    slots: SlotsNudge,
    /// In the order of starting.
    children: Vec<Recipe>,
}

pub struct State {
    children: Children,
    alarm: Option<Task>,
}

impl Repository {
    pub async fn settle(&self) {
        if let Err(error) = self.address.call(Message::Settle).await {
            tracing::warn!("some turns may not have ended, and will run again at the next start: {error}");
        }
    }

    pub async fn close(&self) {
        if let Err(error) = self.address.call(Message::Close).await {
            tracing::warn!("cannot release the lease: {error}");
        }
    }

    #[cfg(feature = "crash-requests")]
    pub async fn crash(&self, actor: String) -> bool {
        self.address
            .call(|reply| Message::Crash(actor, reply))
            .await
            .unwrap_or(false)
    }
}

impl Actor for Repository {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let mut children = Children::of(myself.get_cell());
        children
            .add(self.children.clone())
            .await
            .map_err(|loss| loss.exit)?;
        self.address.bind(myself);
        self.slots.nudge();
        Ok(State {
            children,
            alarm: None,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::Restart => match state.children.start_missing().await {
                Ok(()) => self.slots.nudge(),
                Err(loss) => state.recover(&myself, &loss)?,
            },
            Message::Settle(reply) => {
                self.end_turns(&mut state.children).await;
                self.send_due_writes().await;
                answer(reply, ());
            }
            Message::Close(reply) => {
                state.children.stop(&["outbox", "producer", "lease"]).await;
                if let Err(error) = self.store.write(|tx| tx.release_lease()).await {
                    tracing::warn!("cannot release the lease: {error}");
                }
                state.children.stop(&["store"]).await;
                answer(reply, ());
            }
            #[cfg(feature = "crash-requests")]
            Message::Crash(name, reply) => answer(reply, self.crash_child(&state.children, &name).await),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        match state.children.loss(event) {
            Some(loss) => state.recover(&myself, &loss),
            None => Ok(()),
        }
    }
}

impl State {
    fn recover(&mut self, myself: &ActorRef<Message>, loss: &Loss) -> Handled {
        let restart_at = self.children.restart_time(loss)?;
        // Whoever was waiting on the Store has lost an answer, and must rebuild from what was committed. Workspaces
        // goes on, to close the sessions of the Groups that end here.
        if loss.name == "store" {
            self.children.kill_all_but(&["workspaces"]);
        }
        self.alarm = Some(Task::alarm(myself, restart_at, Message::Restart));
        Ok(())
    }
}

impl Repository {
    async fn end_turns(&self, children: &mut Children) {
        children.stop(&["poller"]).await;
        let deadline = self.config.get().limits.interrupt_seconds.0 + GRACE;
        if !matches!(timeout(deadline, self.groups.settle()).await, Ok(Ok(()))) {
            tracing::warn!("some turns did not end in time, and will run again at the next start");
        }
        children.stop(&["groups", "workspaces"]).await;
        if timeout(GRACE, self.runner.end_workers()).await.is_err() {
            tracing::warn!("some workers did not end in time, and the next start deletes their pods");
        }
    }

    async fn send_due_writes(&self) {
        let deadline = Time::now() + GRACE;
        let drained = self.store.until(move |tx| {
            let is_drained = !tx.has_write_due_by(deadline)?;
            Ok(is_drained.then_some(()))
        });
        if !matches!(timeout(GRACE, drained).await, Ok(Ok(()))) {
            tracing::warn!("some writes are still unsent, and will go out at the next start");
        }
    }

    /// Makes a child panic by its name, or any one group, workspace or session.
    #[cfg(feature = "crash-requests")]
    async fn crash_child(&self, children: &Children, name: &str) -> bool {
        use super::kit::crash;
        let below = |parent| {
            children
                .get(parent)
                .map(|parent| parent.get_children())
                .unwrap_or_default()
        };
        let actor = match name {
            "store" => return self.store.write::<()>(|_| crash::now()).await.is_err(),
            "session" => {
                let session = below("workspaces")
                    .iter()
                    .find_map(|workspace| workspace.get_children().pop());
                return session.inspect(|session| session.kill()).is_some();
            }
            "group" => below("groups").pop(),
            "workspace" => below("workspaces").pop(),
            _ => children.get(name),
        };
        match actor {
            Some(actor) => crash::panic_in(actor).await,
            None => false,
        }
    }
}
