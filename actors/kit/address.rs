//! An actor's address that outlives its restarts.

use std::time::Duration;

use ractor::{ActorRef, ActorStatus, Message};
use tokio::sync::{oneshot, watch};

/// How long a caller waits for a stopped actor's successor.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(15);

pub type Reply<T> = oneshot::Sender<T>;

/// The actor stopped before it answered. The request may still have been carried out.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a part of Braid is restarting; try again")]
pub struct Unreachable;

/// Points at the current life of one actor. Each life binds itself in `pre_start`.
pub struct Address<M>(watch::Sender<Option<ActorRef<M>>>);

impl<M: Message> Address<M> {
    pub fn bind(&self, actor: ActorRef<M>) {
        self.0.send_replace(Some(actor));
    }

    /// Sends to the current life, if there is one. A successor finds its work in the Store instead.
    pub fn cast(&self, message: M) {
        if let Some(actor) = &*self.0.borrow() {
            tell(actor, message);
        }
    }

    /// Asks the current life, or the next if this one has stopped, and waits for the answer.
    pub async fn call<T>(&self, message: impl FnOnce(Reply<T>) -> M) -> Result<T, Unreachable> {
        let (reply, answer) = oneshot::channel();
        tell(&self.living().await?, message(reply));
        answer.await.map_err(|_| Unreachable)
    }

    async fn living(&self) -> Result<ActorRef<M>, Unreachable> {
        let mut lives = self.0.subscribe();
        let living = lives.wait_for(|life| {
            life.as_ref()
                .is_some_and(|a| a.get_status() < ActorStatus::Draining)
        });
        match tokio::time::timeout(SUCCESSOR_WAIT, living).await {
            Ok(Ok(life)) => life.clone().ok_or(Unreachable),
            _ => Err(Unreachable),
        }
    }
}

impl<M> Default for Address<M> {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Sends a message that a stopped actor no longer needs.
pub fn tell<M: Message>(actor: &ActorRef<M>, message: M) {
    if actor.cast(message).is_err() {
        tracing::trace!(to = std::any::type_name::<M>(), "the recipient has stopped");
    }
}

/// Answers a caller that may have stopped waiting.
pub fn answer<T>(reply: Reply<T>, value: T) {
    if reply.send(value).is_err() {
        tracing::trace!("the caller has stopped waiting");
    }
}
