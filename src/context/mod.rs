//! Context: what an agent is shown of an Issue or pull request. Pure.

pub mod snapshot;
pub mod visible;
