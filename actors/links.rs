//! What the actors of one instance share: its fixed facts, and each other's addresses.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::watch;

use super::address::Address;
use super::github::GitHubHandle;
use super::seat::Seats;
use super::store::StoreHandle;
use super::{control, groups, outbox, producer, providers, queue, runtime};
use crate::config::Config;
use crate::context::visible;
use crate::github::Identity;
use crate::model::ids::{CommitId, ItemNumber};
use crate::model::snapshot::Snapshot;
use crate::model::time::Time;
use crate::provider::Host;
use crate::socket::Keys;
use crate::store::Nudge;
use crate::worktree::Source;

pub type Links = Arc<Instance>;

pub struct Instance {
    pub config: Arc<Config>,
    /// The `braid` binary, as agents run it.
    pub exe: PathBuf,
    pub identity: Identity,
    pub started_at: Time,
    pub ingress: Option<SocketAddr>,
    pub health: SocketAddr,
    pub keys: Keys,
    pub store: StoreHandle,
    pub github: GitHubHandle,
    pub host: Host,
    pub to: Addresses,
    pub seats: Seats,
    pub tunnel: watch::Sender<crate::model::health::TunnelStatus>,
    pub visible: visible::Cache,
    pub agents_md: Cache<CommitId, Arc<str>>,
    /// The latest read of each item with a running turn. It lets a write be recorded while GitHub cannot be read.
    pub snapshots: Cache<ItemNumber, Arc<Snapshot>>,
}

#[derive(Clone, Default)]
pub struct Addresses {
    pub control: Address<control::Message>,
    pub groups: Address<groups::Message>,
    pub outbox: Address<outbox::Message>,
    pub poller: Address<producer::poller::Message>,
    pub producer: Address<producer::Message>,
    pub providers: Address<providers::Message>,
    pub queue: Address<queue::Nudge>,
    pub runtime: Address<runtime::Message>,
}

impl Instance {
    pub fn source(&self, path: impl Into<PathBuf>) -> Source {
        Source::new(path, self.identity.clone_url.clone()).marked(self.host.mark())
    }
}

impl Addresses {
    pub fn nudge(&self, nudge: Nudge) {
        match nudge {
            Nudge::Group { item, busy } => self.groups.cast(groups::Message::Nudge { item, busy }),
            Nudge::Queue => self.queue.cast(queue::Nudge),
            Nudge::Producer => self.producer.cast(producer::Message::Nudge),
            Nudge::Outbox => self.outbox.cast(outbox::Message::Nudge),
        }
    }
}
