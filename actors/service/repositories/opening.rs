//! What must be true before a repository takes work: its database is sound and ours, and GitHub knows it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use backon::Retryable;

use super::member::Member;
use super::wanted::Wanted;
use crate::actors::repository::{self, Repository, RepositoryHandle, Services};
use crate::actors::service::tunnel;
use crate::config::{Config, LiveConfig, Storage};
use crate::github::{self, Client, ErrorKind, Identity};
use crate::model::time::back_off;
use crate::runner::{LocalRunner, RemoteRunner, Runners, WorkerContext};
use crate::store::{self, Catalog, Database, Label, Lease, Neighbours, Origin};
use crate::{home, worktree};

/// Git does not say whether a failed download can succeed later, so it gets this many tries.
const CLONE_TRIES: u32 = 4;

/// A repository whose actors are ready to start.
pub struct Opened {
    pub actor: Repository,
    pub handle: RepositoryHandle,
}

pub async fn open(member: &Member, wanted: &Wanted) -> Result<Opened> {
    let shared = &member.shared;
    let _place = shared.openings.acquire().await?;
    let instance = shared.config.get();
    let unplaced = instance.for_repository(&wanted.name, Storage::Top);
    let credentials = shared.credentials.for_repository(&unplaced.github);
    let github = credentials.client();
    let storage = storage(&instance, wanted, &github).await?;
    let config = Arc::new(instance.for_repository(&wanted.name, storage));

    let for_thread = config.clone();
    let (mut database, lease) = tokio::task::spawn_blocking(move || take_lease(for_thread)).await??;
    let origin = database.read(|tx| tx.origin())?;
    let known_id = wanted
        .id
        .or(origin.as_ref().and_then(|origin| origin.id_of(&wanted.name)));
    let identity = github.identify_as(known_id).await?;
    check(&config, origin.as_ref(), &identity)?;
    let next = next_origin(member, &config, origin.clone(), &identity);
    let label = Label {
        id: identity.repository_id,
        name: wanted.name.clone(),
    };
    tunnel::take_over_saved_url(&mut database, &lease, &shared.instance_store).await?;
    let for_thread = config.clone();
    let record = move || {
        if origin.as_ref() != Some(&next) {
            database.write(&lease, |tx| tx.set_origin(&next))?;
        }
        label.write(&for_thread).map(|()| lease)
    };
    let lease = tokio::task::spawn_blocking(record).await??;

    let live = LiveConfig::new(Config::clone(&config));
    let runner = LocalRunner::new(
        live.clone(),
        shared.host.clone(),
        Arc::new(shared.providers.clone()),
        identity.clone_url.clone(),
        Arc::new(github.clone()),
    );
    // One of several is cloned at its first turn.
    if instance.sole_repository().is_some() {
        ensure_clones(&config, &github, &runner).await?;
    }
    let remote = RemoteRunner::new(
        live.clone(),
        WorkerContext {
            host: shared.host.clone(),
            label: shared.keys.owner_label(identity.repository_id),
            clone_url: identity.clone_url.clone(),
            fetch_token: shared.keys.worker_token(identity.repository_id).into(),
            git: Some(Arc::new(shared.gateway.clone())),
            socket: config.socket_path(),
        },
    );
    let (actor, handle) = repository::connect(Services {
        config: live,
        lease,
        neighbours: Neighbours::new(member.account.sendings.clone()),
        slots: shared.slots.for_member(member.id),
        repositories: member.repositories,
        parsed: shared.parsed.clone(),
        identity: Arc::new(identity),
        credentials,
        runner: Arc::new(Runners {
            local: runner,
            remote,
        }),
        keys: shared.keys.clone(),
        fingerprinter: home::fingerprinter(&config)?,
        activity: shared.activity.clone(),
    });
    Ok(Opened { actor, handle })
}

/// Checks the database, takes it over and brings its format up to date. It blocks.
pub fn take_lease(config: Arc<Config>) -> Result<(Database, Lease)> {
    home::prepare(&config)?;
    let mut database = Database::open(config.clone())?;
    store::inspect(&config.database_file())?;
    let (lease, migrated) = database
        .take_over()
        .map_err(|error| match database.living_owner() {
            Ok(Some(owner)) => store::Error::Held(owner),
            _ => error,
        })?;
    if let Some(backup) = migrated.backup {
        tracing::info!(backup = %backup.display(), "migrated the database to version {}", migrated.version);
    }
    Ok((database, lease))
}

/// Whether the network, and not the repository, is why it did not open.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(github::Error::kind) == Some(ErrorKind::Transient)
}

/// A repository that was served under another name keeps its state.
async fn storage(instance: &Config, wanted: &Wanted, github: &Client) -> Result<Storage> {
    if let Some(storage) = &wanted.storage {
        return Ok(storage.clone());
    }
    let id = match wanted.id {
        Some(id) => id,
        None => github.repository_id().await?,
    };
    let known = Catalog::read(instance)?.storage_with_id(id).cloned();
    Ok(known.unwrap_or_else(|| Storage::for_new(&wanted.name, id)))
}

fn check(config: &Config, origin: Option<&Origin>, identity: &Identity) -> Result<()> {
    if identity.archived {
        bail!(
            "{} is archived, so Braid could publish nothing: unarchive it in its settings",
            identity.name
        );
    }
    let configured = &config.github.repository;
    if let Some((cause, remedy)) =
        origin.and_then(|origin| origin.obstacle(identity.repository_id, configured))
    {
        bail!("{cause}: {remedy}");
    }
    if let Some((cause, remedy)) = identity.actor_obstacle(&config.profiles) {
        bail!("{cause}: {remedy}");
    }
    Ok(())
}

/// A new repository answers whatever was asked since it was wanted, however long it has waited to be opened.
fn next_origin(member: &Member, config: &Config, origin: Option<Origin>, identity: &Identity) -> Origin {
    let waited = std::time::Duration::from_secs(member.asked_at.elapsed().as_secs());
    let (since, mut accounts) = match origin {
        Some(origin) => (origin.since, origin.accounts),
        None => (identity.now - waited, BTreeSet::new()),
    };
    accounts.insert(identity.me.clone());
    Origin {
        repository_id: identity.repository_id,
        configured: config.github.repository.clone(),
        since,
        accounts,
    }
}

async fn ensure_clones(config: &Config, github: &Client, runner: &LocalRunner) -> Result<()> {
    let sources: BTreeSet<_> = config
        .local_default_profiles()
        .map(|profile| &profile.workspace)
        .collect();
    for source in sources {
        if !source.exists() {
            tracing::info!("cloning {}", github.repository_name());
        }
        let token = github.git_token().await?;
        let clone = || runner.ensure_clone(source, &token);
        let first_wait = config.runtime.retry_seconds.0;
        clone
            .retry((1..CLONE_TRIES).map(move |failures| back_off(first_wait, failures)))
            .when(|error| matches!(error, worktree::Error::Fetch { .. }))
            .notify(|error, _| tracing::warn!("cannot reach GitHub yet, and will try again: {error}"))
            .await?;
    }
    Ok(())
}
