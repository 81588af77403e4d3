//! Everything that speaks to GitHub. Its wire formats go no further than this module.
//!
//! A [`Client`] does the talking. What clients must share (tokens, the rate budget and caches) is held by a
//! [`Coordinator`](coordinator::Coordinator), which they ask before each request.

mod app;
mod apply;
mod attachments;
pub mod budget;
mod checks;
mod client;
pub mod coordinator;
mod credentials;
mod diff;
mod document;
mod error;
mod hints;
mod issues;
mod job_log;
mod jwt;
mod listing;
pub mod manifest;
mod owner;
mod pages;
#[cfg(feature = "demo")]
mod person;
mod poll;
mod pull;
mod query;
mod read;
mod rehearsal;
mod repository;
mod reviews;
mod roles;
pub mod rules;
mod search;
mod titles;
mod transport;
pub mod webhook;
mod wire;
mod writes;

pub use app::{RegisteredApp, convert_manifest};
pub use apply::Destination;
pub use attachments::{MAX_ATTACHMENT_BYTES, Visibility};
pub use checks::{Check, CheckState, Checks};
pub use client::{Client, web_url};
pub use credentials::{Credentials, token_variables};
pub use error::{Error, ErrorKind, Result};
pub use owner::{FeedCursor, ListedRepository, Updates};
pub use poll::Cursor;
pub use pull::{PullRequestPlan, Pulled};
pub use read::Presence;
pub use repository::Identity;
pub use writes::Posted;
