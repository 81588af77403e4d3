//! Repositories keeps one Member for each repository that the configuration names, or that an `owner/*` covers.
//!
//! It applies reloads, and its one task asks GitHub for the owners' lists. It keeps nothing that the configuration
//! and GitHub cannot say again.

mod member;
mod opening;
mod wanted;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::Semaphore;

use self::member::Member;
pub use self::opening::take_lease;
use self::wanted::Wanted;
use super::ServiceHandle;
use super::control::ActivityLog;
use super::credentials::{AccountKey, CredentialsHandle};
use super::directory::{Account, Directory, Entry, MemberId, OwnersList};
use super::gateway::GatewayHandle;
use super::providers::ProvidersHandle;
use super::slots::SlotsHandle;
use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::exit::Exit;
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, child};
use crate::actors::repository::StoreHandle;
use crate::config::{self, Config, LiveConfig};
use crate::context::visible;
use crate::github::{self, ErrorKind, ListedRepository};
use crate::keys::Keys;
use crate::model::time::{Time, back_off};
use crate::provider::Host;
use crate::socket::{Fault, Reloaded};
use crate::status::RepositoryState;
use crate::store::Catalog;
use crate::telemetry::LogLabel;

/// How many repositories are checked at once.
pub const OPENINGS: usize = 8;
/// Bodies that needed the Markdown parser are remembered up to this size in all.
pub const PARSED_BYTES: u64 = 8 << 20;

type Lists = Vec<(String, github::Result<Vec<ListedRepository>>)>;

pub enum Message {
    /// Asks GitHub for the owners' lists.
    List,
    Listed(Lists),
    /// Starts and ends Members until they are those that are wanted.
    Align,
    Reload(Reply<Result<Reloaded, Fault>>),
}

#[derive(Clone, Default)]
pub struct RepositoriesHandle(Address<Message>);

#[derive(Clone)]
pub struct Repositories {
    pub handle: RepositoriesHandle,
    pub shared: Shared,
}

/// What every Member is given.
#[derive(Clone)]
pub struct Shared {
    pub config: LiveConfig,
    pub directory: Directory,
    pub service: ServiceHandle,
    pub instance_store: StoreHandle,
    pub credentials: CredentialsHandle,
    pub slots: SlotsHandle,
    pub gateway: GatewayHandle,
    pub providers: ProvidersHandle,
    pub host: Host,
    pub keys: Arc<Keys>,
    pub activity: ActivityLog,
    /// Lets only [`OPENINGS`] repositories open at a time.
    pub openings: Arc<Semaphore>,
    /// It is keyed by the text itself, so it can tell one repository nothing of another.
    pub parsed: Arc<visible::Cache>,
}

#[derive(Default)]
pub struct State {
    members: HashMap<MemberId, ActorRef<member::Message>>,
    accounts: HashMap<AccountKey, Account>,
    /// The last list that GitHub gave for each owner.
    lists: BTreeMap<String, Vec<ListedRepository>>,
    /// The asking for them, or the wait until that.
    listing: Option<Task>,
    failed_listings: u32,
    alarm: Option<Task>,
}

impl RepositoriesHandle {
    pub async fn reload(&self) -> Result<Reloaded, Fault> {
        self.0.call(Message::Reload).await?
    }

    /// The App has been installed somewhere, or uninstalled.
    pub fn installations_changed(&self) {
        self.0.cast(Message::List);
        self.0.cast(Message::Align);
    }
}

impl Actor for Repositories {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        self.shared.directory.change(|roster| roster.entries.clear());
        let mut state = State::default();
        self.align(&myself, &mut state).await?;
        tell(&myself, Message::List);
        Ok(state)
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::List => self.start_listing(&myself, state),
            Message::Listed(lists) => self.take_lists(&myself, state, lists).await?,
            Message::Align => self.align(&myself, state).await?,
            Message::Reload(reply) => {
                let reloaded = self.reload();
                if reloaded.is_ok() {
                    self.align(&myself, state).await?;
                    self.start_listing(&myself, state);
                }
                answer(reply, reloaded);
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        let actor = event.actor_id();
        let Some(exit) = Exit::of(event) else {
            return Ok(());
        };
        for (member, _) in state
            .members
            .extract_if(|_, member| Some(member.get_id()) == actor)
        {
            self.shared
                .directory
                .change(|roster| roster.entries.retain(|entry| entry.member != member));
        }
        if !matches!(exit, Exit::Finished) {
            tracing::error!("a repository's supervisor failed, and will restart: {exit}");
        }
        // It may be wanted again, or another Member may have been waiting for its database.
        let at = Time::now() + self.shared.config.get().runtime.retry_seconds.0;
        state.alarm = Some(Task::alarm(&myself, at, Message::Align));
        Ok(())
    }
}

impl Repositories {
    fn reload(&self) -> Result<Reloaded, Fault> {
        let running = self.shared.config.get();
        let path = running
            .named_file
            .as_ref()
            .ok_or_else(|| Fault::Failed("Braid was started without a file".into()))?;
        let in_file =
            Config::load(path).map_err(|error| Fault::Usage(format!("nothing was changed: {error}")))?;
        let next = running.reloaded(&in_file);
        let differences =
            |a: &Config, b: &Config| a.differences(b).map_err(|error| Fault::Failed(error.to_string()));
        let reloaded = Reloaded {
            applied: differences(&running, &next)?,
            needs_restart: differences(&next, &in_file)?,
        };
        tracing::info!(keys = reloaded.applied.join(", "), "reloaded the configuration");
        self.shared.config.set(next);
        Ok(reloaded)
    }

