//! The Queue grants turn slots under the brakes. It calls the Store, where slots and brakes are kept, so all that it
//! owns is the alarm for its next deadline.

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::address::tell;
use super::links::Links;
use super::tasks::Task;

pub struct Nudge;

pub struct Queue(pub Links);

impl Actor for Queue {
    type Msg = Nudge;
    type State = Option<Task>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Nudge>, (): ()) -> Result<Option<Task>, ActorProcessingErr> {
        self.0.to.queue.bind(myself.clone());
        tell(&myself, Nudge);
        Ok(None)
    }

    async fn handle(
        &self,
        myself: ActorRef<Nudge>,
        _: Nudge,
        alarm: &mut Option<Task>,
    ) -> Result<(), ActorProcessingErr> {
        let deadline = self.0.store.write(|tx| tx.schedule()).await?;
        *alarm = deadline.map(|deadline| Task::alarm(&myself, deadline, Nudge));
        Ok(())
    }
}
