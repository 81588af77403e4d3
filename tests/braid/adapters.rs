//! The adapters without the rest of Braid, for orders of events that `braid serve` cannot be made to produce.

mod codex;
mod contract;
mod faults;
mod processes;
mod rig;
