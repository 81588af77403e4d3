//! Braid makes a GitHub Issue or pull request the working memory of a coding agent.
//!
//! This library exists for the `braid` binary and its tests. **It is not an API**: anything here may change
//! in any release. The supported surface is the command line, its JSON and the configuration file.

#[path = "../actors/mod.rs"]
mod actors;
mod cli;
mod dashboard;
mod events;
mod keys;
mod runner;
mod store;
mod team;

// The integration tests and benchmarks reach the rest.
#[doc(hidden)]
pub use self::actors::service::CredentialsHandle;
pub use self::cli::main;
#[doc(hidden)]
pub mod agent_session;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod context;
#[cfg(feature = "demo")]
#[doc(hidden)]
pub mod demo;
#[doc(hidden)]
pub mod forgetting;
#[doc(hidden)]
pub mod gateway;
#[doc(hidden)]
pub mod github;
#[doc(hidden)]
pub mod group;
#[doc(hidden)]
pub mod home;
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod provider;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod reference;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod socket;
#[doc(hidden)]
pub mod status;
#[doc(hidden)]
pub mod telemetry;
#[doc(hidden)]
pub mod tunnel;
#[doc(hidden)]
pub mod worktree;
#[doc(hidden)]
pub mod writer;
