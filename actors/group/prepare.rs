//! The slow work before a turn: read the item, ready its worktree, and gather the session's instructions.

use std::path::PathBuf;
use std::sync::Arc;

use secrecy::SecretString;

use super::hook;
use crate::actors::links::Links;
use crate::actors::producer::{Freshness, ReadError};
use crate::agent_session::{Confinement, SessionSpec};
use crate::config::{Profile, ProviderKind, Sandbox};
use crate::github::{Client, ErrorKind};
use crate::group::prompts::Assignment;
use crate::group::{Cause, Group};
use crate::model::ids::{Digest, SessionId};
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Branch, HeadRepository, Snapshot};
use crate::socket::{SOCKET_VARIABLE, TOKEN_VARIABLE};
use crate::store::{self, Observed};
use crate::worktree::{self, Binding, Committer, GitToken, Source, Target, Worktree};

pub struct Prepared {
    pub observed: Observed,
    pub profile: Profile,
    /// Of the profile and instructions. A session is reused only while it stays the same.
    pub revision: Digest,
    /// What the turn is told of how its worktree stands.
    pub worktree_report: String,
    instructions: String,
    /// Folders of the worktree that the sandbox must be told are writable.
    opened_folders: Vec<PathBuf>,
    source: Source,
    worktree: Worktree,
}

pub enum Setback {
    /// The Store already says why there is no turn.
    Recorded,
    /// With the detail for the operator.
    Failed(Cause, String),
    Store(store::Error),
}

pub async fn prepare(links: &Links, group: &Group, freshness: Freshness) -> Result<Prepared, Setback> {
    let (config, item, generation) = (&links.config, group.item, group.generation);
    let no_profile = || {
        Setback::Failed(
            Cause::NoProfile,
            format!("no profile has the tag `{}`", group.kind),
        )
    };
    let profile = config.profile_for(group.kind).ok_or_else(no_profile)?;
    let observed = links.to.producer.read(item, freshness).await?;

    let planned = worktree::path(&config.worktrees_dir(), group.kind, item, &profile.id, generation);
    let (workspace, offered) = (profile.workspace.clone(), observed.clone());
    let placed = links
        .store
        .write(move |tx| match tx.refuse_if_too_large(item, &offered)? {
            true => Ok(None),
            false => tx.worktree(item, generation, &workspace, &planned).map(Some),
        });
    let (source, path) = placed.await?.ok_or(Setback::Recorded)?;

    let snapshot = &observed.snapshot;
    let Some(default_branch) = &snapshot.repository.default_branch else {
        let why = "the repository has no commits";
        return Err(Setback::Failed(Cause::Worktree(why.into()), why.into()));
    };
    let (source, target) = (links.source(source), target(snapshot, default_branch));
    let previous_turn_end = links.store.read(move |tx| tx.previous_turn_end(item)).await?;
    let worktree = source
        .provision(&path, &target, previous_turn_end, &links.github.client())
        .await?;
    let guides = guides(links, &source, default_branch).await?;

    let from_fork = target.binding.is_fork();
    // A head has the trust of the pull request's author. An outsider's need not be in a fork: it may be a bot's.
    let head = observed.observation.ledger.entries.get(&Key(item, Part::Head));
    let is_outsiders_code = head.map_or(from_fork, |head| head.untrusted);
    if let Some(command) = config
        .hooks
        .setup
        .as_ref()
        .filter(|_| !worktree.is_set_up() && !is_outsiders_code)
    {
        worktree
            .run_set_up(hook::run(links, command, worktree.path()))
            .await??;
        worktree.mark_set_up()?;
    }
    let is_codex = config
        .providers
        .get(&profile.provider)
        .is_some_and(|it| it.kind == ProviderKind::Codex);
    let opened_folders = if is_codex {
        worktree.open_guarded_folders()?
    } else {
        Vec::new()
    };
    let assignment = Assignment {
        item,
        kind: group.kind,
        from_fork,
        profile,
        guides: &guides,
    };
    // A session's rules last as long as it does, so it must not outlive a folder that has become a link.
    let mut parts = vec![assignment.revision(config).to_string()];
    parts.extend(opened_folders.iter().map(|folder| folder.display().to_string()));
    Ok(Prepared {
        instructions: assignment.instructions(),
        revision: Digest::of_all(parts),
        worktree_report: worktree.position().describe(),
        profile: profile.clone(),
        observed,
        opened_folders,
        source,
        worktree,
    })
}

