//! Work that an actor does outside its handler. It ends when its handle, and so its actor, is dropped.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use ractor::{ActorRef, Message};
use tokio_util::task::AbortOnDropHandle;

use super::address::tell;
use crate::model::time::Time;
use crate::telemetry::LogLabel;

#[must_use = "dropping a task ends it"]
pub struct Task(AbortOnDropHandle<()>);

impl Task {
    /// Runs `work`. If it panics, `owner` is killed, so that its supervisor rebuilds whatever waited for it.
    pub fn spawn<M: Message>(owner: &ActorRef<M>, work: impl Future<Output = ()> + Send + 'static) -> Self {
        let owner = owner.clone();
        let work = LogLabel::current().scope(work);
        Self(AbortOnDropHandle::new(tokio::spawn(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                owner.kill();
            }
        })))
    }

    /// Runs `work` and sends its result to `owner`.
    pub fn report<M: Message>(owner: &ActorRef<M>, work: impl Future<Output = M> + Send + 'static) -> Self {
        let recipient = owner.clone();
        Self::spawn(owner, async move { tell(&recipient, work.await) })
    }

    /// Sends `message` to `owner` at `deadline`.
    pub fn alarm<M: Message>(owner: &ActorRef<M>, deadline: Time, message: M) -> Self {
        Self::report(owner, async move {
            tokio::time::sleep(deadline.since(Time::now())).await;
            message
        })
    }

    pub async fn finished(self) {
        // A panic is caught inside the task, and only dropping the handle aborts it.
        self.0.await.ok();
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

/// Any number of tasks whose ends nobody tracks.
#[derive(Default)]
pub struct Tasks(Vec<Task>);

impl Tasks {
    pub fn keep(&mut self, task: Task) {
        self.0.retain(|task| !task.is_finished());
        self.0.push(task);
    }

    pub fn running(&self) -> usize {
        self.0.iter().filter(|task| !task.is_finished()).count()
    }
}
