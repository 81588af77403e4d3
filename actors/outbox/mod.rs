//! The Outbox takes writes from `braid gh`, and sends every recorded write to GitHub, one at a time.
//!
//! It calls the Store; rereads and sendings run in tasks. All that it knows of a write is in the Store. A successor
//! treats whatever was being sent as unanswered, and looks for it on GitHub before sending it again.

mod sending;
mod submission;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::address::{Address, Reply, answer, tell};
use super::links::Links;
use super::tasks::{Task, Tasks};
use crate::ids::random_hex;
use crate::socket::{Fault, WriteRequest};
use crate::store::{self, Author};
use crate::time::Time;
use crate::writer::Receipt;

pub enum Message {
    Nudge,
    Submit(Author, WriteRequest, Reply<Result<Receipt, Fault>>),
    Attended(store::Result<()>),
}

pub struct Outbox(pub Links);

#[derive(Default)]
pub struct State {
    sending: Option<Task>,
    alarm: Option<Task>,
    submissions: Tasks,
}

impl Address<Message> {
    /// Records the write and waits for its outcome.
    pub async fn submit(&self, author: Author, mut request: WriteRequest) -> Result<Receipt, Fault> {
        // An Outbox that dies may have recorded the write, so its successor must be able to recognise it. An agent's
        // repeats are known by their content.
        if author.claim().is_none() {
            request.request_id.get_or_insert_with(random_hex);
        }
        let ask = || self.call(|reply| Message::Submit(author.clone(), request.clone(), reply));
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
        self.0.store.write(|tx| tx.recover_writes()).await?;
        self.0.to.outbox.bind(myself.clone());
        tell(&myself, Message::Nudge);
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let links = self.0.clone();
        match message {
            Message::Submit(author, request, reply) => {
                let submit = async move { answer(reply, submission::submit(&links, author, request).await) };
                state.submissions.keep(Task::spawn(&myself, submit));
                return Ok(());
            }
            Message::Nudge if state.sending.is_some() => return Ok(()),
            Message::Nudge => {}
            Message::Attended(result) => result?,
        }
        (state.sending, state.alarm) = (None, None);
        match links.store.read(|tx| tx.next_write()).await? {
            Some((_, at)) if at > Time::now() => state.alarm = Some(Task::alarm(&myself, at, Message::Nudge)),
            Some((intent, _)) => {
                let attend = async move { Message::Attended(sending::attend(&links, intent).await) };
                state.sending = Some(Task::report(&myself, attend));
            }
            None => {}
        }
        Ok(())
    }
}
