//! The Lease actor renews the owner lease. It calls the Store, and fails once another Braid has taken over, which
//! stops the instance. Nothing depends on it for safety: every write checks the lease itself.

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::store::StoreHandle;
use crate::actors::kit::address::tell;
use crate::actors::kit::tasks::Task;
use crate::model::time::Time;

pub struct Renew;

#[derive(Clone)]
pub struct Lease(pub StoreHandle);

impl Actor for Lease {
    type Msg = Renew;
    type State = Option<Task>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Renew>, (): ()) -> Result<Option<Task>, ActorProcessingErr> {
        tell(&myself, Renew);
        Ok(None)
    }

    async fn handle(
        &self,
        myself: ActorRef<Renew>,
        _: Renew,
        alarm: &mut Option<Task>,
    ) -> Result<(), ActorProcessingErr> {
        let expires_at = self.0.write(|tx| tx.renew_lease()).await?;
        let now = Time::now();
        *alarm = Some(Task::alarm(&myself, now + expires_at.since(now) / 3, Renew));
        Ok(())
    }
}