    fn start_listing(&self, myself: &ActorRef<Message>, state: &mut State) {
        let config = self.shared.config.get();
        let mut clients = Vec::new();
        for owner in config.whole_owners() {
            clients.push((owner.to_owned(), self.account(state, owner).client));
        }
        if clients.is_empty() {
            state.listing = None;
            return;
        }
        state.listing = Some(Task::report(myself, async move {
            let mut lists = Lists::new();
            for (owner, client) in clients {
                let list = client.repositories_of(&owner).await;
                lists.push((owner, list));
            }
            Message::Listed(lists)
        }));
    }

    /// An owner whose list cannot be had keeps the repositories of its last one.
    async fn take_lists(&self, myself: &ActorRef<Message>, state: &mut State, lists: Lists) -> Handled {
        let config = self.shared.config.get();
        let has_failed = lists.iter().any(|(_, list)| list.is_err());
        let mut outcomes = BTreeMap::new();
        let mut has_changed = false;
        for (owner, list) in lists {
            match list {
                Ok(list) => {
                    has_changed |= state.lists.insert(owner.clone(), list.clone()) != Some(list);
                    outcomes.insert(owner, OwnersList::Known);
                }
                Err(error) => {
                    tracing::warn!("cannot list the repositories of {owner}, and will try again: {error}");
                    if error.kind() != ErrorKind::Transient {
                        outcomes.insert(owner, OwnersList::Failed(error.to_string()));
                    }
                }
            }
        }
        if has_changed {
            self.align(myself, state).await?;
        }
        self.shared.directory.change(|roster| {
            for (owner, list) in roster.owners.iter_mut().flatten() {
                *list = outcomes.remove(owner).unwrap_or(list.clone());
            }
        });
        state.failed_listings = if has_failed { state.failed_listings + 1 } else { 0 };
        let usual = config.github.reconcile_seconds.0;
        let wait = match state.failed_listings {
            0 => usual,
            failures => back_off(config.runtime.retry_seconds.0, failures).min(usual),
        };
        state.listing = Some(Task::alarm(myself, Time::now() + wait, Message::List));
        Ok(())
    }

    async fn align(&self, myself: &ActorRef<Message>, state: &mut State) -> Handled {
        let Shared {
            config, directory, ..
        } = &self.shared;
        let config = config.get();
        let all_wanted = wanted::list(&config, &Catalog::read(&config)?, &state.lists);
        let mut order = Vec::new();
        for wanted in &all_wanted {
            let is_it = |entry: &&Entry| !order.contains(&entry.member) && wanted.is(&entry.name, entry.id);
            let known = directory.look(|roster| roster.entries.iter().find(is_it).map(|entry| entry.member));
            let member = match known {
                Some(member) => member,
                None => self.start_member(myself, state, wanted, all_wanted.len()).await?,
            };
            order.push(member);
            if let Some(actor) = state.members.get(&member) {
                tell(actor, member::Message::Wanted(wanted.clone()));
            }
        }
        for (_, actor) in state.members.iter().filter(|(member, _)| !order.contains(member)) {
            tell(actor, member::Message::Leave);
        }
        directory.change(|roster| {
            let place = |entry: &Entry| order.iter().position(|member| *member == entry.member);
            roster
                .entries
                .sort_by_cached_key(|entry| place(entry).unwrap_or(usize::MAX));
            let mut earlier = roster.owners.take().unwrap_or_default();
            let with_list = |owner: &str| {
                (
                    owner.to_owned(),
                    earlier.remove(owner).unwrap_or(OwnersList::Awaited),
                )
            };
            roster.owners = Some(config.whole_owners().into_iter().map(with_list).collect());
        });
        Ok(())
    }

    async fn start_member(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        wanted: &Wanted,
        repositories: usize,
    ) -> Result<MemberId, ActorProcessingErr> {
        let (id, config) = (fastrand::u64(..), self.shared.config.get());
        let account = self.account(state, wanted.name.split('/').next().unwrap_or_default());
        let entry = Entry {
            member: id,
            name: wanted.name.clone(),
            id: wanted.known_id(),
            account: account.clone(),
            state: RepositoryState::Starting,
            is_checked: false,
            problem: None,
            running: None,
        };
        self.shared.directory.change(|roster| roster.entries.push(entry));
        let member = Member {
            id,
            shared: self.shared.clone(),
            account,
            repositories,
            asked_at: std::time::Instant::now(),
        };
        let label = match config.sole_repository() {
            Some(_) => LogLabel::default(),
            None => LogLabel::new(&wanted.name),
        };
        let actor = label
            .scope(child::spawn(member, wanted.clone(), myself.get_cell()))
            .await?;
        state.members.insert(id, actor);
        Ok(id)
    }

    fn account(&self, state: &mut State, owner: &str) -> Account {
        let github = config::GitHub {
            repository: format!("{owner}/*"),
            ..self.shared.config.get().github.clone()
        };
        let key = AccountKey::of(&github);
        let new = || Account {
            key: key.clone(),
            client: self.shared.credentials.for_repository(&github).client(),
            sendings: Default::default(),
        };
        state.accounts.entry(key.clone()).or_insert_with(new).clone()
    }
}
