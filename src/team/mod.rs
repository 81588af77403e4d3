//! Work that takes several agents: a plan of sub-issues, and the rounds between a reviewer and an implementer. Pure.
//!
//! One agent's write never wakes another. Braid does, by these rules, and each of them ends.

pub mod plan;
pub mod rounds;
