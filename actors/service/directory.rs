//! Which repositories the instance has, and how each stands. The Repositories actor and its Members write it, and
//! every actor that faces outwards finds its way by it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;

use super::credentials::AccountKey;
use crate::actors::repository::{Repository, RepositoryHandle};
use crate::github::Client;
use crate::reference;
use crate::socket::Fault;
use crate::status::{self, Listing, RepositoryState};
use crate::store::Sendings;

/// How long a request waits for a repository that is starting. GitHub gives a webhook ten seconds.
const START_WAIT: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub struct Directory(watch::Sender<Roster>);

#[derive(Default)]
pub struct Roster {
    pub phase: Phase,
    /// In the configuration's order.
    pub entries: Vec<Entry>,
    /// How the list of each `owner/*` stands. `None` until the Repositories actor has started.
    pub owners: Option<BTreeMap<String, OwnersList>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// Repositories are checked, and take no work yet.
    #[default]
    Starting,
    Serving,
    /// No more turns are granted.
    Stopping,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OwnersList {
    Awaited,
    Known,
    Failed(String),
}

/// Names one Member. It is never used again.
pub type MemberId = u64;

#[derive(Clone)]
pub struct Entry {
    pub member: MemberId,
    pub name: String,
    /// `None` until it is first served.
    pub id: Option<u64>,
    pub account: Account,
    pub state: RepositoryState,
    /// It has passed its checks, and may be waiting for [`Phase::Serving`].
    pub is_checked: bool,
    pub problem: Option<String>,
    /// Set while its actors run.
    pub running: Option<(Repository, RepositoryHandle)>,
}

/// What the repositories of one installation or token have in common.
#[derive(Clone)]
pub struct Account {
    pub key: AccountKey,
    /// For questions about all of them.
    pub client: Client,
    pub sendings: Sendings,
}

impl Entry {
    pub fn handle(&self) -> Option<&RepositoryHandle> {
        self.running.as_ref().map(|(_, handle)| handle)
    }

    fn names(&self) -> Vec<String> {
        let current = self.handle().map(RepositoryHandle::name);
        current.into_iter().chain([self.name.clone()]).collect()
    }

    async fn report(&self, listing: Listing) -> status::Instance {
        let Some(handle) = self.handle() else {
            return status::Instance::of_absent(&self.name, self.state, self.problem.clone());
        };
        match tokio::join!(handle.report(listing), handle.health()) {
            (Ok(report), health) => report.in_state(self.state, health.problem),
            (Err(error), _) => {
                status::Instance::of_absent(&self.name, RepositoryState::Unavailable, Some(error.to_string()))
            }
        }
    }
}

impl Directory {
    pub fn change(&self, change: impl FnOnce(&mut Roster)) {
        self.0.send_modify(change);
    }

    pub fn update(&self, member: MemberId, change: impl FnOnce(&mut Entry)) {
        self.change(|roster| {
            if let Some(entry) = roster.entries.iter_mut().find(|entry| entry.member == member) {
                change(entry);
            }
        });
    }

    pub fn changes(&self) -> watch::Receiver<Roster> {
        self.0.subscribe()
    }

    pub fn look<T>(&self, look: impl FnOnce(&Roster) -> T) -> T {
        look(&self.0.borrow())
    }

    pub async fn until(&self, holds: impl FnMut(&Roster) -> bool) {
        // Waiting fails only without a sender, and `self` is one.
        self.changes().wait_for(holds).await.ok();
    }

    /// Those whose actors run.
    pub fn handles(&self) -> Vec<RepositoryHandle> {
        self.look(|roster| roster.entries.iter().filter_map(Entry::handle).cloned().collect())
    }

    pub fn actors(&self) -> Vec<Repository> {
        let actor = |entry: &Entry| entry.running.as_ref().map(|(actor, _)| actor.clone());
        self.look(|roster| roster.entries.iter().filter_map(actor).collect())
    }

    pub fn has(&self, id: u64) -> bool {
        self.look(|roster| roster.entries.iter().any(|entry| entry.id == Some(id)))
    }

    pub async fn with_id(&self, id: u64) -> Result<RepositoryHandle, Fault> {
        let member = self.look(|roster| {
            // Two names can lead to one repository, and only one of them is served.
            let entries = roster.entries.iter().filter(|entry| entry.id == Some(id));
            entries
                .min_by_key(|entry| entry.running.is_none())
                .map(|entry| entry.member)
        });
        self.when_started(member.ok_or_else(no_longer_served)?).await
    }

    /// The repository that the operator means.
    pub async fn choose(&self, named: Option<&str>) -> Result<RepositoryHandle, Fault> {
        let member = self
            .look(|roster| reference::choose(&roster.entries, Entry::names, named).map(|entry| entry.member));
        self.when_started(member.map_err(|error| Fault::Usage(error.to_string()))?)
            .await
    }

    /// The answer is the same for a repository that is not served as for one that may not be read.
    pub fn readable_from(&self, reader: &RepositoryHandle, name: &str) -> Result<RepositoryHandle, Fault> {
        let other = self.look(|roster| {
            let entry = reference::choose(&roster.entries, Entry::names, Some(name)).ok()?;
            entry.handle().cloned()
        });
        other
            .filter(|other| reader.lists_as_readable(other))
            .ok_or_else(|| {
                Fault::Usage(format!(
                    "this agent serves {}, and `repository_reads` does not let it read {name}",
                    reader.name()
                ))
            })
    }

    /// The status of all repositories, less what only the Service knows.
    pub async fn report(&self, listing: Listing) -> status::Instance {
        let (entries, owners) = self.look(|roster| (roster.entries.clone(), roster.owners.clone()));
        // Among several, a short list is filled from the first few, and the rest only count their quiet groups.
        let fills_later = entries.len() > 1 && listing.quiet < u32::MAX;
        let first_pass = if fills_later {
            Listing { quiet: 0, ..listing }
        } else {
            listing
        };
        let mut reports = join_all(entries.iter().map(|entry| entry.report(first_pass))).await;
        let mut room = if fills_later { listing.quiet } else { 0 };
        for (entry, report) in entries.iter().zip(&mut reports) {
            let listed = report.groups.len();
            if room > 0 && listed < report.count_of(listing.state) {
                *report = entry
                    .report(Listing {
                        quiet: room,
                        ..listing
                    })
                    .await;
                room = room.saturating_sub(report.groups.len().saturating_sub(listed) as u32);
            }
        }
        for (owner, list) in owners.into_iter().flatten() {
            if let OwnersList::Failed(why) = list {
                reports.push(status::Instance::of_absent(
                    &format!("{owner}/*"),
                    RepositoryState::Unavailable,
                    Some(why),
                ));
            }
        }
        status::Instance::merge(reports)
    }

    async fn when_started(&self, member: MemberId) -> Result<RepositoryHandle, Fault> {
        let is_starting = |entry: &Entry| entry.member == member && entry.state == RepositoryState::Starting;
        let started = self.until(|roster| !roster.entries.iter().any(is_starting));
        let is_late = tokio::time::timeout(START_WAIT, started).await.is_err();
        self.look(|roster| {
            let entry = roster.entries.iter().find(|entry| entry.member == member);
            let entry = entry.ok_or_else(no_longer_served)?;
            let why = entry.problem.as_deref().unwrap_or(if is_late {
                "it is still starting"
            } else {
                "it has stopped"
            });
            let absent = || Fault::Failed(format!("{} is not being served: {why}", entry.name));
            entry.handle().cloned().ok_or_else(absent)
        })
    }
}

fn no_longer_served() -> Fault {
    Fault::Failed("the repository is no longer served".into())
}
