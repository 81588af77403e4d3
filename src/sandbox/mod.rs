//! Confining an agent's session.

pub mod proxy;
