//! What a [`Client`] needs from whoever holds the state that all clients share.

use async_trait::async_trait;
use secrecy::SecretString;

use super::budget::{Demand, Usage};
pub use super::document::Optional;
use super::{Client, Result};
use crate::model::health::Health;
use crate::model::snapshot::{Account, Role};
use crate::model::time::Time;

#[async_trait]
pub trait Coordinator: Send + Sync {
    /// Waits until the budget allows the request, or fails at once if the request may not wait.
    async fn admit(&self, demand: Demand) -> Result<Permit>;
    /// A token that is good for now. `rejected` is replaced, unless another caller has seen to that.
    /// `client` is the one through which it is renewed.
    async fn token(
        &self,
        client: &Client,
        scope: Scope,
        rejected: Option<SecretString>,
    ) -> Result<SecretString>;
    /// The account's role, if GitHub was asked for it at or after `not_before`.
    async fn role(&self, account: &Account, not_before: Time) -> Result<Option<Role>>;
    /// The optional parts of queries that GitHub has lately refused.
    async fn unserved(&self) -> Result<Vec<Optional>>;
    async fn health(&self) -> Health;
    fn record(&self, update: Update);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The installation's or the operator's whole authority.
    Api,
    /// This repository's contents.
    Git,
    /// The same, to read only.
    GitRead,
    /// The App itself.
    App,
}

pub struct Token {
    pub secret: SecretString,
    /// Well before it expires. `None` lasts until GitHub rejects it.
    pub renew_at: Option<Time>,
}

/// Something that one client has found out, and that the others should know.
pub enum Update {
    Role {
        account: Account,
        role: Role,
        asked_at: Time,
    },
    Unserved(Optional),
    /// Why GitHub is out of reach.
    Problem(String),
    /// GitHub has served a request on the credential that Braid works with, which ends that problem.
    Served,
    /// Why polling keeps failing, or `None` once a poll has succeeded.
    Polling {
        problem: Option<String>,
    },
}

/// Permission to send one request. Dropping it delivers its report, so a cancelled request frees its place too.
pub struct Permit {
    pub report: Report,
    on_drop: Box<dyn Fn(Report) + Send + Sync>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    pub usage: Usage,
    /// How many milliseconds GitHub's clock is ahead of the local one.
    pub skew: Option<i64>,
}

impl Permit {
    pub fn new(on_drop: impl Fn(Report) + Send + Sync + 'static) -> Self {
        Self {
            report: Report::default(),
            on_drop: Box::new(on_drop),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        (self.on_drop)(self.report);
    }
}
