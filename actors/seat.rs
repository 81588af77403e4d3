//! An item's worktree seats one session at a time.
//!
//! A Group closes its session before it opens the next, but a panic skips that, and the program may still be at work
//! when the successor arrives. So the seat belongs to the session's processes and not to any actor.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::agent_session::AgentSession;
use crate::model::ids::ItemNumber;

#[derive(Clone, Default)]
pub struct Seats(watch::Sender<HashSet<ItemNumber>>);

pub struct Seat(Seats, ItemNumber);

/// However it is dropped, the session is closed first and the seat freed second.
pub struct Seated {
    pub session: Arc<dyn AgentSession>,
    seat: Option<Seat>,
}

impl Seats {
    /// Waits until the processes of the item's last session are gone.
    pub async fn take(&self, item: ItemNumber) -> Seat {
        let mut changes = self.0.subscribe();
        while !self.0.send_if_modified(|taken| taken.insert(item)) {
            // It fails only without a sender, and this is one.
            changes.changed().await.ok();
        }
        Seat(self.clone(), item)
    }
}

impl Seat {
    pub fn give(self, session: Box<dyn AgentSession>) -> Seated {
        Seated {
            session: session.into(),
            seat: Some(self),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.0.send_modify(|taken| taken.retain(|item| *item != self.1));
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        let (session, seat) = (self.session.clone(), self.seat.take());
        // Without a runtime Braid is exiting, and the watchdog ends the processes.
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async move {
                session.close().await;
                drop(seat);
            });
        }
    }
}
