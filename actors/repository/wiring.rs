//! Gives each of a repository's actors what it needs, and nothing else.

use std::sync::Arc;

use super::attachments::Attachments;
use super::group::Needs;
use super::groups::Groups;
use super::histories::Histories;
use super::outbox::Outbox;
use super::poller::{Poller, PollerHandle};
use super::producer::Producer;
use super::snapshots::TurnSnapshots;
use super::workspaces::{Workspaces, WorkspacesHandle};
use super::{Repository, RepositoryHandle};
use crate::actors::kit::children::Recipe;
use crate::actors::service::{ActivityLog, CredentialsHandle};
use crate::context::visible;
use crate::forgetting::Fingerprinter;
use crate::github::Identity;
use crate::runner::Runner;
use crate::socket::Keys;

/// Bodies that needed the Markdown parser are remembered up to this size in all.
const PARSED_BYTES: u64 = 8 << 20;

/// What the Service provides for a repository.
pub struct Services {
    pub identity: Arc<Identity>,
    pub credentials: CredentialsHandle,
    pub runner: Arc<dyn Runner>,
    pub keys: Arc<Keys>,
    pub fingerprinter: Fingerprinter,
    pub activity: ActivityLog,
}

/// The actors that take work, in the order of starting, and the handle through which the Service reaches them.
pub fn connect(repository: &Repository, services: Services) -> (Vec<Recipe>, RepositoryHandle) {
    let Repository { config, store, .. } = repository;
    let Services {
        identity,
        credentials,
        runner,
        keys,
        fingerprinter,
        activity,
    } = services;
    let snapshots = TurnSnapshots::new(config.limits.concurrent_turns);

    let attachments = Attachments {
        github: credentials.client(),
        runner: runner.clone(),
    };

    let producer = Producer {
        handle: repository.producer.clone(),
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        github: credentials.client(),
        runner: runner.clone(),
        fingerprinter,
        parsed: Arc::new(visible::Cache::new(PARSED_BYTES)),
        snapshots: snapshots.clone(),
    };
    let outbox = Outbox {
        handle: repository.outbox.clone(),
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        github: credentials.client(),
        credentials: credentials.clone(),
        producer: repository.producer.clone(),
        snapshots: snapshots.clone(),
        runner: runner.clone(),
    };
    let histories = Histories {
        config: config.clone(),
        store: store.clone(),
        runner: runner.clone(),
    };
    let workspaces = Workspaces {
        handle: WorkspacesHandle::default(),
        histories: histories.clone(),
        runner,
    };
    let groups = Groups(Needs {
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        groups: repository.groups.clone(),
        producer: repository.producer.clone(),
        workspaces: workspaces.handle.clone(),
        histories,
        fingerprinter,
        attachments: attachments.clone(),
        snapshots,
        keys,
        activity,
    });
    let poller = Poller {
        handle: PollerHandle::default(),
        config: config.clone(),
        started_at: identity.now,
        store: store.clone(),
        credentials: credentials.clone(),
    };
    let handle = RepositoryHandle {
        config: config.clone(),
        identity,
        attachments,
        store: store.clone(),
        github: credentials.client(),
        outbox: repository.outbox.clone(),
        poller: poller.handle.clone(),
        producer: repository.producer.clone(),
    };
    let recipes = vec![
        Recipe::of("producer", producer),
        Recipe::of("outbox", outbox),
        Recipe::of("workspaces", workspaces),
        Recipe::of("groups", groups),
        Recipe::of("poller", poller),
    ];
    (recipes, handle)
}
