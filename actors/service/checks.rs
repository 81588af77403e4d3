//! What must be true before Braid takes work: GitHub knows the repository, the agents start, and there is a clone.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, bail};
use backon::Retryable;
use futures::future::try_join_all;

use super::providers::ProvidersHandle;
use crate::actors::repository::Repository;
use crate::config::Tag;
use crate::config::{Config, Profile};
use crate::github::{self, Client, ErrorKind, Identity};
use crate::model::time::back_off;
use crate::runner::{ConnectionKey, Connections, LocalRunner};
use crate::store::Origin;
use crate::worktree;

/// Git does not say whether a failed download can succeed later, so it gets this many tries.
const CLONE_TRIES: usize = 4;
/// While Braid waits for the network at start-up, the wait stops doubling after this many failures.
const LAST_DOUBLING: u32 = 5;

/// Waits out a network that is not up yet. A bad credential is an error at once.
pub async fn identify(config: &Config, repository: &Repository, github: &Client) -> Result<Identity> {
    let configured = &config.github.repository;
    let origin = repository.origin().await?;
    let known_id = origin.as_ref().and_then(|origin| origin.id_of(configured));
    let identify = || github.identify_as(known_id);
    let identity = identify
        .retry(waits(config))
        .when(is_transient)
        .notify(log_retry)
        .await?;
    if identity.archived {
        bail!(
            "{} is archived, so Braid could publish nothing: unarchive it in its settings",
            identity.name
        );
    }
    if let Some(origin) = &origin
        && let Some((cause, remedy)) = origin.obstacle(identity.repository_id, configured)
    {
        bail!("{cause}: {remedy}");
    }
    let mut actors = config.profiles.iter().flat_map(|profile| &profile.actor);
    if !identity.me.is_bot() && actors.any(|actor| identity.me.is(actor)) {
        bail!(
            "a profile's `actor` is {}, who owns the token, so their own comments would never wake an agent: \
             remove `actor`, or use another account",
            identity.me.login
        );
    }
    let (since, mut accounts) = match origin {
        Some(origin) => (origin.since, origin.accounts),
        None => (identity.now, BTreeSet::new()),
    };
    accounts.insert(identity.me.clone());
    let origin = Origin {
        repository_id: identity.repository_id,
        configured: configured.clone(),
        since,
        accounts,
    };
    repository.set_origin(origin).await?;
    Ok(identity)
}

pub async fn start_agents(config: &Config, providers: &ProvidersHandle) -> Result<()> {
    let keys: BTreeSet<_> = default_profiles(config).map(ConnectionKey::of).collect();
    try_join_all(keys.iter().map(|key| providers.connection(key))).await?;
    Ok(())
}

pub async fn ensure_clones(config: &Config, github: &Client, runner: &LocalRunner) -> Result<()> {
    let sources: BTreeSet<_> = default_profiles(config)
        .map(|profile| &profile.workspace)
        .collect();
    for source in sources {
        if !source.exists() {
            tracing::info!("cloning {}", github.repository_name());
        }
        let get_token = || github.git_token();
        let token = get_token
            .retry(waits(config))
            .when(is_transient)
            .notify(log_retry)
            .await?;
        let clone = || runner.ensure_clone(source, &token);
        let is_download = |error: &worktree::Error| matches!(error, worktree::Error::Fetch { .. });
        let few_waits = waits(config).take(CLONE_TRIES - 1);
        clone.retry(few_waits).when(is_download).notify(log_retry).await?;
    }
    Ok(())
}

fn default_profiles(config: &Config) -> impl Iterator<Item = &Profile> {
    Tag::ALL.into_iter().filter_map(|tag| config.profile_for(tag))
}

/// The waits between tries, without end.
fn waits(config: &Config) -> impl Iterator<Item = Duration> + use<> {
    let first = config.runtime.retry_seconds.0;
    (1..=u32::MAX).map(move |failures| back_off(first, failures.min(LAST_DOUBLING)))
}

fn log_retry(error: &impl Display, _wait: Duration) {
    tracing::warn!("cannot reach GitHub yet, and will try again: {error}");
}

fn is_transient(error: &github::Error) -> bool {
    error.kind() == ErrorKind::Transient
}
