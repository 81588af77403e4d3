//! The adapters, tested against the session contract without the rest of Braid.
//!
//! The tests named `real_` need the real programs: `.ci/with-agents cargo test adapters -- --ignored`.

mod codex;
mod contract;
mod faults;
mod processes;
mod rig;
