//! Runs agents on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use quick_cache::sync::Cache;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::attachments::Folder;
use super::connections::{ConnectionKey, Connections};
use super::hook::HookSandbox;
use super::{
    CleaningRequest, ClosedSession, Error, OpenedSession, ReadyWorktree, Runner, SessionRequest, Site,
    WorktreeRequest, hook,
};
use crate::agent_session::{Confinement, ProviderError, SessionSpec};
use crate::config::{DEFAULT_COMMITTER, LiveConfig, Network, Profile, ProviderKind, Sandbox};
use crate::forgetting::WorkRemnant;
use crate::gateway;
use crate::model::ids::{CommitId, Digest, SessionId};
use crate::model::place::Place;
use crate::model::snapshot::Branch;
use crate::provider::{self, Host, delete_private_history, has_private_history};
use crate::sandbox::proxy::{Code, Policy};
use crate::sandbox::{Rules, cache_variables};
use crate::socket::{SOCKET_VARIABLE, TOKEN_VARIABLE};
use crate::worktree::{self, Binding, Committer, GitToken, Removal, Source, Worktree};

/// The guides of this many commits are remembered.
const REMEMBERED_GUIDES: usize = 4;
const REMEMBERED_CLONES: usize = 16;

/// The runner of one repository.
pub struct LocalRunner {
    config: LiveConfig,
    host: Host,
    connections: Arc<dyn Connections>,
    clone_url: String,
    git_token: Arc<dyn GitToken>,
    guides: Cache<CommitId, Arc<str>>,
    /// The clones that are known to be there. Those who need one that is not wait for the first of them to make it.
    clones: Cache<PathBuf, ()>,
    /// Set on a worker, where all git goes through Braid.
    gateway_port: Option<u16>,
}

#[derive(Clone)]
pub(super) struct LocalSite {
    worktree: Worktree,
    /// Folders of the worktree that the sandbox must be told are writable.
    opened_folders: Vec<PathBuf>,
    /// What a strict sandbox with this code in it may reach.
    network: Network,
}