impl Prepared {
    pub fn spec(&self, links: &Links, session: SessionId) -> SessionSpec {
        let config = &links.config;
        let committer = Committer {
            name: self.profile.display_name.as_deref().unwrap_or("Braid").to_owned(),
            email: self
                .profile
                .commit_email
                .as_ref()
                .unwrap_or(&links.identity.commit_email)
                .clone(),
            signing_key: self.profile.signing_key.clone(),
        };
        let mut env = self.worktree.agent_env(&links.exe, &committer);
        env.insert(
            SOCKET_VARIABLE.into(),
            config.socket_path().to_string_lossy().into_owned(),
        );
        env.insert(TOKEN_VARIABLE.into(), links.keys.session_token(session));
        SessionSpec {
            worktree: self.worktree.path().to_owned(),
            instructions: self.instructions.clone(),
            model: self.profile.model.clone(),
            reasoning: self.profile.reasoning.clone(),
            env: env
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
            bin: config.bin_dir(),
            source: self.source.path().to_owned(),
            confinement: (self.profile.sandbox == Sandbox::Workspace).then(|| self.confinement(links)),
        }
    }

    fn confinement(&self, links: &Links) -> Confinement {
        let config = &links.config;
        let mut confinement = self.worktree.confinement();
        confinement.writable.extend(config.writable_by(&self.profile));
        confinement.writable.extend(self.opened_folders.clone());
        confinement.denied.extend(config.hidden_from_agents());
        confinement
    }
}

fn target(snapshot: &Snapshot, default_branch: &Branch) -> Target {
    let base = snapshot.item.pull.as_ref().and_then(|pull| {
        let commit = pull.base_commit.clone()?;
        Some(Branch {
            name: pull.base.clone(),
            commit,
        })
    });
    Target {
        binding: binding(snapshot, default_branch),
        default_branch: default_branch.clone(),
        base,
    }
}

fn binding(snapshot: &Snapshot, default_branch: &Branch) -> Binding {
    let number = snapshot.item.number;
    match (&snapshot.item.pull, snapshot.item.branches.as_slice()) {
        (Some(pull), _) if pull.head_in == HeadRepository::Same => Binding::Pull {
            number,
            head: pull.head.clone(),
        },
        (Some(pull), _) => Binding::Fork {
            number,
            head: pull.head.clone(),
        },
        (None, [sole]) => Binding::Issue { branch: sole.clone() },
        (None, _) => Binding::Issue {
            branch: default_branch.clone(),
        },
    }
}

/// From the default branch, never from the worktree, whose own copy may be an outsider's.
async fn guides(links: &Links, source: &Source, branch: &Branch) -> worktree::Result<Arc<str>> {
    let load = async {
        if !source.has(&branch.commit).await? {
            let token = GitToken::get(&links.github.client()).await?;
            source
                .fetch(
                    &token,
                    &Binding::Issue {
                        branch: branch.clone(),
                    },
                )
                .await?;
        }
        Ok(source.guides(&branch.commit).await?.into())
    };
    links.agents_md.get_or_insert_async(&branch.commit, load).await
}

#[async_trait::async_trait]
impl GitToken for Client {
    async fn get(&self) -> worktree::Result<SecretString> {
        self.git_token()
            .await
            .map_err(|error| worktree::Error::Token(error.into()))
    }
}

impl From<ReadError> for Setback {
    fn from(error: ReadError) -> Self {
        match &error {
            ReadError::GitHub(cause) if cause.kind() == ErrorKind::Gone => Self::Recorded,
            _ => Self::Failed(Cause::Unreadable(error.public()), error.to_string()),
        }
    }
}

impl From<worktree::Error> for Setback {
    fn from(error: worktree::Error) -> Self {
        Self::Failed(Cause::Worktree(error.public()), error.to_string())
    }
}

impl From<store::Error> for Setback {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}
