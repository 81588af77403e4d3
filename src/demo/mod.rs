//! What `braid demo` and the tests run Braid among: the GitHub stand-in, a scripted agent and a scripted model.

pub mod agent;
pub mod agents;
pub(crate) mod daemon;
pub mod model;
pub mod page;
mod script;
pub(crate) mod shop;
pub(crate) mod stage;
pub mod standin;
