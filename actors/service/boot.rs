//! Starts the tree in stages. Each waits for what its actors need: the lease and the ports, GitHub, the agents.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::{OptionFuture, try_join_all};
use hyper::StatusCode;
use ractor::{Actor, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::sync::{oneshot, watch};

use super::control::{About, ActivityLog, Control};
use super::credentials::CredentialsHandle;
use super::directory::{Directory, Entry, OwnersList, Phase, Roster};
use super::gateway::{GatewayHandle, GitGateway};
use super::ingress::Ingress;
use super::providers::{Providers, ProvidersHandle};
use super::repositories::{OPENINGS, PARSED_BYTES, Repositories, RepositoriesHandle, Shared, take_lease};
use super::scout::{Scout, ScoutHandle};
use super::slots::{Slots, SlotsHandle};
use super::socket_file::{self, Socket};
use super::tunnel::Tunnel;
use super::{Message, Service, ServiceHandle};
use crate::actors::kit::address::tell;
use crate::actors::kit::children::Recipe;
use crate::actors::kit::exit::Fatal;
use crate::actors::repository::StoreHandle;
use crate::config::{Config, LiveConfig};
use crate::context::visible;
use crate::github::webhook::Gate;
use crate::github::{Credentials, Identity};
use crate::keys::Keys;
use crate::model::time::Time;
use crate::provider::Host;
use crate::runner::{ConnectionKey, Connections};
use crate::status::{self, RepositoryState};
use crate::store::{self, Database, Lease, Neighbours};
use crate::{home, http};

/// Once one repository is ready, this is how long Braid waits for those that it has never served.
const NEWCOMERS_WAIT: Duration = Duration::from_secs(30);

pub struct Options {
    pub config: Config,
    pub credentials: Credentials,
    pub exe: PathBuf,
    pub tunnel: bool,
}

/// An instance that is ready. Dropping it stops the instance at once, as a crash would.
pub struct Running {
    about: About,
    tree: Tree,
}

struct Tree {
    service: ActorRef<Message>,
    ended: oneshot::Receiver<Result<(), Fatal>>,
}

struct Ports {
    health: Arc<TcpListener>,
    /// In App mode.
    ingress: Option<Arc<TcpListener>>,
}

/// An instance that has its lease and its ports, and takes no work yet.
struct Starting {
    options: Options,
    config: LiveConfig,
    ports: Ports,
    service: ServiceHandle,
    directory: Directory,
    store: StoreHandle,
    credentials: CredentialsHandle,
}

pub async fn start(options: Options) -> Result<Running> {
    let own = options.config.for_instance_database();
    home::prepare(&own)?;
    let (lease, ports) = take_ports_and_lease(Arc::new(own.clone())).await?;
    let first = options.config.for_first_repository();
    let starting = Starting {
        service: ServiceHandle::default(),
        directory: Directory::default(),
        store: StoreHandle::new(LiveConfig::new(own), lease, Neighbours::default(), drop),
        credentials: CredentialsHandle::new(&first.github, options.credentials.clone())?,
        config: LiveConfig::new(options.config.clone()),
        options,
        ports,
    };
    let tree = starting.start_tree().await?;
    let say_starting = http::serve(&starting.ports.health, |_| async {
        http::json(
            StatusCode::SERVICE_UNAVAILABLE,
            &serde_json::json!({ "status": "starting" }),
        )
    });
    let repositories = tokio::select! {
        checked = starting.check() => checked?,
        never = say_starting => match never {},
    };
    let about = starting.open(repositories).await?;
    Ok(Running { about, tree })
}

impl Starting {
    async fn start_tree(&self) -> Result<Tree> {
        let service = Service {
            handle: self.service.clone(),
            directory: self.directory.clone(),
            store: self.store.clone(),
        };
        let (report_end, ended) = oneshot::channel();
        let (service, _) = Actor::spawn(None, service, report_end).await?;
        let tree = Tree { service, ended };
        let credentials = self.credentials.clone();
        let start_credentials = move |supervisor| {
            let credentials = credentials.clone();
            async move { credentials.spawn(Some(supervisor)).await }
        };
        let mut recipes = self.store.recipes(["instance's store", "instance's lease"]);
        recipes.push(Recipe::new("credentials", start_credentials));
        self.service.add(recipes).await?;
        Ok(tree)
    }

    /// Waits until the agent programs and some repository have passed their checks.
    async fn check(&self) -> Result<Repositories> {
        let config = self.config.get();
        let host = Host::start(self.options.exe.clone(), config.providers_dir()).await;
        let host = host.context("cannot start the watchdog")?;
        socket_file::link_binary(&config, &self.options.exe)?;
        let providers = Providers {
            handle: ProvidersHandle::default(),
            config: self.config.clone(),
            host: host.clone(),
        };
        let shared = Shared {
            config: self.config.clone(),
            directory: self.directory.clone(),
            service: self.service.clone(),
            instance_store: self.store.clone(),
            credentials: self.credentials.clone(),
            slots: SlotsHandle::default(),
            gateway: GatewayHandle::default(),
            providers: providers.handle.clone(),
            host,
            keys: Arc::new(Keys::new(home::operator_key(&config)?)),
            activity: ActivityLog::default(),
            openings: Arc::new(Semaphore::new(OPENINGS)),
            parsed: Arc::new(visible::Cache::new(PARSED_BYTES)),
        };
        let repositories = Repositories {
            handle: RepositoriesHandle::default(),
            shared,
        };
        let recipes = vec![
            Recipe::of("providers", providers),
            Recipe::of("repositories", repositories.clone()),
        ];
        self.service.add(recipes).await?;
        let (opened, started) = tokio::join!(
            self.await_repositories(),
            start_agents(&config, &repositories.shared.providers)
        );
        opened.and(started)?;
        Ok(repositories)
    }

    /// A repository that has been served before loses nothing by opening later. A new one must first record from
    /// when on it answers.
    async fn await_repositories(&self) -> Result<()> {
        let is_checked = |roster: &Roster| roster.entries.iter().any(|entry| entry.is_checked);
        let is_awaited = |entry: &Entry| entry.state == RepositoryState::Starting && !entry.is_checked;
        let are_listed = |roster: &Roster| {
            let owners = roster.owners.as_ref();
            owners.is_some_and(|owners| !owners.values().any(|list| *list == OwnersList::Awaited))
        };
        let have_all_failed = |roster: &Roster| are_listed(roster) && !roster.entries.iter().any(is_awaited);
        self.directory
            .until(|roster| is_checked(roster) || have_all_failed(roster))
            .await;
        if let Some(problem) = self
            .directory
            .look(|roster| first_problem(roster).filter(|_| !is_checked(roster)))
        {
            return Err(anyhow!(problem));
        }
        let is_newcomer = |entry: &Entry| entry.id.is_none() && is_awaited(entry);
        let newcomers = self
            .directory
            .until(|roster| are_listed(roster) && !roster.entries.iter().any(is_newcomer));
        if tokio::time::timeout(NEWCOMERS_WAIT, newcomers).await.is_err() {
            tracing::warn!("some repositories are still starting; `braid status` lists them");
        }
        Ok(())
    }

    /// Lets the repositories work, and then starts the actors that face outwards.
    async fn open(
        &self,
        Repositories {
            handle: repositories,
            shared,
        }: Repositories,
    ) -> Result<About> {
        let (config, directory) = (self.config.get(), &self.directory);
        let socket = Arc::new(Socket::bind(config.clone(), config.socket_path())?);
        let git_socket = Arc::new(Socket::bind(config.clone(), config.git_socket_path())?);
        directory.change(|roster| roster.phase = Phase::Serving);
        let is_serving = |entry: &Entry| entry.state == RepositoryState::Serving;
        directory
            .until(|roster| {
                roster.entries.iter().any(is_serving) || !roster.entries.iter().any(|entry| entry.is_checked)
            })
            .await;
        let tunnel_status = watch::Sender::default();
        let about = About {
            directory: directory.clone(),
            started_at: Time::now(),
            ingress: self
                .ports
                .ingress
                .as_ref()
                .map(|listener| listener.local_addr())
                .transpose()?,
            health: self.ports.health.local_addr()?,
            keys: shared.keys.clone(),
            tunnel: tunnel_status.subscribe(),
        };
        let slots = Slots {
            handle: shared.slots.clone(),
            config: self.config.clone(),
            directory: directory.clone(),
            started_at: about.started_at,
        };
        let scout = Scout {
            handle: ScoutHandle::default(),
            config: self.config.clone(),
            directory: directory.clone(),
        };
        let gateway = GitGateway {
            handle: shared.gateway,
            config: config.clone(),
            keys: shared.keys.clone(),
            directory: directory.clone(),
            socket: git_socket.clone(),
        };
        let control = Control {
            exe: self.options.exe.clone(),
            git_socket,
            activity: shared.activity,
            config: self.config.clone(),
            about: about.clone(),
            keys: shared.keys,
            directory: directory.clone(),
            repositories: repositories.clone(),
            slots: shared.slots,
            store: self.store.clone(),
            service: self.service.clone(),
            socket,
            health: self.ports.health.clone(),
        };
        let mut recipes = vec![
            Recipe::of("gateway", gateway),
            Recipe::of("control", control),
            Recipe::of("slots", slots),
            Recipe::of("scout", scout.clone()),
        ];
        if let (Some(listener), Some(secret)) =
            (&self.ports.ingress, self.options.credentials.webhook_secret())
        {
            let ingress = Ingress {
                directory: directory.clone(),
                repositories,
                scout: scout.handle.clone(),
                listener: listener.clone(),
                gate: Arc::new(Gate::new(secret)),
            };
            let tunnel = Tunnel {
                config: Arc::new(config.for_first_repository()),
                store: self.store.clone(),
                directory: directory.clone(),
                scout: scout.handle,
                github: self.credentials.client(),
                host: shared.host,
                status: tunnel_status,
                webhook_secret: secret.clone(),
                ingress: listener.local_addr()?,
                enabled: self.options.tunnel,
            };
            recipes.extend([Recipe::of("ingress", ingress), Recipe::of("tunnel", tunnel)]);
        }
        self.service.add(recipes).await?;
        Ok(about)
    }
}

impl Running {
    pub async fn service(&self) -> status::Service {
        self.about.service().await
    }

    /// How many repositories there are, and the first that is being served.
    pub fn repositories(&self) -> (usize, Option<Identity>) {
        let directory = &self.about.directory;
        let first = directory.handles().first().map(|first| first.identity().clone());
        (directory.look(|roster| roster.entries.len()), first)
    }

    /// Serves until `stop` resolves and then shuts down cleanly, or until the instance cannot go on.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let Tree { service, ended } = &mut self.tree;
        let outcome = tokio::select! {
            outcome = &mut *ended => outcome,
            () = stop => {
                tell(service, Message::Stop);
                ended.await
            }
        };
        Ok(outcome.context("Braid's supervisor failed")??)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.service.kill();
    }
}

