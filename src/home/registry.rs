//! The instances under `~/.braid`.
//!
//! An instance is a folder `instances/KEY` with a `braid.toml` in it, and the file `default` names one of them.
//! Nothing else is recorded, so the registry cannot disagree with the folders.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::private::{create_folder, write_private};
use crate::config::{self, Config, Server};

pub struct Home {
    folder: PathBuf,
}

pub struct Instance {
    pub key: String,
    pub file: PathBuf,
    pub config: Result<Config, config::Error>,
}

/// A folder and ports for a new instance. No other process can add one while this is held.
pub struct Reservation<'home> {
    pub folder: PathBuf,
    pub server: Server,
    key: String,
    home: &'home Home,
    _lock: File,
}

impl Home {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// `BRAID_HOME`, or else `~/.braid`.
    pub fn from_env() -> Result<Self> {
        let folder = match std::env::var_os("BRAID_HOME").filter(|folder| !folder.is_empty()) {
            Some(folder) => folder.into(),
            None => std::env::home_dir()
                .context("there is no home folder; set BRAID_HOME")?
                .join(".braid"),
        };
        Ok(Self::at(
            std::path::absolute(folder).context("cannot resolve BRAID_HOME")?,
        ))
    }

    /// Every instance in the order of its key, broken ones included.
    pub fn instances(&self) -> Result<Vec<Instance>> {
        let folder = self.folder.join("instances");
        let entries = match fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut instances = Vec::new();
        for entry in entries {
            let file = entry.path().join("braid.toml");
            if file.exists() {
                let key = entry.file_name().to_string_lossy().into_owned();
                instances.push(Instance {
                    key,
                    config: Config::load(&file),
                    file,
                });
            }
        }
        instances.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(instances)
    }

    /// The instance with this key or, failing that, the one that serves this `owner/name`.
    pub fn instance(&self, name: &str) -> Result<Instance> {
        let mut instances = self.instances()?;
        let known = describe(&instances);
        let mut matching = instances.extract_if(.., |instance| instance.is_called(name));
        match (matching.next(), matching.next()) {
            (Some(instance), None) => Ok(instance),
            (Some(_), Some(_)) => bail!("several instances match `{name}`; {known}"),
            (None, _) => bail!("there is no instance `{name}`; {known}"),
        }
    }

    /// The instance that the file `default` names, or else the only one.
    pub fn default_instance(&self) -> Result<Option<Instance>> {
        let file = self.folder.join("default");
        let named = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let mut instances = self.instances()?;
        if instances.len() > 1 {
            let named = named.trim_start_matches('\u{feff}').trim();
            instances.retain(|instance| instance.key.eq_ignore_ascii_case(named));
        }
        Ok(instances.pop())
    }

    /// Waits for any other process that is adding an instance, then picks a free key and free ports.
    pub fn reserve(&self, key: &str) -> Result<Reservation<'_>> {
        let parent = self.folder.join("instances");
        create_folder(&parent)?;
        let lock = File::create(self.folder.join("lock"))
            .and_then(|lock| lock.lock().map(|()| lock))
            .with_context(|| format!("cannot lock {}", self.folder.display()))?;

        // A folder without a configuration may hold another repository's state, so it is not free either.
        let mut keys = std::iter::once(key.to_owned()).chain((2..1000).map(|n| format!("{key}-{n}")));
        let key = keys
            .find(|key| !parent.join(key).exists())
            .context("too many instances have this name")?;

        let server = self.free_ports()?;
        let folder = fs::canonicalize(&parent)
            .context("cannot resolve the home folder")?
            .join(&key);
        Ok(Reservation {
            folder,
            server,
            key,
            home: self,
            _lock: lock,
        })
    }

    /// Two ports on which nothing listens, and which no instance is set to use.
    fn free_ports(&self) -> Result<Server> {
        let mut taken = Vec::new();
        for config in self.instances()?.into_iter().flat_map(|instance| instance.config) {
            taken.extend([config.server.ingress.port(), config.server.health.port()]);
        }
        let mut free = (Server::default().ingress.port()..=u16::MAX)
            .filter(|port| !taken.contains(port))
            .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
            .filter(|address| TcpListener::bind(address).is_ok());
        let mut next = || free.next().context("no port is free on 127.0.0.1");
        Ok(Server {
            ingress: next()?,
            health: next()?,
        })
    }
}

impl Instance {
    pub fn is_called(&self, name: &str) -> bool {
        let serves = |config: &Config| config.serves(name);
        self.key.eq_ignore_ascii_case(name) || self.config.as_ref().is_ok_and(serves)
    }
}

impl Reservation<'_> {
    /// Writes the instance and returns its file. The first instance becomes the default.
    pub fn register(self, config: &Config) -> Result<PathBuf> {
        let default = self
            .home
            .default_instance()?
            .map_or(self.key, |instance| instance.key);
        write_private(&self.home.folder.join("default"), &format!("{default}\n"))?;
        let file = self.folder.join("braid.toml");
        write_private(&file, &config.to_toml()?)?;
        Ok(file)
    }
}

fn describe(instances: &[Instance]) -> String {
    if instances.is_empty() {
        return "create one with `braid setup`".into();
    }
    let keys: Vec<_> = instances.iter().map(|instance| instance.key.as_str()).collect();
    format!("choose one of: {}", keys.join(", "))
}
