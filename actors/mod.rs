//! What runs. The folders follow the supervision tree, and each actor's file opens with what the actor owns, whom it
//! calls and how it recovers.

mod kit;
pub mod repository;
pub mod service;