async fn start_agents(config: &Config, providers: &ProvidersHandle) -> Result<()> {
    let keys: BTreeSet<_> = config.local_default_profiles().map(ConnectionKey::of).collect();
    try_join_all(keys.iter().map(|key| providers.connection(key))).await?;
    Ok(())
}

fn first_problem(roster: &Roster) -> Option<String> {
    let of_owner = |list: &OwnersList| match list {
        OwnersList::Failed(why) => Some(why.clone()),
        _ => None,
    };
    let of_repository = roster.entries.iter().find_map(|entry| entry.problem.clone());
    of_repository.or_else(|| roster.owners.as_ref()?.values().find_map(of_owner))
}

/// The ports come before the lease. A suspended owner still has them, and taking its lease would leave nobody serving.
async fn take_ports_and_lease(config: Arc<Config>) -> Result<(Lease, Ports)> {
    let ports = async {
        let health = listen(config.server.health, "server.health").await?;
        let ingress = config
            .github
            .app
            .as_ref()
            .map(|_| listen(config.server.ingress, "server.ingress"));
        anyhow::Ok(Ports {
            health,
            ingress: OptionFuture::from(ingress).await.transpose()?,
        })
    };
    let ports = ports.await;
    let take = move || match ports {
        Ok(ports) => Ok((take_lease(config)?.1, ports)),
        Err(error) => match Database::open(config)?.living_owner() {
            Ok(Some(owner)) => Err(store::Error::Held(owner).into()),
            _ => Err(error),
        },
    };
    tokio::task::spawn_blocking(take).await?
}

async fn listen(address: SocketAddr, key: &str) -> Result<Arc<TcpListener>> {
    TcpListener::bind(address).await.map(Arc::new).map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; stop what is using the port, or change `{key}`")
    })
}
