//! The words that every other module shares. Nothing here imports anything else of Braid's.

pub mod attachment;
pub mod branch;
pub mod choices;
pub mod diff;
pub mod fence;
pub mod health;
pub mod hint;
pub mod ids;
pub mod list;
pub mod part;
pub mod place;
pub mod snapshot;
pub mod time;
pub mod words;
pub mod write;
