//! Every integration test, in one binary so that it is linked once.
#![allow(clippy::unwrap_used, clippy::disallowed_types)]

mod adapters;
mod browser;
mod collector;
mod configuration;
mod costs;
mod demo;
mod dashboard;
mod demo_page;
mod doctor;
mod first_reply;
mod forgetting;
mod github_client;
mod journey;
mod layers;
mod one_command;
mod operator;
mod queries;
mod schema;
mod setup;
mod standin;
mod telemetry;
mod tunnel;
mod worktrees;
mod world;
