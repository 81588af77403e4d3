//! Starting a supervised actor.

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};

use super::Handled;
use crate::telemetry::LogLabel;

/// An actor whose log lines have its starter's label, and that is otherwise unchanged.
struct Child<A> {
    actor: A,
    label: LogLabel,
}

pub async fn spawn<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    supervisor: ActorCell,
) -> Result<ActorRef<A::Msg>, SpawnErr> {
    let child = Child {
        actor,
        label: LogLabel::current(),
    };
    Ok(Actor::spawn_linked(None, child, arguments, supervisor).await?.0)
}

impl<A: Actor> Actor for Child<A> {
    type Msg = A::Msg;
    type State = A::State;
    type Arguments = A::Arguments;

    async fn pre_start(
        &self,
        myself: ActorRef<A::Msg>,
        arguments: A::Arguments,
    ) -> Result<A::State, ActorProcessingErr> {
        self.label.scope(self.actor.pre_start(myself, arguments)).await
    }

    async fn handle(&self, myself: ActorRef<A::Msg>, message: A::Msg, state: &mut A::State) -> Handled {
        self.label.scope(self.actor.handle(myself, message, state)).await
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<A::Msg>,
        event: SupervisionEvent,
        state: &mut A::State,
    ) -> Handled {
        #[cfg(feature = "crash-requests")]
        if super::crash::is_requested(&event) {
            super::crash::now();
        }
        self.label
            .scope(self.actor.handle_supervisor_evt(myself, event, state))
            .await
    }

    async fn post_stop(&self, myself: ActorRef<A::Msg>, state: &mut A::State) -> Handled {
        self.label.scope(self.actor.post_stop(myself, state)).await
    }
}
