//! The Scout asks GitHub which of several repositories have news, so that the quiet ones need not poll.
//!
//! It only tells their Pollers when to look, and keeps nothing that matters. Where it cannot see, they poll alone.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::credentials::AccountKey;
use super::directory::{Directory, Roster};
use crate::actors::kit::Handled;
use crate::actors::kit::address::{Address, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::{RepositoryHandle, Sighting};
use crate::config::LiveConfig;
use crate::events::schedule::Cadence;
use crate::github::budget::Priority;
use crate::github::{self, Client, FeedCursor, Updates};
use crate::model::time::Time;

pub enum Message {
    WebhooksArrive,
    WebhooksHaveStopped,
    /// The repositories or the configuration have changed.
    Reschedule,
    Look,
    Looked(Vec<(AccountKey, LastLook)>),
}

#[derive(Clone, Default)]
pub struct ScoutHandle(Address<Message>);

#[derive(Clone)]
pub struct Scout {
    pub handle: ScoutHandle,
    pub config: LiveConfig,
    pub directory: Directory,
}

pub struct State {
    last_looks: HashMap<AccountKey, LastLook>,
    last_webhook_at: Option<Instant>,
    looked_at: Instant,
    /// A look, or the wait for the next.
    look: Option<Task>,
    is_looking: bool,
    _watch: Task,
}

/// What one look at an account leaves for the next.
#[derive(Clone, Default)]
pub struct LastLook {
    cursor: Option<FeedCursor>,
    failures: u32,
}

/// The repositories of one installation or token.
struct AccountRepositories {
    client: Client,
    repositories: Vec<RepositoryHandle>,
}

/// After this many failed looks in a row, the repositories poll for themselves.
const FAILURES_TO_GIVE_WAY: u32 = 2;

impl ScoutHandle {
    pub fn webhooks_arrive(&self) {
        self.0.cast(Message::WebhooksArrive);
    }

    pub fn webhooks_have_stopped(&self) {
        self.0.cast(Message::WebhooksHaveStopped);
    }
}

impl Actor for Scout {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        let (mut changes, actor) = (self.directory.changes(), myself.clone());
        changes.mark_changed();
        let _watch = Task::spawn(&myself, async move {
            while changes.changed().await.is_ok() {
                tell(&actor, Message::Reschedule);
            }
        });
        Ok(State {
            last_looks: HashMap::new(),
            last_webhook_at: None,
            looked_at: Instant::now(),
            look: None,
            is_looking: false,
            _watch,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::WebhooksArrive => {
                state.last_webhook_at = Some(Instant::now());
                return Ok(());
            }
            Message::WebhooksHaveStopped => state.last_webhook_at = None,
            Message::Reschedule => {}
            Message::Look if state.is_looking => {}
            Message::Look => self.start_look(&myself, state),
            Message::Looked(last_looks) => {
                state.last_looks = HashMap::from_iter(last_looks);
                state.is_looking = false;
            }
        }
        if !state.is_looking {
            state.look = self
                .next_look(state)
                .map(|at| Task::alarm(&myself, at, Message::Look));
        }
        Ok(())
    }
}

impl Scout {
    /// A repository that is alone needs no Scout.
    fn next_look(&self, state: &State) -> Option<Time> {
        if self.directory.look(|roster| roster.entries.len()) < 2 {
            self.directory
                .handles()
                .iter()
                .for_each(|repository| repository.scouted(None));
            return None;
        }
        let github = &self.config.get().github;
        let cadence = Cadence {
            often: github.poll_seconds.0,
            seldom: github.reconcile_seconds.0,
            since_last_webhook: state
                .last_webhook_at
                .map(|at| state.looked_at.saturating_duration_since(at)),
            is_owed: false,
            scouted: None,
        };
        Some(Time::now() + cadence.wait().saturating_sub(state.looked_at.elapsed()))
    }

    fn start_look(&self, myself: &ActorRef<Message>, state: &mut State) {
        let (accounts, total) = self
            .directory
            .look(|roster| (by_account(roster), roster.entries.len()));
        let looks = accounts.into_iter().map(|(key, account)| {
            let last = state.last_looks.remove(&key).unwrap_or_default();
            async move { (key, account.look(last, total).await) }
        });
        let looks = join_all(looks);
        state.look = Some(Task::report(myself, async move { Message::Looked(looks.await) }));
        state.looked_at = Instant::now();
        state.is_looking = true;
    }
}

impl AccountRepositories {
    async fn look(self, mut last: LastLook, total: usize) -> LastLook {
        let updates = self.updates(&mut last.cursor).await;
        last.failures = if updates.is_ok() {
            0
        } else {
            last.failures.saturating_add(1)
        };
        if let (Err(error), FAILURES_TO_GIVE_WAY) = (&updates, last.failures) {
            tracing::warn!("cannot ask which repositories have news, so each polls for itself: {error}");
        }
        let updates = updates.unwrap_or_default();
        for repository in &self.repositories {
            let updated_at = updates.get(&repository.identity().repository_id).copied();
            let sighting = Sighting {
                updated_at,
                repositories: total,
            };
            repository.scouted((last.failures < FAILURES_TO_GIVE_WAY).then_some(sighting));
        }
        last
    }

    /// GitHub lists all of a person's items together. An App must ask its repositories by their ids.
    async fn updates(&self, cursor: &mut Option<FeedCursor>) -> github::Result<Updates> {
        let identities = || self.repositories.iter().map(RepositoryHandle::identity);
        if identities().any(|identity| identity.me.is_bot()) {
            let ids: Vec<_> = identities().map(|identity| identity.node_id.clone()).collect();
            return self.client.updates_by_query(&ids).await;
        }
        let started_at = identities()
            .map(|identity| identity.now)
            .max()
            .unwrap_or_default();
        self.client
            .updates_in_feed(cursor.get_or_insert(FeedCursor::starting_at(started_at)))
            .await
    }
}

fn by_account(roster: &Roster) -> BTreeMap<AccountKey, AccountRepositories> {
    let mut accounts = BTreeMap::new();
    for entry in &roster.entries {
        if let Some(handle) = entry.handle() {
            let client = entry.account.client.with_priority(Priority::Poll);
            let account = accounts
                .entry(entry.account.key.clone())
                .or_insert(AccountRepositories {
                    client,
                    repositories: Vec::new(),
                });
            account.repositories.push(handle.clone());
        }
    }
    accounts
}