impl LocalRunner {
    pub fn new(
        config: LiveConfig,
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
            clones: Cache::new(REMEMBERED_CLONES),
            gateway_port: None,
        }
    }

    pub(super) fn through_gateway(self, port: u16) -> Self {
        Self {
            gateway_port: Some(port),
            ..self
        }
    }

    /// Clones the repository into `source` unless it is there. A terminal is shown git's progress.
    pub async fn ensure_clone(&self, source: &Path, token: &SecretString) -> worktree::Result<()> {
        let show_progress = std::io::IsTerminal::is_terminal(&std::io::stderr());
        self.source(source).ensure(token, show_progress).await?;
        self.clones.insert(source.to_owned(), ());
        Ok(())
    }

    /// Makes a clone that is missing. One that is there is checked once, which follows a renamed repository.
    pub(super) async fn usable_source(&self, path: &Path) -> worktree::Result<Source> {
        let source = self.source(path);
        let is_missing = !path.exists();
        if is_missing && self.clones.contains_key(path) {
            self.clones.remove(path);
        }
        let ensure = async {
            if is_missing {
                tracing::info!("cloning {}", self.config.get().github.repository);
            }
            source.ensure(&self.git_token.get().await?, false).await
        };
        self.clones.get_or_insert_async(path, ensure).await?;
        Ok(source)
    }

    fn source(&self, path: &Path) -> Source {
        Source::new(path, self.clone_url.clone())
            .marked(self.host.mark())
            .through_gateway(self.gateway_port)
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

    async fn set_up(&self, worktree: &Worktree, profile: &Profile) -> Result<(), Error> {
        let Some(command) = &self.config.get().hooks.setup else {
            return Ok(());
        };
        let limit = self.config.get().limits.turn_seconds.0;
        let sandbox = match profile.sandbox {
            Sandbox::Strict => Some(HookSandbox {
                rules: Rules::for_hook(&self.config.get(), profile),
                paths: worktree.strict_confinement()?,
                network: profile.network,
                cache: worktree.cache(),
            }),
            Sandbox::Workspace | Sandbox::None => None,
        };
        let hook = hook::run(&self.host, command, worktree.path(), sandbox, limit);
        worktree.run_set_up(hook).await??;
        Ok(worktree.mark_set_up()?)
    }

    fn open_guarded_folders(&self, worktree: &Worktree, profile: &Profile) -> worktree::Result<Vec<PathBuf>> {
        match self.config.get().providers.get(&profile.provider) {
            _ if profile.sandbox == Sandbox::Strict => Ok(Vec::new()),
            Some(provider) if provider.kind == ProviderKind::Codex => worktree.open_guarded_folders(),
            _ => Ok(Vec::new()),
        }
    }

    fn session_spec(&self, request: &SessionRequest, site: &LocalSite) -> worktree::Result<SessionSpec> {
        let profile = &request.profile;
        let confinement = match profile.sandbox {
            Sandbox::Strict => Some(site.worktree.strict_confinement()?),
            Sandbox::Workspace => Some(self.confinement(site, profile)),
            Sandbox::None => None,
        };
        Ok(SessionSpec {
            worktree: site.worktree.path().to_owned(),
            instructions: request.instructions.clone(),
            model: profile.model.clone(),
            reasoning: profile.reasoning.clone(),
            env: self.agent_env(request, &site.worktree),
            bin: self.config.get().bin_dir(),
            source: self.source(&request.worktree.place.source).path().to_owned(),
            confinement,
            network: site.network,
        })
    }

    fn agent_env(&self, request: &SessionRequest, worktree: &Worktree) -> BTreeMap<String, SecretString> {
        let profile = &request.profile;
        let committer = Committer {
            name: profile
                .display_name
                .as_deref()
                .unwrap_or(DEFAULT_COMMITTER)
                .to_owned(),
            email: profile
                .commit_email
                .as_ref()
                .unwrap_or(&request.default_email)
                .clone(),
            signing_key: profile.signing_key.clone(),
        };
        let config = self.config.get();
        let is_strict = profile.sandbox == Sandbox::Strict;
        let gateway_port = if is_strict {
            Some(gateway::PORT)
        } else {
            self.gateway_port
        };
        let mut variables = match gateway_port {
            Some(port) => worktree.gateway_env(
                &committer,
                port,
                request.token.expose_secret(),
                config.repository_reads(),
            ),
            None => worktree.agent_env(&config.braid_link(), &committer),
        };
        if is_strict {
            variables.extend(cache_variables(&worktree.cache()));
        }
        let mut env = BTreeMap::new();
        for (name, value) in variables {
            env.insert(name, value.into());
        }
        let socket = self.config.get().socket_path().to_string_lossy().into_owned();
        env.insert(SOCKET_VARIABLE.into(), socket.into());
        env.insert(TOKEN_VARIABLE.into(), request.token.clone());
        env
    }

    fn confinement(&self, site: &LocalSite, profile: &Profile) -> Confinement {
        let mut confinement = site.worktree.confinement();
        confinement
            .writable
            .extend(self.config.get().writable_by(profile));
        confinement.writable.extend(site.opened_folders.clone());
        confinement.denied.extend(self.config.get().hidden_from_agents());
        confinement
    }
}

#[async_trait]
impl Runner for LocalRunner {
    fn place(&self, profile: &Profile, name: &Path) -> Place {
        Place {
            runner: None,
            source: profile.workspace.clone(),
            path: self.config.get().worktrees_dir().join(name),
        }
    }

    async fn prepare(&self, request: &WorktreeRequest) -> Result<ReadyWorktree, Error> {
        let WorktreeRequest {
            place,
            target,
            previous_turn_end,
            ..
        } = request;
        let is_new = !place.path.exists();
        let source = self.usable_source(&place.source).await?;
        let worktree = source
            .provision(&place.path, target, *previous_turn_end, &*self.git_token)
            .await?;
        let guides = self.guides(&source, &target.default_branch).await?;
        if !worktree.is_set_up() && !request.is_strangers_code {
            self.set_up(&worktree, &request.profile).await?;
        }
        let opened_folders = self.open_guarded_folders(&worktree, &request.profile)?;
        let code = if request.is_strangers_code {
            Code::Strangers
        } else {
            Code::Trusted
        };
        let network = Policy::of(&request.profile, code).network;
        Ok(ReadyWorktree {
            place: place.clone(),
            guides,
            report: worktree.position().describe(),
            revision: confinement_revision(&request.profile, network, &opened_folders),
            is_new,
            site: Site::Local(Box::new(LocalSite {
                worktree,
                opened_folders,
                network,
            })),
        })
    }

