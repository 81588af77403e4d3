//! Braid makes a GitHub Issue or pull request the working memory of a coding agent.
//!
//! This library exists for the `braid` binary and its tests. **It is not an API**: anything here may change
//! in any release. The supported surface is the command line, its JSON and the configuration file.

#[path = "../actors/mod.rs"]
pub mod actors;
pub mod agent_session;
pub mod cli;
pub mod config;
pub mod context;
pub mod dashboard;
#[cfg(feature = "demo")]
pub mod demo;
pub mod events;
pub mod github;
pub mod group;
pub mod home;
pub mod http;
pub mod ids;
pub mod provider;
pub mod queue;
pub mod reference;
pub mod socket;
pub mod status;
pub mod store;
pub mod telemetry;
pub mod time;
pub mod tunnel;
pub mod worktree;
pub mod writer;
