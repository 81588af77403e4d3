//! The gates that an instance passes before it takes work: the lease, the ports, GitHub, the agents and the clone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use backon::Retryable;
use futures::future::{OptionFuture, try_join_all};
use hyper::StatusCode;
use quick_cache::sync::Cache;
use ractor::{Actor, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use super::{Doors, Message, Runtime, Stage, State};
use crate::actors::address::tell;
use crate::actors::control::{self, Control, Socket};
use crate::actors::github::GitHubHandle;
use crate::actors::links::{Addresses, Instance, Links};
use crate::actors::producer::ingress::Ingress;
use crate::actors::seat::Seats;
use crate::actors::store::StoreHandle;
use crate::actors::tunnel::Tunnel;
use crate::config::Config;
use crate::context::visible;
use crate::github::webhook::Gate;
use crate::github::{self, Credentials, ErrorKind, Identity};
use crate::model::ids::ItemKind;
use crate::model::time::{Time, back_off};
use crate::provider::Host;
use crate::socket::Keys;
use crate::status::Service;
use crate::store::{self, Database, Lease, Origin};
use crate::{home, http, worktree};

/// Bodies that needed the Markdown parser are remembered up to this size in all.
const PARSED_BYTES: u64 = 8 << 20;
/// Git does not say whether a failed download can succeed later, so it gets this many tries.
const CLONE_TRIES: usize = 4;
/// While Braid waits for the network at start-up, the wait stops doubling after this many failures.
const LAST_DOUBLING: u32 = 5;

pub struct Options {
    pub config: Config,
    pub credentials: Credentials,
    pub exe: PathBuf,
    pub tunnel: bool,
}

/// An instance that is ready. Dropping it stops the instance at once, as a crash would.
pub struct Running {
    links: Links,
    tree: Tree,
}

struct Tree {
    runtime: ActorRef<Message>,
    ended: oneshot::Receiver<Result<()>>,
}

struct Ports {
    health: Arc<TcpListener>,
    /// In App mode.
    ingress: Option<Arc<TcpListener>>,
}

pub async fn start(options: Options) -> Result<Running> {
    let config = Arc::new(options.config.clone());
    home::prepare(&config)?;
    let (lease, Ports { health, ingress }) = take_ports_and_lease(&config).await?;
    let starting = http::serve(&health, |_| async {
        http::json(
            StatusCode::SERVICE_UNAVAILABLE,
            &serde_json::json!({ "status": "starting" }),
        )
    });

    let to = Addresses::default();
    let nudged = to.clone();
    let store = StoreHandle::new(config.clone(), lease, move |nudge| nudged.nudge(nudge));
    let github = GitHubHandle::new(&config.github, options.credentials.clone())?;
    let (report_end, ended) = oneshot::channel();
    let state = State {
        store: store.clone(),
        github: github.clone(),
        links: None,
        doors: None,
        children: BTreeMap::new(),
        failures: VecDeque::new(),
        alarm: None,
        ended: Some(report_end),
    };
    let tree = Tree {
        runtime: Actor::spawn(None, Runtime, state).await?.0,
        ended,
    };
    to.runtime.bind(tree.runtime.clone());
    let (links, doors) = tokio::select! {
        passed = pass_gates(options, config, store, github, to, Ports { health: health.clone(), ingress }) => passed?,
        never = starting => match never {},
    };
    advance(&links, Stage::Open(doors)).await?;
    Ok(Running { links, tree })
}

impl Running {
    pub async fn service(&self) -> Service {
        self.links.service().await
    }

    pub fn identity(&self) -> &Identity {
        &self.links.identity
    }

    /// Serves until `stop` resolves and then shuts down cleanly, or until the instance cannot go on.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let Tree { runtime, ended } = &mut self.tree;
        let outcome = tokio::select! {
            outcome = &mut *ended => outcome,
            () = stop => {
                tell(runtime, Message::Stop);
                ended.await
            }
        };
        outcome.context("Braid's supervisor failed")?
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.runtime.kill();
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

async fn pass_gates(
    options: Options,
    config: Arc<Config>,
    store: StoreHandle,
    github: GitHubHandle,
    to: Addresses,
    Ports { health, ingress }: Ports,
) -> Result<(Links, Doors)> {
    let ingress = ingress.zip(options.credentials.webhook_secret().cloned());
    let host = async {
        Host::start(options.exe.clone(), config.providers_dir())
            .await
            .context("cannot start the watchdog")
    };
    let (host, identity) = tokio::try_join!(host, identify(&config, &store, &github))?;
    let exe = control::link_binary(&config, &options.exe)?;
    let links = Arc::new(Instance {
        exe,
        identity,
        started_at: Time::now(),
        ingress: ingress
            .as_ref()
            .map(|(listener, _)| listener.local_addr())
            .transpose()?,
        health: health.local_addr()?,
        keys: Keys::new(home::operator_key(&config)?),
        store,
        github,
        host,
        to,
        seats: Seats::default(),
        tunnel: watch::Sender::default(),
        visible: visible::Cache::new(PARSED_BYTES),
        agents_md: Cache::new(4),
        snapshots: Cache::new(64 + 8 * config.limits.concurrent_turns as usize),
        config,
    });
    advance(&links, Stage::Identified(links.clone())).await?;
    check_agents_and_sources(&links).await?;

    let config = &links.config;
    let socket = Arc::new(Socket::bind(config.clone(), options.exe)?);
    let control = Control {
        links: links.clone(),
        socket,
        health,
    };
    let tunnel = ingress
        .as_ref()
        .zip(links.ingress)
        .map(|((_, secret), ingress)| Tunnel {
            links: links.clone(),
            webhook_secret: secret.clone(),
            ingress,
            enabled: options.tunnel,
        });
    let ingress = ingress.map(|(listener, secret)| {
        let gate = Arc::new(Gate::new(&secret, &config.github, links.identity.repository_id));
        Ingress {
            links: links.clone(),
            listener,
            gate,
        }
    });
    Ok((
        links,
        Doors {
            control,
            ingress,
            tunnel,
        },
    ))
}

/// Waits out a network that is not up yet. A bad credential is an error at once.
async fn identify(config: &Config, store: &StoreHandle, github: &GitHubHandle) -> Result<Identity> {
    let (client, configured) = (github.client(), &config.github.repository);
    let origin = store.read(|tx| tx.origin()).await?;
    let identify = || client.identify_as(origin.as_ref().and_then(|origin| origin.id_of(configured)));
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
    if let Some((cause, remedy)) = origin
        .as_ref()
        .and_then(|it| it.obstacle(identity.repository_id, configured))
    {
        bail!("{cause}: {remedy}");
    }
    if !identity.me.is_bot()
        && config
            .profiles
            .iter()
            .flat_map(|profile| &profile.actor)
            .any(|actor| identity.me.is(actor))
    {
        bail!(
            "a profile's `actor` is {}, who owns the token, so their own comments would never wake an agent: remove `actor`, or use another account",
            identity.me.login
        );
    }
    let (since, mut accounts) = origin.map_or((identity.now, BTreeSet::new()), |origin| {
        (origin.since, origin.accounts)
    });
    accounts.insert(identity.me.clone());
    let origin = Origin {
        repository_id: identity.repository_id,
        configured: configured.clone(),
        since,
        accounts,
    };
    store.write(move |tx| tx.set_origin(&origin)).await?;
    Ok(identity)
}

async fn check_agents_and_sources(links: &Links) -> Result<()> {
    let profiles = || {
        [ItemKind::Issue, ItemKind::Pr]
            .into_iter()
            .filter_map(|kind| links.config.profile_for(kind))
    };
    let providers: BTreeSet<_> = profiles().map(|profile| &profile.provider).collect();
    let agents = providers
        .into_iter()
        .map(|name| async { anyhow::Ok(links.to.providers.connection(name).await?) });
    let workspaces: BTreeSet<_> = profiles().map(|profile| &profile.workspace).collect();
    let sources = workspaces.into_iter().map(|workspace| async move {
        let source = links.source(workspace);
        let show_progress = std::io::IsTerminal::is_terminal(&std::io::stderr());
        if !workspace.exists() {
            tracing::info!("cloning {}", links.identity.name);
        }
        let client = links.github.client();
        let get_token = || client.git_token();
        let token = get_token
            .retry(waits(&links.config))
            .when(is_transient)
            .notify(log_retry)
            .await?;
        let clone = || source.ensure(&token, show_progress);
        let is_download = |error: &worktree::Error| matches!(error, worktree::Error::Fetch { .. });
        let few_waits = waits(&links.config).take(CLONE_TRIES - 1);
        anyhow::Ok(clone.retry(few_waits).when(is_download).notify(log_retry).await?)
    });
    tokio::try_join!(try_join_all(agents), try_join_all(sources)).map(drop)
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

async fn advance(links: &Links, stage: Stage) -> Result<()> {
    links
        .to
        .runtime
        .call(|reply| Message::Advance(stage, reply))
        .await?
        .map_err(|why| anyhow!(why))
}

async fn listen(address: SocketAddr, key: &str) -> Result<Arc<TcpListener>> {
    TcpListener::bind(address).await.map(Arc::new).map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; stop what is using the port, or change `{key}`")
    })
}
