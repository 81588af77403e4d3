//! The command line. Each command has a file with its `Args` and its `run`.

mod completions;

mod config;

mod doctor;

mod failure;

mod instance;

mod locator;

pub mod output;

mod profile;

#[cfg(feature = "demo")]
mod scripted_agent;

pub mod setup;

mod watchdog;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

pub use failure::{Exit, Failure};
pub use locator::Locator;

#[derive(Parser)]
#[command(name = "braid", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    locator: Locator,
}

#[derive(Subcommand)]
enum Command {
    /// Create an instance for a repository, or give it a GitHub App
    Setup(setup::Args),

    /// Try everything that Braid needs, and say how to mend what fails
    Doctor(doctor::Args),

    /// Check or show the configuration
    #[command(subcommand)]
    Config(config::Args),

    /// Show the agents' profiles
    #[command(subcommand)]
    Profile(profile::Args),

    /// Show the instances on this machine
    #[command(subcommand)]
    Instance(instance::Args),

    /// Print a shell's completion script
    Completions(completions::Args),

    /// End the agents' processes once Braid is gone
    #[command(hide = true)]
    Watchdog(watchdog::Args),

    /// Act as an agent program that obeys the scripted model
    #[cfg(feature = "demo")]
    #[command(hide = true)]
    ScriptedAgent(scripted_agent::Args),
}

pub fn main() -> ExitCode {
    let Cli { command, locator } = Cli::parse();
    match run(&locator, command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}

fn run(locator: &Locator, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Setup(args) => block_on(setup::run(locator, args)),

        Command::Doctor(args) => block_on(doctor::run(locator, args)),

        Command::Config(args) => config::run(locator, args),

        Command::Profile(args) => profile::run(locator, args),

        Command::Instance(args) => instance::run(args),

        Command::Completions(args) => completions::run(args),

        Command::Watchdog(args) => watchdog::run(args),

        #[cfg(feature = "demo")]
        Command::ScriptedAgent(args) => scripted_agent::run(args),
    }
}

/// Runs an asynchronous command. The others never pay for a runtime.
pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let result = runtime.block_on(command);
    // A blocking read of stdin cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
