//! Context: what an agent is shown of an Issue or pull request. Pure.

pub mod attachments;
pub mod blocks;
pub mod command;
pub mod email;
pub mod ledger;
pub mod marker;
pub mod render;
pub mod trust;
pub mod visible;