    async fn open(&self, request: &SessionRequest) -> Result<OpenedSession, ProviderError> {
        let Site::Local(site) = &request.worktree.site else {
            return Err(ProviderError::Failed("the worktree is on another machine".into()));
        };
        let provider = self
            .connections
            .connection(&ConnectionKey::of(&request.profile))
            .await?;
        let mut spec = self
            .session_spec(request, site)
            .map_err(|error| ProviderError::Failed(error.to_string()))?;
        let attachments = Folder::of(&self.config.get(), request.id);
        attachments.create().await.map_err(|error| {
            ProviderError::Failed(format!("cannot make {}: {error}", attachments.path().display()))
        })?;
        if let Some(confinement) = &mut spec.confinement {
            confinement.read_only.push(attachments.path().to_owned());
        }
        let session = provider.open(&spec, request.resume.as_ref()).await?;
        Ok(OpenedSession {
            session: session.into(),
            capabilities: provider.info().capabilities,
        })
    }

    async fn made(&self, place: &Place, commit: &CommitId) -> Result<bool, Error> {
        Ok(self.source(&place.source).made(&place.path, commit).await?)
    }

    async fn clean(&self, place: &Place, request: &CleaningRequest) -> Result<BTreeSet<WorkRemnant>, Error> {
        worktree::notes::clean(&place.path, request.scope, request.lost.clone()).await?;
        // The search only informs people, so a repository that git cannot read must not keep the notes from counting as clean.
        let found = worktree::remnants::find(&place.path, &request.lost).await;
        Ok(found.unwrap_or_else(|error| {
            tracing::warn!("cannot search a worktree for text that was taken back: {error}");
            BTreeSet::new()
        }))
    }

    async fn remove(&self, place: &Place) -> Result<Removal, Error> {
        Ok(self.source(&place.source).remove(&place.path).await?)
    }

    async fn save_attachment(
        &self,
        session: SessionId,
        relative: &Path,
        bytes: &[u8],
    ) -> io::Result<PathBuf> {
        Folder::of(&self.config.get(), session)
            .save(relative, bytes)
            .await
    }

    async fn delete_histories(
        &self,
        provider: &str,
        sessions: &[ClosedSession],
    ) -> Result<(), ProviderError> {
        for session in sessions {
            let deleted = Folder::of(&self.config.get(), session.id).delete().await;
            deleted.map_err(|error| ProviderError::Failed(format!("cannot delete attachments: {error}")))?;
        }
        // A session's own id says how it ran, whatever its profile says now.
        let ids = sessions.iter().map(|session| session.provider_id.clone());
        let (private, shared): (Vec<_>, Vec<_>) = ids.partition(has_private_history);
        for session in &private {
            delete_private_history(&self.host, session).await?;
        }
        if shared.is_empty() {
            return Ok(());
        }
        self.connections
            .connection(&ConnectionKey::shared(provider))
            .await?
            .delete_histories(&shared)
            .await
    }

    async fn holds_login_secret(&self, _: SessionId, text: &str) -> bool {
        let config = self.config.get();
        let mut providers = config.providers.values();
        providers.any(|settings| provider::holds_login_secret(settings, text))
    }

    /// The host has ended an earlier Braid's processes already.
    async fn end_workers(&self) {}

    async fn sweep(&self, _: &str) -> Result<Vec<Place>, Error> {
        Ok(Vec::new())
    }
}

/// Covers all that is fixed when a session opens, so that a change to it gets a new session.
fn confinement_revision(profile: &Profile, network: Network, opened_folders: &[PathBuf]) -> Digest {
    let Profile {
        allow_hosts,
        readable,
        writable,
        ..
    } = profile;
    let mut rules: Vec<_> = opened_folders
        .iter()
        .map(|folder| folder.display().to_string())
        .collect();
    match profile.sandbox {
        Sandbox::Strict => rules.push(json!([network, allow_hosts, readable, writable]).to_string()),
        Sandbox::Workspace if !writable.is_empty() => rules.push(json!(writable).to_string()),
        Sandbox::Workspace | Sandbox::None => {}
    }
    Digest::of_all(rules)
}
