//! The slow work before a turn: read the item, ready its worktree, and gather the session's instructions.

use ractor::ActorId;

use super::Needs;
use crate::actors::kit::address::Unreachable;
use crate::actors::repository::producer::{Freshness, ReadError};
use crate::config::{Config, Profile};
use crate::group::prompts::Assignment;
use crate::group::{Cause, Group};
use crate::model::ids::{Digest, GroupRole};
use crate::model::part::{Key, Part};
use crate::model::place::Place;
use crate::model::snapshot::{Branch, Pull, Snapshot};
use crate::runner::{self, Binding, ReadyWorktree, Target, WorktreeRequest};
use crate::store::{self, Observed};

pub struct Prepared {
    pub observed: Observed,
    pub profile: Profile,
    pub worktree: ReadyWorktree,
    pub instructions: String,
    /// Of the profile, the instructions and the sandbox's rules. A session is reused only while it stays the same.
    pub revision: Digest,
}

/// Why a turn could not be prepared.
pub enum NotPrepared {
    /// The Store already says why there is no turn.
    Recorded,
    /// Another actor was restarting. It is tried again.
    Interrupted,
    /// With the detail for the operator.
    Failed(Cause, String),
    Store(store::Error),
}

/// `session` is the group's idle session, if it has one.
pub async fn prepare(
    needs: &Needs,
    group: &Group,
    freshness: Freshness,
    session: Option<ActorId>,
) -> Result<Prepared, NotPrepared> {
    let id = group.id;
    let config = needs.config.get();
    profile(&config, group)?;
    let observed = needs.producer.read_all_held(&needs.store, id, freshness).await?;
    // The read may have found that people chose another profile.
    let group = &needs
        .store
        .read(move |tx| tx.group(id))
        .await?
        .ok_or(NotPrepared::Recorded)?;
    let profile = profile(&config, group)?;
    let place = place(needs, group, profile, &observed).await?;

    let Some(default_branch) = &observed.snapshot.repository.default_branch else {
        let why = "the repository has no commits";
        return Err(NotPrepared::Failed(Cause::Worktree(why.into()), why.into()));
    };
    let target = target(&observed.snapshot, id.role, default_branch);
    let pull = observed.snapshot.item.pull.as_ref();
    let from_fork = pull.is_some_and(Pull::is_from_fork);
    // A head has the trust of the pull request's author. An outsider's need not be in a fork: it may be a bot's.
    let head = observed.observation.ledger.entries.get(&Key(id.item, Part::Head));
    let request = WorktreeRequest {
        place,
        target,
        profile: profile.clone(),
        previous_turn_end: needs.store.read(move |tx| tx.previous_turn_end(id)).await?,
        is_strangers_code: head.map_or(from_fork, |head| head.untrusted),
    };
    let worktree = needs.workspaces.prepare(request, session).await??;
    if worktree.place.runner.is_some() {
        let (generation, is_new) = (group.generation, worktree.is_new);
        needs
            .store
            .write(move |tx| tx.remote_worktree_is_ready(id, generation, is_new))
            .await?;
    }

    let assignment = Assignment {
        item: id.item,
        work: group.work(),
        from_fork,
        profile,
        handle: &config.github.handle,
        readable: config.repository_reads(),
        guides: &worktree.guides,
    };
    let revisions = [assignment.revision(&config), worktree.revision];
    Ok(Prepared {
        instructions: assignment.instructions(),
        revision: Digest::of_all(revisions.map(|revision| revision.to_string())),
        profile: profile.clone(),
        observed,
        worktree,
    })
}

fn profile<'a>(config: &'a Config, group: &Group) -> Result<&'a Profile, NotPrepared> {
    group.profile_in(config).ok_or_else(|| {
        let detail = format!("no profile has the tag `{}`", group.work());
        NotPrepared::Failed(Cause::NoProfile, detail)
    })
}

/// Where the group's worktree is, or will be. A Context that is too large gets none.
async fn place(
    needs: &Needs,
    group: &Group,
    profile: &Profile,
    observed: &Observed,
) -> Result<Place, NotPrepared> {
    let Group {
        id, kind, generation, ..
    } = *group;
    let planned = needs
        .runner
        .place(profile, &runner::worktree_path(kind, id, &profile.id, generation));
    let observed = observed.clone();
    let placed = needs.store.write(move |tx| {
        if tx.refuse_if_too_large(id, &observed)? {
            return Ok(None);
        }
        tx.place_worktree(id, generation, planned).map(Some)
    });
    placed.await?.ok_or(NotPrepared::Recorded)
}

fn target(snapshot: &Snapshot, role: GroupRole, default_branch: &Branch) -> Target {
    let base = snapshot.item.pull.as_ref().and_then(|pull| {
        let commit = pull.base_commit.clone()?;
        Some(Branch {
            name: pull.base.clone(),
            commit,
        })
    });
    Target {
        binding: binding(snapshot, role, default_branch),
        default_branch: default_branch.clone(),
        base,
    }
}

fn binding(snapshot: &Snapshot, role: GroupRole, default_branch: &Branch) -> Binding {
    let number = snapshot.item.number;
    match (&snapshot.item.pull, snapshot.item.branches.as_slice()) {
        (Some(pull), _) if !pull.is_from_fork() && role == GroupRole::Main => Binding::Pull {
            number,
            head: pull.head.clone(),
        },
        (Some(pull), _) => Binding::ReadOnlyPull {
            number,
            head: pull.head.clone(),
        },
        (None, [sole]) => Binding::Issue { branch: sole.clone() },
        (None, _) => Binding::Issue {
            branch: snapshot.repository.base().unwrap_or(default_branch).clone(),
        },
    }
}

impl From<ReadError> for NotPrepared {
    fn from(error: ReadError) -> Self {
        if error.is_gone() {
            return Self::Recorded;
        }
        Self::Failed(Cause::Unreadable(error.public()), error.to_string())
    }
}

impl From<runner::Error> for NotPrepared {
    fn from(error: runner::Error) -> Self {
        let cause = match &error {
            runner::Error::Worktree { public, .. } => Cause::Worktree(public.clone()),
            runner::Error::Runner { public, .. } => Cause::Runner(public.clone()),
            runner::Error::Hook { how, .. } => Cause::SetupHook(how.clone()),
        };
        Self::Failed(cause, error.to_string())
    }
}

impl From<Unreachable> for NotPrepared {
    fn from(_: Unreachable) -> Self {
        Self::Interrupted
    }
}

impl From<store::Error> for NotPrepared {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}
