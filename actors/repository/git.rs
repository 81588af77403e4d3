//! What the git gateway asks of a repository on a turn's behalf.

use async_trait::async_trait;
use secrecy::SecretString;

use super::RepositoryHandle;
use super::producer::Freshness;
use crate::gateway::rule::{self, PushRefusal};
use crate::gateway::{Refusal, Turn};
use crate::model::ids::{ItemKind, SessionId};
use crate::socket::Fault;
use crate::store::{self, Stale, TurnClaim};
use crate::writer::authority::Authority;

pub struct GitTurn {
    repository: RepositoryHandle,
    claim: TurnClaim,
    /// Set if the request is for another repository, which can only be fetched from.
    other: Option<RepositoryHandle>,
}

/// A worker's own git, which makes a worktree before there is a turn.
pub struct WorkersFetch(RepositoryHandle);

#[async_trait]
impl Turn for WorkersFetch {
    fn clone_url(&self) -> &str {
        &self.0.identity.clone_url
    }

    async fn credential(&self, rejected: Option<SecretString>) -> Result<SecretString, Refusal> {
        let token = self.0.github.git_read_token(rejected).await;
        token.map_err(|error| Refusal::Failed(error.to_string()))
    }

    async fn branch_to_push(&self) -> Result<String, Refusal> {
        Err(Refusal::Forbidden("only a turn can push".into()))
    }
}

impl RepositoryHandle {
    pub fn workers_fetch(&self) -> WorkersFetch {
        WorkersFetch(self.clone())
    }

    pub async fn git_turn(&self, session: SessionId, other: Option<Self>) -> Result<GitTurn, Refusal> {
        let claim = self.store.read(move |tx| tx.turn_claim(session)).await??;
        Ok(GitTurn {
            repository: self.clone(),
            claim,
            other,
        })
    }
}

#[async_trait]
impl Turn for GitTurn {
    fn clone_url(&self) -> &str {
        &self.other.as_ref().unwrap_or(&self.repository).identity.clone_url
    }

    async fn credential(&self, rejected: Option<SecretString>) -> Result<SecretString, Refusal> {
        if let Some(other) = &self.other {
            let token = self.repository.token_to_fetch(&self.claim, other, rejected).await;
            return token.map_err(|fault| Refusal::Forbidden(fault.to_string()));
        }
        let token = self.repository.github.git_token_other_than(rejected).await;
        token.map_err(|error| Refusal::Failed(error.to_string()))
    }

    async fn branch_to_push(&self) -> Result<String, Refusal> {
        // These need no read, so a stranger's code cannot spend the rate budget by pushing.
        if self.claim.kind == ItemKind::Issue {
            return Err(PushRefusal::Issue.into());
        }
        if self.claim.authority == Authority::Reviewer {
            return Err(PushRefusal::Reviewer.into());
        }
        if !self.claim.authority.may_push() {
            return Err(PushRefusal::Fork.into());
        }
        let patience = self.repository.config.get().limits.write_wait_seconds.0;
        let branch = tokio::time::timeout(patience, self.read_branch()).await;
        // A fence that the read has committed outranks any other reason.
        let claim = self.claim.clone();
        self.repository.store.read(move |tx| tx.recheck(&claim)).await??;
        branch.unwrap_or_else(|_| Err(unreadable("it is slow or rate-limited")))
    }
}

impl GitTurn {
    async fn read_branch(&self) -> Result<String, Refusal> {
        let RepositoryHandle {
            producer,
            github,
            store,
            ..
        } = &self.repository;
        let observed = producer
            .read_all_held(store, self.claim.group, Freshness::New)
            .await
            .map_err(unreadable)?;
        let branch = rule::own_branch(&observed.snapshot)?.to_owned();
        if github.is_protected(&branch).await.map_err(unreadable)? {
            return Err(PushRefusal::Protected(branch).into());
        }
        Ok(branch)
    }
}

fn unreadable(why: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(format!(
        "the push cannot be checked while GitHub cannot be read ({why}); try again"
    ))
}

impl From<Stale> for Refusal {
    fn from(stale: Stale) -> Self {
        Self::Forbidden(format!(
            "{}. Stop now, and publish nothing more",
            Fault::why_stale(stale.fence)
        ))
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
