//! The strict sandbox: one for each session and each run of the set-up hook, made with the system's bubblewrap.
//!
//! It shows only the files that it is given, and has processes and a network of its own. Its first program is the
//! [`relay`], which leads a few loopback ports to Unix sockets. Behind those are the [`proxy`] and Braid's git.

mod bubblewrap;
mod enclosure;
pub mod mounter;
mod mounts;
pub mod proxy;
pub mod relay;
mod rules;
mod toolchains;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

pub use bubblewrap::{Bubblewrap, Unavailable};
pub use enclosure::{Enclosed, Enclosure};
pub use mounts::{Kind, Mount};
use proxy::{Policy, Proxy};
use relay::Forward;
pub use rules::{CurrentRules, Rules};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::sync::broadcast;
use tokio::task::JoinSet;

use crate::agent_session::Confinement;
use crate::config::AllowedHost;

const QUEUED_REFUSALS: usize = 16;
/// Where programs inside find the proxy.
const PROXY_PORT: u16 = 9420;
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// A command's own test servers must be reached directly. A listed port on loopback is relayed as itself.
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1";
/// These lead to the desktop's session, which is not there.
const REMOVED_VARIABLES: [&str; 2] = ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];
/// Each names certificates to trust, which must be readable.
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
];

pub type Variables = BTreeMap<OsString, OsString>;

/// What a sandbox holds, beyond the system's folders and the toolchains.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub mounts: Vec<Mount>,
    /// The words of the command. Those that name a file are made readable, with its installation.
    pub command: Vec<PathBuf>,
    /// They replace the command's own.
    pub variables: Variables,
    /// Ports of the machine's loopback, which the proxy serves.
    pub loopback_ports: BTreeSet<u16>,
    /// Ports that something else serves.
    pub forwards: Vec<Forward>,
}

pub struct Sandbox {
    bubblewrap: Bubblewrap,
    /// Braid's binary.
    exe: PathBuf,
    /// Holds the proxy's sockets, and the mounter's files.
    folder: TempDir,
    mounts: Vec<Mount>,
    variables: Variables,
    loopback_ports: BTreeSet<u16>,
    forwards: Vec<Forward>,
    is_extensible: bool,
}

/// A sandbox's way to the network. Dropping it ends every connection.
pub struct Connected {
    _servers: JoinSet<()>,
    refusals: broadcast::Sender<AllowedHost>,
}

impl Connected {
    /// The hosts that are refused from now on. A listener that falls behind misses the oldest.
    pub fn refusals(&self) -> broadcast::Receiver<AllowedHost> {
        self.refusals.subscribe()
    }
}

impl Sandbox {
    /// `environment` is what its program would have outside. `folder` must be empty, with a short path.
    pub fn new(
        bubblewrap: Bubblewrap,
        exe: &Path,
        folder: TempDir,
        environment: &Variables,
        contents: Contents,
    ) -> io::Result<Self> {
        let sockets = folder.path().join("sockets");
        std::fs::create_dir(&sockets)?;
        let mut mounts = implied_mounts(environment, &contents);
        mounts.extend(contents.mounts);
        for path in [exe, &sockets] {
            mounts.extend(Mount::resolve(path, Kind::Read));
        }

        let mut variables = contents.variables;
        variables.insert("TMPDIR".into(), "/tmp".into());
        let proxy_url = format!("http://127.0.0.1:{PROXY_PORT}");
        let settings = PROXY_VARIABLES.map(|name| (name, proxy_url.as_str()));
        for (name, value) in settings.into_iter().chain([("NO_PROXY", NOT_PROXIED)]) {
            variables.insert(name.into(), value.into());
            variables.insert(name.to_lowercase().into(), value.into());
        }
        Ok(Self {
            bubblewrap,
            exe: exe.to_owned(),
            folder,
            mounts: mounts::plan(mounts),
            variables,
            loopback_ports: contents.loopback_ports,
            forwards: contents.forwards,
            is_extensible: false,
        })
    }

    /// Lets [`Self::extend`] be used once its program runs. Not every system allows that, and then it does not start.
    pub fn extensible(self) -> Self {
        Self {
            is_extensible: true,
            ..self
        }
    }

