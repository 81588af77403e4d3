//! The Store owns the only SQLite connection, on a thread of its own. Its mailbox orders fences against writes.
//!
//! It calls nobody. After a commit it nudges whoever has new work, so a nudge cannot be lost with a caller that died
//! or stopped waiting. It holds nothing but the connection, which a successor opens again.

use std::collections::BTreeSet;
use std::sync::Arc;

use ractor::thread_local::{ThreadLocalActor, ThreadLocalActorSpawner};
use ractor::{ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use tokio::sync::watch;
use tracing::Span;

use crate::actors::kit::address::{Address, answer};
use crate::actors::kit::children::Recipe;
use crate::config::LiveConfig;
use crate::store::{Database, Error, Lease, Neighbours, Nudge, Result, Tx};
use crate::telemetry::LogLabel;

#[derive(Clone)]
pub struct StoreHandle(Arc<Shared>);

struct Shared {
    config: LiveConfig,
    lease: Lease,
    neighbours: Neighbours,
    address: Address<Job>,
    thread: ThreadLocalActorSpawner,
    nudge: Box<dyn Fn(Nudge) + Send + Sync>,
    commits: watch::Sender<()>,
}

struct Job(Box<dyn FnOnce(&mut Database) + Send>);

#[derive(Default)]
struct Store;

impl StoreHandle {
    pub fn new(
        config: LiveConfig,
        lease: Lease,
        neighbours: Neighbours,
        nudge: impl Fn(Nudge) + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared {
            config,
            lease,
            neighbours,
            address: Address::default(),
            thread: ThreadLocalActorSpawner::new(),
            nudge: Box::new(nudge),
            commits: watch::Sender::new(()),
        }))
    }

    pub async fn spawn(self, supervisor: ActorCell) -> Result<ActorCell, SpawnErr> {
        let (actor, _) = Store::spawn_linked(None, self.clone(), supervisor, self.0.thread.clone()).await?;
        Ok(actor.get_cell())
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(|database| database.read(query)).await
    }

    /// The change commits even if the caller stops waiting.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        self.submit(move |database| {
            let (value, nudges) = database.write(&shared.lease, change)?;
            shared.committed(nudges);
            Ok(value)
        })
        .await
    }

    /// Waits until `query` finds something, asking again after each commit.
    pub async fn until<T: Send + 'static>(
        &self,
        query: impl Fn(&Tx) -> Result<Option<T>> + Clone + Send + 'static,
    ) -> Result<T> {
        let mut commits = self.commits();
        loop {
            if let Some(found) = self.read(query.clone()).await? {
                return Ok(found);
            }
            commits.changed().await.map_err(|_| Error::Restarting)?;
        }
    }

    pub fn neighbours(&self) -> &Neighbours {
        &self.0.neighbours
    }

    /// The Store and the Lease, which a database needs whatever else is done with it.
    pub fn recipes(&self, [store_name, lease_name]: [&'static str; 2]) -> Vec<Recipe> {
        let store = self.clone();
        vec![
            Recipe::new(store_name, move |supervisor| store.clone().spawn(supervisor)),
            Recipe::of(lease_name, super::lease::Lease(self.clone())),
        ]
    }

    /// Changes with every commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.0.commits.subscribe()
    }

    async fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (span, dispatch) = (Span::current(), tracing::dispatcher::get_default(Clone::clone));
        let (shared, label) = (self.0.clone(), LogLabel::current());
        let traced = move |database: &mut Database| {
            let run = || label.in_scope(|| shared.run(database, job));
            tracing::dispatcher::with_default(&dispatch, || span.in_scope(run))
        };
        let answered = self
            .0
            .address
            .call(|reply| Job(Box::new(|database| answer(reply, traced(database)))));
        answered.await.unwrap_or(Err(Error::Restarting))
    }
}

impl Shared {
    fn run<T>(&self, database: &mut Database, job: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        database.set_config(self.config.get());
        let nudges = database.catch_up(&self.lease)?;
        if !nudges.is_empty() {
            self.committed(nudges);
        }
        let outcome = job(database);
        if let Err(Error::Unreadable(_)) = outcome {
            database.suspect_damage();
        }
        outcome
    }

    fn committed(&self, nudges: BTreeSet<Nudge>) {
        nudges.into_iter().for_each(&self.nudge);
        self.commits.send_replace(());
    }
}

impl ThreadLocalActor for Store {
    type Msg = Job;
    type State = Database;
    type Arguments = StoreHandle;

    async fn pre_start(
        &self,
        myself: ActorRef<Job>,
        handle: StoreHandle,
    ) -> Result<Database, ActorProcessingErr> {
        let mut database = Database::open(handle.0.config.get())?;
        database.set_neighbours(handle.0.neighbours.clone());
        handle.0.address.bind(myself);
        Ok(database)
    }

    async fn handle(
        &self,
        _: ActorRef<Job>,
        Job(job): Job,
        database: &mut Database,
    ) -> Result<(), ActorProcessingErr> {
        job(database);
        Ok(())
    }
}
