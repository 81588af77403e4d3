//! Gives each of a repository's actors what it needs, and nothing else.

use std::sync::Arc;

use super::attachments::Attachments;
use super::group::Needs;
use super::groups::{Groups, GroupsHandle};
use super::histories::Histories;
use super::outbox::{Outbox, OutboxHandle};
use super::poller::{Poller, PollerHandle};
use super::producer::{Producer, ProducerHandle};
use super::snapshots::TurnSnapshots;
use super::titles::Titles;
use super::workspaces::{Workspaces, WorkspacesHandle};
use super::{Repository, RepositoryHandle, StoreHandle};
use crate::actors::kit::address::Address;
use crate::actors::kit::children::Recipe;
use crate::actors::service::{ActivityLog, CredentialsHandle, SlotsNudge};
use crate::config::LiveConfig;
use crate::context::visible;
use crate::forgetting::Fingerprinter;
use crate::github::Identity;
use crate::keys::Keys;
use crate::runner::Runner;
use crate::store::{Lease, Neighbours, Nudge};

/// What the Service provides for a repository.
pub struct Services {
    pub config: LiveConfig,
    pub lease: Lease,
    pub neighbours: Neighbours,
    pub slots: SlotsNudge,
    /// How many repositories the instance has as this one starts.
    pub repositories: usize,
    pub parsed: Arc<visible::Cache>,
    pub identity: Arc<Identity>,
    pub credentials: CredentialsHandle,
    pub runner: Arc<dyn Runner>,
    pub keys: Arc<Keys>,
    pub fingerprinter: Fingerprinter,
    pub activity: ActivityLog,
}

/// Those whom the Store nudges.
#[derive(Clone, Default)]
struct Handles {
    groups: GroupsHandle,
    outbox: OutboxHandle,
    poller: PollerHandle,
    producer: ProducerHandle,
}

/// The actor, and the handle through which the Service reaches what it supervises.
pub fn connect(services: Services) -> (Repository, RepositoryHandle) {
    let Services {
        config,
        lease,
        neighbours,
        slots,
        repositories,
        parsed,
        identity,
        credentials,
        runner,
        keys,
        fingerprinter,
        activity,
    } = services;
    let handles = Handles::default();
    let deliver = {
        let (handles, slots) = (handles.clone(), slots.clone());
        let (config, activity) = (config.clone(), activity.clone());
        move |nudge| handles.deliver(nudge, &slots, &activity, &config)
    };
    let store = StoreHandle::new(config.clone(), lease, neighbours, deliver);
    let snapshots = TurnSnapshots::new(config.get().limits.concurrent_turns);
    let attachments = Attachments {
        github: credentials.client(),
        runner: runner.clone(),
    };

    let titles = Titles::default();
    let producer = Producer {
        titles: titles.clone(),
        handle: handles.producer.clone(),
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        github: credentials.client(),
        runner: runner.clone(),
        fingerprinter,
        parsed,
        snapshots: snapshots.clone(),
    };
    let outbox = Outbox {
        handle: handles.outbox.clone(),
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        github: credentials.client(),
        credentials: credentials.clone(),
        producer: handles.producer.clone(),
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
        store: store.clone(),
        runner: runner.clone(),
    };
    let groups = Groups(Needs {
        config: config.clone(),
        identity: identity.clone(),
        store: store.clone(),
        groups: handles.groups.clone(),
        producer: handles.producer.clone(),
        workspaces: workspaces.handle.clone(),
        runner: runner.clone(),
        histories,
        fingerprinter,
        attachments: attachments.clone(),
        snapshots,
        keys,
        activity,
    });
    let poller = Poller {
        handle: handles.poller.clone(),
        repositories,
        config: config.clone(),
        started_at: identity.now,
        store: store.clone(),
        credentials: credentials.clone(),
    };
    let handle = RepositoryHandle {
        titles,
        config: config.clone(),
        identity,
        attachments,
        store: store.clone(),
        github: credentials.client(),
        credentials: credentials.clone(),
        outbox: handles.outbox.clone(),
        poller: poller.handle.clone(),
        producer: handles.producer.clone(),
    };
    let mut children = store.recipes(["store", "lease"]);
    children.extend([
        Recipe::of("producer", producer),
        Recipe::of("outbox", outbox),
        Recipe::of("workspaces", workspaces),
        Recipe::of("groups", groups),
        Recipe::of("poller", poller),
    ]);
    let repository = Repository {
        address: Address::default(),
        groups: handles.groups,
        runner,
        config,
        store,
        slots,
        children,
    };
    (repository, handle)
}

impl Handles {
    fn deliver(&self, nudge: Nudge, slots: &SlotsNudge, activity: &ActivityLog, config: &LiveConfig) {
        match nudge {
            Nudge::Group(id) => self.groups.nudge(id),
            Nudge::BusyGroup(id) => {
                self.groups.wake(id);
                self.poller.work_goes_on();
            }
            Nudge::Slots => slots.nudge(),
            Nudge::Producer => self.producer.nudge(),
            Nudge::Outbox => self.outbox.nudge(),
            Nudge::LogsDropped(item) => activity.forget(config.get().github.repository.clone(), item),
        }
    }
}
