//! Real panics on request, for the crash campaign. They exist only with the `crash-requests` feature.
//! Asking takes the operator's key, whose holder can end the whole process anyway.
//!
//! The one message that every actor takes is the end of a child. So the request travels as a child's last words.

use ractor::{Actor, ActorCell, ActorRef, SupervisionEvent};

use super::Handled;

const REASON: &str = "the operator asked for this panic";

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

/// Whether the event is a request to panic.
pub fn is_requested(event: &SupervisionEvent) -> bool {
    matches!(event, SupervisionEvent::ActorTerminated(_, _, Some(reason)) if reason == REASON)
}

impl Actor for Messenger {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Handled {
        Ok(())
    }
}
