//! Starting a supervised actor.

use ractor::{Actor, ActorCell, ActorRef, SpawnErr};

pub async fn spawn<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    supervisor: ActorCell,
) -> Result<ActorRef<A::Msg>, SpawnErr> {
    #[cfg(feature = "crash-requests")]
    let actor = super::crash::Crashable(actor);
    Ok(Actor::spawn_linked(None, actor, arguments, supervisor).await?.0)
}
