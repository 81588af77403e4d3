//! Starts the tree in stages. Each waits for what its actors need: the lease and the ports, GitHub, the agents.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::future::OptionFuture;
use hyper::StatusCode;
use ractor::{Actor, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use super::control::{About, Control};
use super::gateway::GitGateway;
use super::ingress::Ingress;
use super::providers::{Providers, ProvidersHandle};
use super::slots::Slots;
use super::socket_file::{self, Socket};
use super::tunnel::Tunnel;
use super::{ActivityLog, CredentialsHandle, Message, Service, ServiceHandle, SlotsHandle, checks};
use crate::actors::kit::address::tell;
use crate::actors::kit::children::Recipe;
use crate::actors::kit::exit::Fatal;
use crate::actors::repository::{Repository, Services};
use crate::config::Config;
use crate::github::webhook::Gate;
use crate::github::{Credentials, Identity};
use crate::model::time::Time;
use crate::provider::Host;
use crate::runner::LocalRunner;
use crate::socket::Keys;
use crate::store::{self, Database, Lease};
use crate::{home, http, status};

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
    config: Arc<Config>,
    ports: Ports,
    service: ServiceHandle,
    repository: Repository,
    credentials: CredentialsHandle,
    slots: SlotsHandle,
}

/// What the start-up checks have found and made.
struct Checked {
    identity: Arc<Identity>,
    host: Host,
    runner: Arc<LocalRunner>,
}

pub async fn start(options: Options) -> Result<Running> {
    let config = Arc::new(options.config.clone());
    home::prepare(&config)?;
    let (lease, ports) = take_ports_and_lease(&config).await?;
    let slots = SlotsHandle::default();
    let starting = Starting {
        service: ServiceHandle::default(),
        repository: Repository::new(config.clone(), lease, slots.clone()),
        credentials: CredentialsHandle::new(&config.github, options.credentials.clone())?,
        slots,
        options,
        config,
        ports,
    };
    let tree = starting.start_tree().await?;
    let say_starting = http::serve(&starting.ports.health, |_| async {
        http::json(
            StatusCode::SERVICE_UNAVAILABLE,
            &serde_json::json!({ "status": "starting" }),
        )
    });
    let checked = tokio::select! {
        checked = starting.check() => checked?,
        never = say_starting => match never {},
    };
    let about = starting.open(checked).await?;
    Ok(Running { about, tree })
}

impl Starting {
    async fn start_tree(&self) -> Result<Tree> {
        let service = Service {
            handle: self.service.clone(),
            repository: self.repository.clone(),
        };
        let (report_end, ended) = oneshot::channel();
        let (service, _) = Actor::spawn(None, service, report_end).await?;
        let tree = Tree { service, ended };

        let credentials = self.credentials.clone();
        let start_credentials = move |supervisor| {
            let credentials = credentials.clone();
            async move { credentials.spawn(Some(supervisor)).await }
        };
        let recipes = vec![
            Recipe::new("credentials", start_credentials),
            Recipe::of("repository", self.repository.clone()),
        ];
        self.service.add(recipes).await?;
        Ok(tree)
    }

    async fn check(&self) -> Result<Checked> {
        let config = &self.config;
        let github = self.credentials.client();
        let host = async {
            let host = Host::start(self.options.exe.clone(), config.providers_dir()).await;
            host.context("cannot start the watchdog")
        };
        let (host, identity) = tokio::try_join!(host, checks::identify(config, &self.repository, &github))?;
        socket_file::link_binary(config, &self.options.exe)?;

        let providers = ProvidersHandle::default();
        let actor = Providers {
            handle: providers.clone(),
            config: config.clone(),
            host: host.clone(),
        };
        self.service.add(vec![Recipe::of("providers", actor)]).await?;
        let runner = LocalRunner::new(
            config.clone(),
            host.clone(),
            Arc::new(providers.clone()),
            identity.clone_url.clone(),
            Arc::new(github.clone()),
        );
        tokio::try_join!(
            checks::start_agents(config, &providers),
            checks::ensure_clones(config, &github, &runner)
        )?;
        Ok(Checked {
            identity: Arc::new(identity),
            host,
            runner: Arc::new(runner),
        })
    }

