//! Every integration test, in one binary so that it is linked once.
#![allow(clippy::unwrap_used, clippy::disallowed_types)]

mod adapters;
mod demo_page;
mod github_client;
mod schema;
mod standin;
mod worktrees;

mod collector;

mod configuration;

mod operator;

mod telemetry;

mod doctor;

mod setup;

mod tunnel;
