//! What every actor is built from. Nothing here is particular to one of them.

pub mod address;
pub mod child;
pub mod children;
#[cfg(feature = "crash-requests")]
pub mod crash;
pub mod exit;
pub mod tasks;

/// What an actor's handler returns. An error ends the actor, and its supervisor decides what follows.
pub type Handled = Result<(), ractor::ActorProcessingErr>;
