//! What runs. Each file opens with what its actor owns, whom it calls and how it recovers.

pub mod address;
mod child;
pub mod control;
#[cfg(feature = "crash-requests")]
mod crash;
pub mod github;
pub mod group;
pub mod groups;
pub mod lease;
pub mod links;
pub mod outbox;
pub mod producer;
pub mod providers;
pub mod queue;
pub mod runtime;
pub mod seat;
pub mod session;
pub mod store;
pub mod tasks;
pub mod tunnel;
