//! Which configuration a command means.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::Result;

use super::{Failure, output};
use crate::config::{Config, Storage};
use crate::home::Home;
use crate::reference::{self, ItemReference};
use crate::store::Catalog;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Instance", about = None, long_about = None)]
pub struct Locator {
    /// Use this configuration file [env: BRAID_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use this instance, given by its key or its repository [env: BRAID_INSTANCE]
    #[arg(long, global = true, value_name = "KEY")]
    pub instance: Option<String>,
}

pub(super) enum Choice {
    File(PathBuf),
    Instance(String),
    Default,
}

impl Locator {
    pub fn load(&self) -> Result<Config> {
        Ok(Config::load(self.file()?).map_err(Failure::from)?)
    }

    /// A mistake in the file must not keep the operator from stopping an agent that is running meanwhile.
    pub fn load_to_connect(&self) -> Result<Config> {
        let file = self.file()?;
        let mistake = match Config::load(&file) {
            Ok(config) => return Ok(config),
            Err(mistake) => mistake,
        };
        match Config::load_root(&file) {
            Ok(config) if UnixStream::connect(config.socket_path()).is_ok() => {
                output::warn(format_args!("Braid goes on with its earlier settings. {mistake}"));
                Ok(config)
            }
            _ => Err(Failure::from(mistake).into()),
        }
    }

    /// The configuration of the item's repository.
    pub fn load_for(&self, item: &ItemReference) -> Result<Config> {
        let config = self.load()?;
        let mut all = Catalog::read(&config)?.configs(&config);
        if let Some(name) = item.repository().filter(|name| config.serves(name)) {
            all.push(config.for_repository(name, Storage::for_new(name, 0)));
        }
        let names = |config: &Config| vec![config.github.repository.clone()];
        Ok(reference::choose(&all, names, item.repository())
            .map_err(Failure::usage)?
            .clone())
    }

    pub fn file(&self) -> Result<PathBuf> {
        let home = match self.choice() {
            Choice::File(file) => return Ok(file),
            Choice::Instance(name) => {
                return Ok(Home::from_env()?.instance(&name).map_err(Failure::usage)?.file);
            }
            Choice::Default => Home::from_env()?,
        };
        if let Some(instance) = home.default_instance()? {
            return Ok(instance.file);
        }
        let failure = if home.instances()?.is_empty() {
            Failure::usage("Braid is not set up yet")
                .next("run `braid serve --repo OWNER/NAME`, or name a file with --config")
        } else {
            Failure::usage("there are several instances and none is the default")
                .next("choose one from `braid instance list` with --instance")
        };
        Err(failure.into())
    }

    /// The variables are read here and not by clap, because either flag outranks both of them.
    pub(super) fn choice(&self) -> Choice {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        (self.config.clone().map(Choice::File))
            .or_else(|| self.instance.clone().map(Choice::Instance))
            .or_else(|| variable("BRAID_CONFIG").map(|file| Choice::File(file.into())))
            .or_else(|| variable("BRAID_INSTANCE").map(|key| Choice::Instance(key.to_string_lossy().into())))
            .unwrap_or(Choice::Default)
    }
}
