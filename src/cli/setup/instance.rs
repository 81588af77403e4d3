//! Finds, writes and amends an instance's configuration file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml_edit::Item;

use super::discover::{Agent, Repository};
use crate::cli::locator::Choice;
use crate::cli::{Failure, Locator, config_file};
use crate::config::{self, Config};
use crate::github::Identity;
use crate::home::{self, Home};
use crate::sandbox::Bubblewrap;
use crate::store::{Catalog, Origin};

/// What the command line asked for.
pub struct Request {
    pub repository: Repository,
    pub agent: Option<Agent>,
    pub handle: Option<String>,
    /// An App is about to be registered, so no token is needed.
    pub app: bool,
}

pub struct Instance {
    pub file: PathBuf,
    pub config: Config,
    /// Whose token it was tried with, if it has just been created in token mode.
    pub created_as: Option<Identity>,
}

pub async fn find_or_create(locator: &Locator, request: &Request) -> Result<Instance> {
    let home = Home::from_env()?;
    let choice = locator.choice();
    let repository = &request.repository;
    if let Some(file) = find(&home, &choice, repository)? {
        return Instance::open(file, request, None);
    }

    // Nothing is written until the agent, the token and the repository are known to be there.
    let agent = Agent::choose(request.agent)?;
    let mut config = Config::new(
        &repository.name,
        &agent.to_string(),
        agent.provider(),
        Path::new("/"),
    );
    if agent.runs_in_strict_sandbox() && Bubblewrap::find().await.is_ok() {
        config.profiles[0].sandbox = config::Sandbox::Strict;
    }
    config.github.api_url = repository.api_url()?;
    config.github.handle = request.handle.clone().unwrap_or(config.github.handle);
    let identity = if request.app {
        None
    } else {
        Some(super::identify(&config).await?)
    };
    if let (Choice::Default, Some(identity)) = (&choice, &identity) {
        refuse_if_renamed(&home, &config, identity)?;
    }

    let reservation = home.reserve(&key(&choice, repository)?)?;
    if let Some(file) = find(&home, &choice, repository)? {
        return Instance::open(file, request, None);
    }
    config.server = reservation.server.clone();
    let file = match choice {
        Choice::File(file) => {
            let file = std::path::absolute(file)?;
            home::write_private(&file, &config.to_toml()?)?;
            file
        }
        _ => reservation.register(&config)?,
    };
    Instance::open(file, request, identity)
}

impl Instance {
    fn open(file: PathBuf, request: &Request, created_as: Option<Identity>) -> Result<Self> {
        let config = Config::load(&file).map_err(Failure::from)?;
        if !request.repository.is_served_by(&config) {
            let (served, api_url) = (config.patterns().join(", "), &config.github.api_url);
            let cause = format!("{} serves {served} at {api_url}", file.display());
            return Err(Failure::usage(cause)
                .next("add it with `braid repo add`, choose another --instance or --config, or give neither")
                .into());
        }
        if let Some(agent) = request.agent.filter(|agent| !agent.is_in(&config)) {
            return Err(Failure::usage(format!(
                "--agent is for a new instance, and this one does not use {agent}"
            ))
            .next(format!(
                "edit [providers] in {}, or leave --agent out",
                file.display()
            ))
            .into());
        }
        home::prepare(&config)?;
        Ok(Self {
            file,
            config: about(config, &request.repository.name),
            created_as,
        })
    }

    /// Sets one key of `[github]` in the file.
    pub fn set(&mut self, key: &str, mut item: Item) -> Result<()> {
        let text = config_file::edited(&self.config, |document| {
            let github = document.entry("github").or_insert(toml_edit::table());
            if github.is_inline_table() {
                item.make_value();
            }
            if let (Some(old), Some(new)) = (github.get(key).and_then(Item::as_value), item.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            // Anything but a table there makes the file invalid, which is reported.
            if let Some(table) = github.as_table_like_mut() {
                *table.entry(key).or_insert(Item::None) = item;
            }
        })?;
        config_file::save(&self.config, &text)?;
        let config = Config::load(&self.file).map_err(Failure::from)?;
        self.config = about(config, &self.config.github.repository);
        Ok(())
    }

    /// What selects this instance on a command line.
    pub fn flags(&self) -> Result<String> {
        if Locator::default().file().is_ok_and(|file| file == self.file) {
            return Ok(String::new());
        }
        Ok(
            match Home::from_env()?
                .instances()?
                .into_iter()
                .find(|instance| instance.file == self.file)
            {
                Some(instance) => format!(" --instance {}", shlex::try_quote(&instance.key)?),
                None => format!(" --config {}", shlex::try_quote(&self.file.to_string_lossy())?),
            },
        )
    }
}

/// Set-up talks to GitHub about one of the instance's repositories.
fn about(mut config: Config, name: &str) -> Config {
    if !config.github.repository.eq_ignore_ascii_case(name) {
        name.clone_into(&mut config.github.repository);
    }
    config
}

fn find(home: &Home, choice: &Choice, repository: &Repository) -> Result<Option<PathBuf>> {
    let name = match choice {
        Choice::File(file) => return Ok(file.exists().then(|| file.clone())),
        Choice::Instance(name) => Some(name),
        Choice::Default => None,
    };
    let matches = |instance: &home::Instance| match (name, &instance.config) {
        (Some(name), _) => instance.is_called(name),
        (None, Ok(config)) => repository.is_served_by(config),
        // A typo in its file must not give the repository a second instance, which would answer everything twice.
        (None, Err(_)) => fs::read(&instance.file).is_ok_and(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            text.split(['"', '\''])
                .any(|word| word.eq_ignore_ascii_case(&repository.name))
        }),
    };
    let mut found = home.instances()?.into_iter().filter(matches);
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => Err(
            Failure::usage(format!("several instances serve {}", repository.name))
                .next("choose one from `braid instance list` with --instance")
                .into(),
        ),
        (instance, _) => Ok(instance.map(|instance| instance.file)),
    }
}

/// An instance follows its repository through a rename, so a second one would answer everything twice.
fn refuse_if_renamed(home: &Home, wanted: &Config, identity: &Identity) -> Result<()> {
    for instance in home.instances()? {
        let Some(former) = instance
            .config
            .ok()
            .and_then(|config| name_in(&config, wanted, identity))
        else {
            continue;
        };
        let cause = format!(
            "{} has an instance already, under the name {former}",
            identity.name
        );
        let (name, file) = (&wanted.github.repository, instance.file.display());
        return Err(Failure::usage(cause)
            .next(format!("change \"{former}\" to \"{name}\" in {file}"))
            .into());
    }
    Ok(())
}

/// The name under which `config` has served the repository. State that cannot be read cannot be served from either.
fn name_in(config: &Config, wanted: &Config, identity: &Identity) -> Option<String> {
    if config.github.api_url != wanted.github.api_url {
        return None;
    }
    let is_it = |repository: &Config| matches!(Origin::of(repository), Ok(Some(origin)) if origin.repository_id == identity.repository_id);
    let repositories = Catalog::read(config).ok()?.configs(config);
    Some(repositories.into_iter().find(is_it)?.github.repository)
}

fn key(choice: &Choice, repository: &Repository) -> Result<String, Failure> {
    match choice {
        Choice::Instance(key) if !key.eq_ignore_ascii_case(&repository.name) => {
            match config::check_login(key) {
                Ok(()) => Ok(key.clone()),
                Err(_) => Err(Failure::usage(
                    "--instance: a new key takes up to 39 letters, digits, `-` and `_`",
                )),
            }
        }
        _ => Ok(repository.name.to_lowercase().replace('/', "-")),
    }
}
