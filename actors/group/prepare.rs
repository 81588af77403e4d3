//! The slow work before a turn: read the item, ready its worktree, and gather the session's instructions.

use std::sync::Arc;

use super::hook;
use crate::actors::links::Links;
use crate::actors::producer::{Freshness, ReadError};
use crate::agent_session::{Confinement, SessionSpec};
use crate::config::{Profile, Sandbox};
use crate::context::ledger::{Key, Part};
use crate::context::snapshot::{Branch, HeadRepository, Snapshot};
use crate::github::ErrorKind;
use crate::group::prompts::Assignment;
use crate::group::{Cause, Group};
use crate::ids::{Digest, SessionId};
use crate::socket::{SOCKET_VARIABLE, TOKEN_VARIABLE};
use crate::store::{self, Observed};
use crate::worktree::{self, Binding, Source, Worktree};

pub struct Prepared {
    pub observed: Observed,
    pub profile: Profile,
    /// Of the profile and instructions. A session is reused only while it stays the same.
    pub revision: Digest,
    instructions: String,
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
    let no_profile = || Setback::Failed(Cause::NoProfile, format!("no profile has the tag `{}`", group.kind));
    let profile = config.profile_for(group.kind).ok_or_else(no_profile)?;
    let observed = links.to.producer.read(item, freshness).await?;

    let planned = worktree::path(&config.worktrees_dir(), group.kind, item, &profile.id, generation);
    let (workspace, offered) = (profile.workspace.clone(), observed.clone());
    let placed = links.store.write(move |tx| match tx.refuse_if_too_large(item, &offered)? {
        true => Ok(None),
        false => tx.worktree(item, generation, &workspace, &planned).map(Some),
    });
    let (source, path) = placed.await?.ok_or(Setback::Recorded)?;

    let snapshot = &observed.snapshot;
    let Some(default_branch) = &snapshot.repository.default_branch else {
        let why = "the repository has no commits";
        return Err(Setback::Failed(Cause::Worktree(why.into()), why.into()));
    };
    let (source, binding) = (links.source(source), binding(snapshot, default_branch));
    let client = links.github.client();
    let worktree = source.provision(&path, &binding, || client.git_token()).await?;
    let agents_md = agents_md(links, &source, default_branch).await?;

    let from_fork = binding.is_fork();
    // A head has the trust of the pull request's author. An outsider's need not be in a fork: it may be a bot's.
    let head = observed.observation.ledger.entries.get(&Key(item, Part::Head));
    let is_outsiders_code = head.map_or(from_fork, |head| head.untrusted);
    if let Some(command) = config.hooks.setup.as_ref().filter(|_| !worktree.is_set_up() && !is_outsiders_code)
    {
        hook::run(links, command, worktree.path()).await?;
        worktree.mark_set_up()?;
    }
    let assignment =
        Assignment { item, kind: group.kind, from_fork, profile, agents_md: agents_md.as_deref() };
    let (instructions, revision) = (assignment.instructions(), assignment.revision(config));
    Ok(Prepared { observed, profile: profile.clone(), revision, instructions, source, worktree })
}

impl Prepared {
    pub fn spec(&self, links: &Links, session: SessionId) -> SessionSpec {
        let (config, login) = (&links.config, &links.identity.me.login);
        let name = self.profile.display_name.as_deref().unwrap_or("Braid");
        let mut env = self.worktree.agent_env(&links.exe, name, &format!("{login}@users.noreply.github.com"));
        env.insert(SOCKET_VARIABLE.into(), config.socket_path().to_string_lossy().into_owned());
        env.insert(TOKEN_VARIABLE.into(), links.keys.session_token(session));
        SessionSpec {
            worktree: self.worktree.path().to_owned(),
            instructions: self.instructions.clone(),
            model: self.profile.model.clone(),
            reasoning: self.profile.reasoning.clone(),
            env: env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            bin: config.bin_dir(),
            source: self.source.path().to_owned(),
            confinement: (self.profile.sandbox == Sandbox::Workspace).then(|| self.confinement(links)),
        }
    }

    fn confinement(&self, links: &Links) -> Confinement {
        let config = &links.config;
        let mut confinement = self.worktree.confinement();
        confinement.writable.extend(config.writable_by(&self.profile));
        confinement.denied.extend(config.hidden_from_agents());
        confinement
    }
}

fn binding(snapshot: &Snapshot, default_branch: &Branch) -> Binding {
    let number = snapshot.item.number;
    match (&snapshot.item.pull, snapshot.item.branches.as_slice()) {
        (Some(pull), _) if pull.head_in == HeadRepository::Same => {
            Binding::Pull { number, head: pull.head.clone() }
        }
        (Some(pull), _) => Binding::Fork { number, head: pull.head.clone() },
        (None, [sole]) => Binding::Issue { branch: sole.clone() },
        (None, _) => Binding::Issue { branch: default_branch.clone() },
    }
}

/// From the default branch, never from the worktree, whose own copy may be an outsider's.
async fn agents_md(links: &Links, source: &Source, branch: &Branch) -> worktree::Result<Option<Arc<str>>> {
    let load = async {
        if !source.has(&branch.commit).await? {
            let token = links
                .github
                .client()
                .git_token()
                .await
                .map_err(|error| worktree::Error::Token(error.into()))?;
            source.fetch(&token, &Binding::Issue { branch: branch.clone() }).await?;
        }
        Ok(source.agents_md(&branch.commit).await?.map(Arc::from))
    };
    links.agents_md.get_or_insert_async(&branch.commit, load).await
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