    /// Starts the repository's work, and then the actors that face outwards.
    async fn open(
        &self,
        Checked {
            identity,
            host,
            runner,
        }: Checked,
    ) -> Result<About> {
        let config = &self.config;
        let socket = Arc::new(Socket::bind(config.clone(), config.socket_path())?);
        let git_socket = Arc::new(Socket::bind(config.clone(), config.git_socket_path())?);
        let keys = Arc::new(Keys::new(home::operator_key(config)?));
        let activity = ActivityLog::default();
        let services = Services {
            identity: identity.clone(),
            credentials: self.credentials.clone(),
            runner,
            keys: keys.clone(),
            fingerprinter: home::fingerprinter(config)?,
            activity: activity.clone(),
        };
        let repository = self.repository.open(services).await?;

        let tunnel_status = watch::Sender::default();
        let about = About {
            identity: identity.clone(),
            started_at: Time::now(),
            ingress: self
                .ports
                .ingress
                .as_ref()
                .map(|listener| listener.local_addr())
                .transpose()?,
            health: self.ports.health.local_addr()?,
            keys: keys.clone(),
            credentials: self.credentials.clone(),
            tunnel: tunnel_status.subscribe(),
        };
        let slots = Slots {
            handle: self.slots.clone(),
            repository: repository.clone(),
        };
        let gateway = GitGateway {
            config: config.clone(),
            identity: identity.clone(),
            keys: keys.clone(),
            repository: repository.clone(),
            socket: git_socket.clone(),
        };
        let control = Control {
            exe: self.options.exe.clone(),
            git_socket,
            activity,
            config: config.clone(),
            about: about.clone(),
            keys,
            repository: repository.clone(),
            #[cfg(feature = "crash-requests")]
            service: self.service.clone(),
            socket,
            health: self.ports.health.clone(),
        };
        let mut recipes = vec![
            Recipe::of("gateway", gateway),
            Recipe::of("control", control),
            Recipe::of("slots", slots),
        ];
        if let (Some(listener), Some(secret)) =
            (&self.ports.ingress, self.options.credentials.webhook_secret())
        {
            let ingress = Ingress {
                repository: repository.clone(),
                listener: listener.clone(),
                gate: Arc::new(Gate::new(secret, &config.github, identity.repository_id)),
            };
            let tunnel = Tunnel {
                config: config.clone(),
                repository,
                github: self.credentials.client(),
                host,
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

    pub fn identity(&self) -> &Identity {
        &self.about.identity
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

/// The ports come before the lease. A suspended owner still has them, and taking its lease would leave nobody serving.
async fn take_ports_and_lease(config: &Arc<Config>) -> Result<(Lease, Ports)> {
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
    let (ports, config) = (ports.await, config.clone());
    let take = move || {
        let mut database = Database::open(config.clone())?;
        store::inspect(&config.database_file())?;
        let taken = ports.and_then(|ports| Ok((database.take_over()?, ports)));
        let ((lease, migrated), ports) = taken.map_err(|error| match database.living_owner() {
            Ok(Some(owner)) => store::Error::Held(owner).into(),
            _ => error,
        })?;
        if let Some(backup) = migrated.backup {
            tracing::info!(backup = %backup.display(), "migrated the database to version {}", migrated.version);
        }
        Ok((lease, ports))
    };
    tokio::task::spawn_blocking(take).await?
}

async fn listen(address: SocketAddr, key: &str) -> Result<Arc<TcpListener>> {
    TcpListener::bind(address).await.map(Arc::new).map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; stop what is using the port, or change `{key}`")
    })
}
