//! Sends each call to the machine that has its worktree.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{
    CleaningRequest, ClosedSession, Error, LocalRunner, OpenedSession, ReadyWorktree, RemoteRunner, Removal,
    Runner, SessionRequest, WorktreeRequest,
};
use crate::agent_session::ProviderError;
use crate::config::Profile;
use crate::forgetting::WorkRemnant;
use crate::model::ids::{CommitId, SessionId};
use crate::model::place::Place;

pub struct Runners {
    pub local: LocalRunner,
    pub remote: RemoteRunner,
}

impl Runners {
    fn named(&self, runner: &Option<String>) -> &dyn Runner {
        match runner {
            Some(_) => &self.remote,
            None => &self.local,
        }
    }

    fn of_session(&self, session: SessionId) -> &dyn Runner {
        if self.remote.has_session(session) {
            &self.remote
        } else {
            &self.local
        }
    }
}

#[async_trait]
impl Runner for Runners {
    fn place(&self, profile: &Profile, name: &Path) -> Place {
        self.named(&profile.runner).place(profile, name)
    }

    async fn prepare(&self, request: &WorktreeRequest) -> Result<ReadyWorktree, Error> {
        self.named(&request.place.runner).prepare(request).await
    }

    async fn open(&self, request: &SessionRequest) -> Result<OpenedSession, ProviderError> {
        self.named(&request.worktree.place.runner).open(request).await
    }

    async fn made(&self, place: &Place, commit: &CommitId) -> Result<bool, Error> {
        self.named(&place.runner).made(place, commit).await
    }

    async fn clean(&self, place: &Place, request: &CleaningRequest) -> Result<BTreeSet<WorkRemnant>, Error> {
        self.named(&place.runner).clean(place, request).await
    }

    async fn remove(&self, place: &Place) -> Result<Removal, Error> {
        self.named(&place.runner).remove(place).await
    }

    async fn save_attachment(
        &self,
        session: SessionId,
        relative: &Path,
        bytes: &[u8],
    ) -> io::Result<PathBuf> {
        self.of_session(session)
            .save_attachment(session, relative, bytes)
            .await
    }

    async fn delete_histories(
        &self,
        provider: &str,
        sessions: &[ClosedSession],
    ) -> Result<(), ProviderError> {
        let (remote, local): (Vec<_>, Vec<_>) = sessions
            .iter()
            .cloned()
            .partition(|session| session.remote.is_some());
        self.local.delete_histories(provider, &local).await?;
        self.remote.delete_histories(provider, &remote).await
    }

    async fn holds_login_secret(&self, session: SessionId, text: &str) -> bool {
        self.local.holds_login_secret(session, text).await
            || self.remote.holds_login_secret(session, text).await
    }

    async fn end_workers(&self) {
        self.remote.end_workers().await;
    }

    async fn sweep(&self, runner: &str) -> Result<Vec<Place>, Error> {
        self.remote.sweep(runner).await
    }
}
