//! `braid repo`.

mod adopt;
mod edit;

use anyhow::Result;
use serde::Serialize;

use super::client::Client;
use super::output::{self, Format};
use super::{Failure, Locator, reload};
use crate::config::{self, Config};
use crate::home::Home;
use crate::socket::Operation;
use crate::status::{Instance, Listing};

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
        Args::Add { name, from } => add(&config, &name, from.as_deref())?,
        Args::Remove { name } => remove(&config, &name)?,
        Args::List(format) => return list(locator, &config, format),
    }
    match Client::try_connect(locator)? {
        Some(client) => output::line(reload::describe(&client.ask(Operation::Reload)?)),
        None => output::line("It takes effect when `braid serve` starts."),
    }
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
    edit::save(config, &text)?;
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
    edit::save(config, &edit::without(config, name)?)?;
    output::line(format_args!(
        "Removed {name}. Its running turns finish, and its work is kept."
    ))
}

fn list(locator: &Locator, config: &Config, format: Format) -> Result<()> {
    let listing = Listing {
        state: None,
        quiet: 0,
    };
    let report: Instance = match Client::try_connect(locator)? {
        Some(client) => client.ask(Operation::Summary(listing))?,
        None => super::status::stored_report(config, listing)?,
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
