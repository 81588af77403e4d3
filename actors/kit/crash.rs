//! Real panics on request, for the crash campaign. They exist only with the `crash-requests` feature.
//! Asking takes the operator's key, whose holder can end the whole process anyway.
//!
//! The one message that every actor takes is the end of a child. So the request travels as a child's last words.

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::Handled;

const REASON: &str = "the operator asked for this panic";

/// An actor that [`panic_in`] can reach, and that is otherwise unchanged.
pub struct Crashable<A>(pub A);

struct Messenger;

/// The campaign knows a planned panic by this file's name.
pub fn now() -> ! {
    panic!("{REASON}")
}

/// The actor panics before it handles another message. Returns false if it has stopped already.
pub async fn panic_in(actor: ActorCell) -> bool {
    let Ok((messenger, _)) = Actor::spawn_linked(None, Messenger, (), actor).await else {
        return false;
    };
    messenger.stop_and_wait(Some(REASON.into()), None).await.is_ok()
}

impl<A: Actor> Actor for Crashable<A> {
    type Msg = A::Msg;
    type State = A::State;
    type Arguments = A::Arguments;

    async fn pre_start(
        &self,
        myself: ActorRef<A::Msg>,
        arguments: A::Arguments,
    ) -> Result<A::State, ActorProcessingErr> {
        self.0.pre_start(myself, arguments).await
    }

    async fn post_start(&self, myself: ActorRef<A::Msg>, state: &mut A::State) -> Handled {
        self.0.post_start(myself, state).await
    }

    async fn handle(&self, myself: ActorRef<A::Msg>, message: A::Msg, state: &mut A::State) -> Handled {
        self.0.handle(myself, message, state).await
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<A::Msg>,
        event: SupervisionEvent,
        state: &mut A::State,
    ) -> Handled {
        match &event {
            SupervisionEvent::ActorTerminated(_, _, Some(reason)) if reason == REASON => now(),
            _ => self.0.handle_supervisor_evt(myself, event, state).await,
        }
    }

    async fn post_stop(&self, myself: ActorRef<A::Msg>, state: &mut A::State) -> Handled {
        self.0.post_stop(myself, state).await
    }
}

impl Actor for Messenger {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Handled {
        Ok(())
    }
}