    /// The command that runs `inner` in the sandbox. It has `inner`'s variables, none of them among its arguments.
    /// The caller sets its pipes.
    pub fn wrap(&self, inner: &Command) -> Command {
        let inner = inner.as_std();
        let root = mounter::root(self.folder.path());
        let mut command = if self.is_extensible {
            let mut command = Command::new(&self.exe);
            command.args(["sandbox", "mounter"]).arg(self.folder.path());
            command.arg("--").arg(self.bubblewrap.path());
            command.args(bubblewrap::arguments(Some(&root), &self.mounts));
            command
        } else {
            let mut command = Command::new(self.bubblewrap.path());
            command.args(bubblewrap::arguments(None, &self.mounts));
            command
        };
        command.arg("--chdir");
        command.arg(inner.get_current_dir().unwrap_or(Path::new("/")));
        command.arg("--").arg(&self.exe).args(["sandbox", "relay"]);
        let proxied = self
            .loopback_ports
            .iter()
            .chain([&PROXY_PORT])
            .map(|&port| Forward {
                port,
                socket: self.socket(port),
            });
        for Forward { port, socket } in proxied.chain(self.forwards.iter().cloned()) {
            let mut argument = OsString::from(format!("--forward={port}="));
            argument.push(socket);
            command.arg(argument);
        }
        command.arg("--").arg(inner.get_program()).args(inner.get_args());

        command.current_dir("/").env_clear();
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        for name in REMOVED_VARIABLES {
            command.env_remove(name);
        }
        command.envs(&self.variables);
        command
    }

    /// Until this is called, the sandbox reaches no network. `environment` may name the user's own proxy.
    pub fn connect(&self, policy: Policy, environment: &Variables) -> io::Result<Connected> {
        let refusals = broadcast::Sender::new(QUEUED_REFUSALS);
        let reporter = refusals.clone();
        let proxy = Proxy::new(policy, environment, move |destination| {
            if reporter.send(destination.into()).is_err() {
                tracing::debug!("the proxy refused a host while no turn was running");
            }
        });

        let mut servers = JoinSet::new();
        for &port in &self.loopback_ports {
            let (proxy, listener) = (proxy.clone(), UnixListener::bind(self.socket(port))?);
            servers.spawn(async move {
                proxy.forward(&listener, port).await;
            });
        }
        let (proxy, listener) = (proxy.clone(), UnixListener::bind(self.socket(PROXY_PORT))?);
        servers.spawn(async move {
            proxy.serve(&listener).await;
        });
        Ok(Connected {
            _servers: servers,
            refusals,
        })
    }

    /// Adds paths to an extensible sandbox whose program runs, once.
    pub async fn extend(&self, paths: &Confinement) -> io::Result<()> {
        let added = mounts::plan(Mount::resolve_all(paths));
        // Only what is mounted on the sandbox's bare root shows inside.
        for old in self.mounts.iter().filter(|old| old.kind != Kind::Empty) {
            let overlaps = |new: &&Mount| new.path.starts_with(&old.path) || old.path.starts_with(&new.path);
            if let Some(new) = added.iter().find(overlaps) {
                let (new, old) = (new.path.display(), old.path.display());
                return Err(io::Error::other(format!(
                    "{new} overlaps {old}, which is mounted"
                )));
            }
        }
        mounter::request(self.folder.path(), &added).await
    }

    fn socket(&self, port: u16) -> PathBuf {
        self.folder.path().join("sockets").join(port.to_string())
    }
}

/// Variables that have package managers keep their downloads in `folder`, since the home does not last.
pub fn cache_variables(folder: &Path) -> impl Iterator<Item = (String, String)> {
    let places = [
        ("XDG_CACHE_HOME", "."),
        ("CARGO_HOME", "cargo"),
        ("npm_config_cache", "npm"),
        ("GOMODCACHE", "go-modules"),
        ("GRADLE_USER_HOME", "gradle"),
    ];
    let set = |(name, place): (&str, &str)| {
        let path: PathBuf = folder.join(place).components().collect();
        (name.to_owned(), path.to_string_lossy().into_owned())
    };
    // Go would make its cache read-only, and the worktree could then not be removed.
    let removable = ("GOFLAGS".to_owned(), "-modcacherw".to_owned());
    places.map(set).into_iter().chain([removable])
}

/// The system's folders, an empty home, and what the environment and the command call for.
fn implied_mounts(environment: &Variables, contents: &Contents) -> Vec<Mount> {
    let hidden = contents.mounts.iter().filter(|mount| mount.kind == Kind::Hidden);
    let hidden: Vec<_> = hidden.map(|mount| mount.path.clone()).collect();
    let mut programs = contents.command.clone();
    programs.retain(|word| word.is_absolute() && word.is_file());
    let mut readable = toolchains::find(environment, &programs, &hidden);
    readable.extend(
        CERTIFICATE_VARIABLES
            .iter()
            .filter_map(|name| variable(environment, name)),
    );

    let mut mounts = bubblewrap::system_mounts();
    mounts.extend(readable.iter().flat_map(|path| Mount::resolve(path, Kind::Read)));
    if let Some(home) = home(environment) {
        mounts.extend(Mount::resolve(&home, Kind::Empty));
    }
    mounts
}

fn home(variables: &Variables) -> Option<PathBuf> {
    variable(variables, "HOME")
}

fn variable(variables: &Variables, name: &str) -> Option<PathBuf> {
    let value = variables.get(OsStr::new(name))?;
    if value.is_empty() {
        None
    } else {
        Some(value.into())
    }
}
