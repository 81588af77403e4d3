//! The Outbox takes writes from `braid gh`, and sends every recorded write to GitHub.
//!
//! It attends to one write at a time. If that one is slow, for instance because its item cannot be read, writes to
//! other items go ahead of it.
//!
//! It calls the Store; rereads and sendings run in tasks. All that it knows of a write is in the Store. A successor
//! treats whatever was being sent as unanswered, and looks for it on GitHub before sending it again.

mod checks;
mod ensure;
mod sending;
mod submission;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;

use super::producer::ProducerHandle;
use super::snapshots::TurnSnapshots;
use super::store::StoreHandle;
use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::tasks::{Task, Tasks};
use crate::actors::service::CredentialsHandle;
use crate::config::LiveConfig;
use crate::github::{Client, Identity};
use crate::model::ids::random_hex;
use crate::model::time::Time;
use crate::model::write::Receipt;
use crate::runner::Runner;
use crate::socket::{Fault, WriteRequest};
use crate::store::{self, Author, NextWrite};
use crate::writer::pacing::Lane;

/// How long other writes wait for the one that is being attended to.
const PATIENCE: Duration = Duration::from_secs(2);
/// With this many slow writes, GitHub itself is in trouble, and more would not help.
const MOST_AT_ONCE: usize = 16;

pub enum Message {
    Nudge,
    Submit(Author, Box<WriteRequest>, Reply<Result<Receipt, Fault>>),
    Attended(Lane, store::Result<()>),
}

#[derive(Clone, Default)]
pub struct OutboxHandle(Address<Message>);

#[derive(Clone)]
pub struct Outbox {
    pub handle: OutboxHandle,
    pub config: LiveConfig,
    pub identity: Arc<Identity>,
    pub store: StoreHandle,
    pub github: Client,
    /// Asked whether GitHub's rate limit is being waited out.
    pub credentials: CredentialsHandle,
    pub producer: ProducerHandle,
    pub snapshots: TurnSnapshots,
    /// Asked whether a write holds an agent program's login.
    pub runner: Arc<dyn Runner>,
}

#[derive(Default)]
pub struct State {
    attending: HashMap<Lane, Attendance>,
    alarm: Option<Task>,
    submissions: Tasks,
}

struct Attendance {
    began_at: Instant,
    _task: Task,
}

impl OutboxHandle {
    pub fn nudge(&self) {
        self.0.cast(Message::Nudge);
    }

    /// Records the write and waits for its outcome.
    pub async fn submit(&self, author: Author, mut request: WriteRequest) -> Result<Receipt, Fault> {
        // An Outbox that dies may have recorded the write, so its successor must be able to recognise it. An agent's
        // repeats are known by their content.
        if author.claim().is_none() {
            request.request_id.get_or_insert_with(random_hex);
        }
        let ask = || {
            self.0
                .call(|reply| Message::Submit(author.clone(), Box::new(request.clone()), reply))
        };
        match ask().await {
            Ok(outcome) => outcome,
            Err(_) => ask().await?,
        }
    }
}

impl Actor for Outbox {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.store.write(|tx| tx.recover_writes()).await?;
        self.handle.0.bind(myself.clone());
        tell(&myself, Message::Nudge);
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Submit(author, request, reply) => {
                let outbox = self.clone();
                let submit =
                    async move { answer(reply, submission::submit(&outbox, author, *request).await) };
                state.submissions.keep(Task::spawn(&myself, submit));
                return Ok(());
            }
            Message::Nudge => {}
            Message::Attended(lane, result) => {
                state.attending.remove(&lane);
                result?;
            }
        }
        let look_again_at = self.attend_to_next(&myself, state).await?;
        state.alarm = look_again_at.map(|at| Task::alarm(&myself, at, Message::Nudge));
        Ok(())
    }
}

impl Outbox {
    /// Starts on the next write if it is time to. Returns when to look again, if no message will say so.
    async fn attend_to_next(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
    ) -> store::Result<Option<Time>> {
        if state.attending.len() >= MOST_AT_ONCE {
            return Ok(None);
        }
        let newest = state
            .attending
            .values()
            .map(|attendance| attendance.began_at.elapsed())
            .min();
        if let Some(waited) = newest
            && waited < PATIENCE
        {
            return Ok(Some(Time::now() + (PATIENCE - waited)));
        }
        let outbox = self.clone();
        let busy: HashSet<Lane> = state.attending.keys().copied().collect();
        match outbox.store.read(move |tx| tx.next_write(&busy)).await? {
            Some(NextWrite::Attend(intent)) => {
                let lane = intent.lane();
                let attend = async move { Message::Attended(lane, sending::attend(&outbox, *intent).await) };
                let attendance = Attendance {
                    began_at: Instant::now(),
                    _task: Task::report(myself, attend),
                };
                state.attending.insert(lane, attendance);
                Ok(Some(Time::now() + PATIENCE))
            }
            Some(NextWrite::Drop(id)) => {
                outbox.store.write(move |tx| tx.drop_reaction(id)).await?;
                Ok(None)
            }
            Some(NextWrite::WaitUntil(at)) => Ok(Some(at)),
            None => Ok(None),
        }
    }
}
