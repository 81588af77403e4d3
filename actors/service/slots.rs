//! Slots is the only granter of turns. It calls the repository's Store, where slots and brakes are kept, so all that
//! it owns is the alarm for its next deadline.

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::actors::kit::Handled;
use crate::actors::kit::address::{Address, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::RepositoryHandle;

pub struct Nudge;

#[derive(Clone, Default)]
pub struct SlotsHandle(Address<Nudge>);

#[derive(Clone)]
pub struct Slots {
    pub handle: SlotsHandle,
    pub repository: RepositoryHandle,
}

impl SlotsHandle {
    /// A slot may have come free, or a group may have come to want one.
    pub fn nudge(&self) {
        self.0.cast(Nudge);
    }
}

impl Actor for Slots {
    type Msg = Nudge;
    type State = Option<Task>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Nudge>, (): ()) -> Result<Option<Task>, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        tell(&myself, Nudge);
        Ok(None)
    }

    async fn handle(&self, myself: ActorRef<Nudge>, _: Nudge, alarm: &mut Option<Task>) -> Handled {
        let deadline = self.repository.schedule().await?;
        *alarm = deadline.map(|deadline| Task::alarm(&myself, deadline, Nudge));
        Ok(())
    }
}
