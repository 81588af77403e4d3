//! The ways in which an actor ends.

use ractor::{ActorCell, ActorProcessingErr, SupervisionEvent};

use crate::store;

/// ractor carries an actor's reason for stopping as a string.
const FINISHED: &str = "finished";

#[derive(Debug, thiserror::Error)]
pub enum Exit {
    /// It had nothing left to do, and called [`finish`].
    #[error("it had finished")]
    Finished,
    /// It was stopped or killed: by its supervisor, or because one of its tasks panicked.
    #[error("it was stopped")]
    Stopped,
    /// It panicked, or its handler returned this error.
    #[error("{0}")]
    Failed(String),
    /// It met something that no restart can mend.
    #[error(transparent)]
    Fatal(Fatal),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fatal {
    #[error("{}", store::Error::LeaseLost)]
    LeaseLost,
    #[error("Braid's {actor} keeps failing: {why}")]
    KeepsFailing { actor: &'static str, why: String },
}

impl Exit {
    /// `None` if the event is not a child's end.
    pub fn of(event: SupervisionEvent) -> Option<Self> {
        match event {
            SupervisionEvent::ActorTerminated(_, _, Some(reason)) if reason == FINISHED => {
                Some(Self::Finished)
            }
            SupervisionEvent::ActorTerminated(..) => Some(Self::Stopped),
            SupervisionEvent::ActorFailed(_, error) => Some(Self::of_error(&error)),
            _ => None,
        }
    }

    fn of_error(error: &ActorProcessingErr) -> Self {
        if let Some(store::Error::LeaseLost) = error.downcast_ref() {
            return Self::Fatal(Fatal::LeaseLost);
        }
        match error.downcast_ref::<Fatal>() {
            Some(fatal) => Self::Fatal(fatal.clone()),
            None => Self::Failed(error.to_string()),
        }
    }
}

/// Ends the actor with [`Exit::Finished`].
pub fn finish(actor: &ActorCell) {
    actor.stop(Some(FINISHED.into()));
}
