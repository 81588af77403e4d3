//! Runs agents on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use quick_cache::sync::Cache;
use secrecy::SecretString;

use super::{Error, OpenedSession, ReadyWorktree, Runner, SessionRequest, WorktreeRequest, hook};
use crate::agent_session::{Confinement, Provider, ProviderError, ProviderSessionId, SessionSpec};
use crate::config::{Config, Profile, ProviderKind, Sandbox};
use crate::model::ids::{CommitId, Digest};
use crate::model::place::Place;
use crate::model::snapshot::Branch;
use crate::provider::Host;
use crate::socket::{SOCKET_VARIABLE, TOKEN_VARIABLE};
use crate::worktree::{self, Binding, Committer, GitToken, Removal, Source, Worktree};

/// The guides of this many commits are remembered.
const REMEMBERED_GUIDES: usize = 4;

/// Gives the connection to a provider's program, and starts one if there is none.
#[async_trait]
pub trait Connections: Send + Sync {
    async fn connection(&self, provider: &str) -> Result<Arc<dyn Provider>, ProviderError>;
}

/// The runner of one repository.
pub struct LocalRunner {
    config: Arc<Config>,
    host: Host,
    connections: Arc<dyn Connections>,
    clone_url: String,
    git_token: Arc<dyn GitToken>,
    guides: Cache<CommitId, Arc<str>>,
}

impl LocalRunner {
    pub fn new(
        config: Arc<Config>,
        host: Host,
        connections: Arc<dyn Connections>,
        clone_url: String,
        git_token: Arc<dyn GitToken>,
    ) -> Self {
        Self {
            config,
            host,
            connections,
            clone_url,
            git_token,
            guides: Cache::new(REMEMBERED_GUIDES),
        }
    }

    /// Clones the repository into `source` unless it is there. A terminal is shown git's progress.
    pub async fn ensure_clone(&self, source: &Path, token: &SecretString) -> worktree::Result<()> {
        let show_progress = std::io::IsTerminal::is_terminal(&std::io::stderr());
        self.source(source).ensure(token, show_progress).await
    }

    fn source(&self, path: &Path) -> Source {
        Source::new(path, self.clone_url.clone()).marked(self.host.mark())
    }

    /// From the default branch, never from the worktree, whose own copy may be an outsider's.
    async fn guides(&self, source: &Source, branch: &Branch) -> worktree::Result<Arc<str>> {
        let load = async {
            if !source.has(&branch.commit).await? {
                let binding = Binding::Issue {
                    branch: branch.clone(),
                };
                source.fetch(&self.git_token.get().await?, &binding).await?;
            }
            Ok(source.guides(&branch.commit).await?.into())
        };
        self.guides.get_or_insert_async(&branch.commit, load).await
    }

    async fn set_up(&self, worktree: &Worktree) -> Result<(), Error> {
        let Some(command) = &self.config.hooks.setup else {
            return Ok(());
        };
        let limit = self.config.limits.turn_seconds.0;
        let hook = hook::run(&self.host, command, worktree.path(), limit);
        worktree.run_set_up(hook).await??;
        Ok(worktree.mark_set_up()?)
    }

    fn open_guarded_folders(&self, worktree: &Worktree, profile: &Profile) -> worktree::Result<Vec<PathBuf>> {
        match self.config.providers.get(&profile.provider) {
            Some(provider) if provider.kind == ProviderKind::Codex => worktree.open_guarded_folders(),
            _ => Ok(Vec::new()),
        }
    }

    fn session_spec(&self, request: &SessionRequest) -> SessionSpec {
        let SessionRequest {
            worktree: ready,
            profile,
            ..
        } = request;
        let confinement = match profile.sandbox {
            Sandbox::Workspace => Some(self.confinement(ready, profile)),
            _ => None,
        };
        SessionSpec {
            worktree: ready.worktree.path().to_owned(),
            instructions: request.instructions.clone(),
            model: profile.model.clone(),
            reasoning: profile.reasoning.clone(),
            env: self.agent_env(request),
            bin: self.config.bin_dir(),
            source: self.source(&ready.place.source).path().to_owned(),
            confinement,
        }
    }

    fn agent_env(&self, request: &SessionRequest) -> BTreeMap<String, SecretString> {
        let profile = &request.profile;
        let committer = Committer {
            name: profile.display_name.as_deref().unwrap_or("Braid").to_owned(),
            email: profile
                .commit_email
                .as_ref()
                .unwrap_or(&request.default_email)
                .clone(),
            signing_key: profile.signing_key.clone(),
        };
        let braid = self.config.bin_dir().join("braid");
        let mut env = BTreeMap::new();
        for (name, value) in request.worktree.worktree.agent_env(&braid, &committer) {
            env.insert(name, value.into());
        }
        let socket = self.config.socket_path().to_string_lossy().into_owned();
        env.insert(SOCKET_VARIABLE.into(), socket.into());
        env.insert(TOKEN_VARIABLE.into(), request.token.clone());
        env
    }

    fn confinement(&self, ready: &ReadyWorktree, profile: &Profile) -> Confinement {
        let mut confinement = ready.worktree.confinement();
        confinement.writable.extend(self.config.writable_by(profile));
        confinement.writable.extend(ready.opened_folders.clone());
        confinement.denied.extend(self.config.hidden_from_agents());
        confinement
    }
}

#[async_trait]
impl Runner for LocalRunner {
    async fn prepare(&self, request: &WorktreeRequest) -> Result<ReadyWorktree, Error> {
        let WorktreeRequest {
            place,
            target,
            previous_turn_end,
            ..
        } = request;
        let source = self.source(&place.source);
        let worktree = source
            .provision(&place.path, target, *previous_turn_end, &*self.git_token)
            .await?;
        let guides = self.guides(&source, &target.default_branch).await?;
        if !worktree.is_set_up() && !request.is_strangers_code {
            self.set_up(&worktree).await?;
        }
        let opened_folders = self.open_guarded_folders(&worktree, &request.profile)?;
        let revision = Digest::of_all(opened_folders.iter().map(|folder| folder.display().to_string()));
        Ok(ReadyWorktree {
            place: place.clone(),
            guides,
            report: worktree.position().describe(),
            revision,
            worktree,
            opened_folders,
        })
    }

    async fn open(&self, request: &SessionRequest) -> Result<OpenedSession, ProviderError> {
        let provider = self.connections.connection(&request.profile.provider).await?;
        let session = provider
            .open(&self.session_spec(request), request.resume.as_ref())
            .await?;
        Ok(OpenedSession {
            session: session.into(),
            capabilities: provider.info().capabilities,
        })
    }

    async fn made(&self, place: &Place, commit: &CommitId) -> Result<bool, Error> {
        Ok(self.source(&place.source).made(&place.path, commit).await?)
    }

    async fn remove(&self, place: &Place) -> Result<Removal, Error> {
        Ok(self.source(&place.source).remove(&place.path).await?)
    }

    async fn delete_histories(
        &self,
        provider: &str,
        sessions: &[ProviderSessionId],
    ) -> Result<(), ProviderError> {
        let provider = self.connections.connection(provider).await?;
        provider.delete_histories(sessions).await
    }
}
