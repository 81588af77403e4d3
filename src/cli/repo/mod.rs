//! `braid repo`.

mod adopt;
mod edit;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::client::Client;
use super::output::{self, Format, WARNING};
use super::{Failure, Locator, reload};
use crate::cli::config_file;
use crate::config::{self, Config};
use crate::home::Home;
use crate::socket::{Operation, Reloaded};
use crate::status::{Instance, Listing, RepositoryLine, RepositoryState};

const START_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub enum Args {
    /// Serve another repository, or all of an owner's
    Add {
        /// OWNER/NAME, or 'OWNER/*'
        #[arg(value_parser = pattern)]
        name: String,
        /// Take it over, with its items and worktrees, from this stopped instance (a key or a configuration file)
        #[arg(long, value_name = "INSTANCE")]
        from: Option<String>,
    },
    /// Stop serving one. Its database and worktrees are kept
    Remove {
        /// As `braid repo list` shows it
        #[arg(value_parser = pattern)]
        name: String,
    },
    /// List the repositories, and how each stands
    List(Format),
}

#[derive(Serialize)]
struct Listed {
    name: String,
    state: String,
    groups: usize,
    problem: Option<String>,
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    let config = locator.load()?;
    match args {
        Args::Add { name, from } => {
            add(&config, &name, from.as_deref())?;
            if apply(locator)? && !name.ends_with("/*") {
                report_start(locator, &name)?;
            }
        }
        Args::Remove { name } => {
            remove(&config, &name)?;
            apply(locator)?;
        }
        Args::List(format) => list(locator, &config, format)?,
    }
    Ok(())
}

/// Has a serving Braid read the file again. Returns whether there is one.
fn apply(locator: &Locator) -> Result<bool> {
    let Some(client) = Client::try_connect(locator)? else {
        output::line("It takes effect when `braid serve` starts.")?;
        return Ok(false);
    };
    let mut reloaded: Reloaded = client.ask(Operation::Reload)?;
    // The file may hold other changes, which have now been applied too.
    reloaded.applied.retain(|key| !key.starts_with("repositories"));
    if !reloaded.applied.is_empty() || !reloaded.needs_restart.is_empty() {
        output::line(reload::describe(&reloaded))?;
    }
    Ok(true)
}

/// Waits for Braid's first look at the repository, so that a mistyped name or a missing installation shows at once.
fn report_start(locator: &Locator, name: &str) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < START_WAIT {
        let report: Instance = Client::connect(locator)?.ask(Operation::Summary(Listing::BUSY))?;
        let is_it = |line: &&RepositoryLine| line.name.eq_ignore_ascii_case(name);
        match report.repositories.iter().find(is_it) {
            Some(RepositoryLine {
                problem: Some(problem),
                ..
            }) => {
                return output::line(format_args!(
                    "{WARNING}Braid cannot serve it yet{WARNING:#}, and will keep trying: {problem}"
                ));
            }
            Some(line) if line.state == RepositoryState::Serving => {
                return output::line("Braid is serving it.");
            }
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
    }
    output::line("It is still starting. See `braid repo list`.")
}

fn add(config: &Config, name: &str, from: Option<&str>) -> Result<()> {
    if config.names(name) {
        return Err(Failure::usage(format!("{name} is in the configuration already"))
            .next("see `braid repo list`")
            .into());
    }
    let text = edit::with(config, name)?;
    match from {
        Some(from) => adopt::adopt(config, name, from)?,
        None => refuse_if_served_elsewhere(config, name)?,
    }
    config_file::save(config, &text)?;
    output::line(format_args!("Added {name}."))
}

fn remove(config: &Config, name: &str) -> Result<()> {
    if !config.names(name) {
        let next = if config.serves(name) {
            "an `owner/*` entry covers it: remove that, or take the repository out of the App's installation"
        } else {
            "see `braid repo list`"
        };
        return Err(Failure::usage(format!("the configuration does not name {name}"))
            .next(next)
            .into());
    }
    if config.patterns().len() == 1 {
        return Err(Failure::usage(format!("{name} is all that this instance serves"))
            .next("add another first, or stop Braid")
            .into());
    }
    config_file::save(config, &edit::without(config, name)?)?;
    output::line(format_args!(
        "Removed {name}. Its running turns finish, and its work is kept."
    ))
}

fn list(locator: &Locator, config: &Config, format: Format) -> Result<()> {
    let report: Instance = match Client::try_connect(locator)? {
        Some(client) => client.ask(Operation::Summary(Listing::BUSY))?,
        None => super::status::stored_report(config, Listing::BUSY)?,
    };
    let mut all = Vec::new();
    for line in report.repositories {
        all.push(Listed {
            name: line.name,
            state: line.state.to_string(),
            groups: line.groups,
            problem: line.problem,
        });
    }
    for owner in config.whole_owners() {
        let name = format!("{owner}/*");
        if all.iter().all(|listed| listed.name != name) {
            all.push(Listed {
                name,
                state: "followed".into(),
                groups: 0,
                problem: None,
            });
        }
    }
    format.print(&all, |all| {
        let row = |it: &Listed| {
            [
                it.name.clone(),
                it.state.clone(),
                it.groups.to_string(),
                it.problem.clone().unwrap_or_default(),
            ]
        };
        output::table(["REPOSITORY", "STATE", "AGENTS", "PROBLEM"], all.iter().map(row))
    })
}

/// Two instances on one repository would answer everything twice.
fn refuse_if_served_elsewhere(config: &Config, name: &str) -> Result<()> {
    let mut with_name = config.clone();
    with_name.github.repository.clear();
    with_name.repositories = vec![config::RepositoryEntry::named(name)];
    for instance in Home::from_env()?.instances()? {
        let Ok(other) = instance.config else { continue };
        if other.file == config.file || other.github.api_url != config.github.api_url {
            continue;
        }
        let covered = other
            .patterns()
            .into_iter()
            .find(|pattern| with_name.serves(pattern));
        if let Some(shared) = covered.or(other.serves(name).then_some(name)) {
            let key = instance.key;
            return Err(Failure::usage(format!(
                "the instance `{key}` serves {shared}, and both would answer"
            ))
            .next(format!("stop it, and run `braid repo add {shared} --from {key}`"))
            .into());
        }
    }
    Ok(())
}

fn pattern(text: &str) -> Result<String, &'static str> {
    config::check_pattern(text).map(|()| text.to_owned())
}
