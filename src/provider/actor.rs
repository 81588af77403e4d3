//! What the actors of this module need from their runtime.

use std::sync::Arc;
use std::task::{Wake, Waker};

use ractor::{Actor, ActorRef, ActorRuntime, Message};

/// Starts an actor with no supervisor yet. Whoever takes the session or the connection links it to one.
pub fn start<A: Actor>(actor: A, arguments: A::Arguments) -> ActorRef<A::Msg> {
    let started = ActorRuntime::spawn_instant(None, actor, arguments);
    started
        .expect("only a name that is taken can fail, and this actor has none")
        .0
}

/// Sends to an actor that may have stopped. The sender learns of that from what it was waiting for.
pub fn send<M: Message>(actor: &ActorRef<M>, message: M) {
    actor.cast(message).ok();
}

/// A waker that puts `message()` in the actor's mailbox.
///
/// An actor can wait only for its mailbox. By polling a channel with this waker, it is told when the channel has more,
/// and needs no task to read it. The channel stays the actor's own, so it can also read it directly as it closes.
pub fn mailbox_waker<M: Message>(actor: ActorRef<M>, message: fn() -> M) -> Waker {
    Arc::new(MailboxWaker { actor, message }).into()
}

struct MailboxWaker<M> {
    actor: ActorRef<M>,
    message: fn() -> M,
}

impl<M: Message> Wake for MailboxWaker<M> {
    fn wake(self: Arc<Self>) {
        send(&self.actor, (self.message)());
    }
}
