//! The command line. Each command has a file with its `Args` and its `run`.

mod browser;
mod client;
mod completions;
mod config;
mod config_file;
mod context;
mod dashboard;
#[cfg(feature = "demo")]
mod demo;
mod doctor;
mod failure;
mod forget;
mod gh;
mod git_credential;
mod instance;
mod locator;
mod logs;
mod migrate;
pub mod output;
mod pause;
mod profile;
mod reload;
mod repo;
mod sandbox;
#[cfg(feature = "demo")]
mod scripted_agent;
mod serve;
pub mod setup;
mod shutdown;
mod status;
mod stop;
mod strict_advice;
mod usage;
mod watchdog;
mod worker;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
pub use failure::{Exit, Failure};
pub use locator::Locator;
use output::Format;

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
    /// Try Braid against a built-in stand-in for GitHub, in your browser or as a tour
    #[cfg(feature = "demo")]
    Demo(demo::Args),

    /// Run the service: watch repositories, and give their Issues and pull requests to agents
    Serve(serve::Args),

    /// Apply the configuration file to the running Braid, without cutting a turn
    Reload(Format),
    /// Stop the running Braid
    Shutdown(shutdown::Args),
    /// Create an instance for a repository, or give it a GitHub App
    Setup(setup::Args),

    /// Try everything that Braid needs, and say how to mend what fails
    Doctor(doctor::Args),

    /// Show what the instance, or one Issue or pull request, is doing and why
    Status(status::Args),

    /// Show what the agents have said and run
    Logs(logs::Args),
    /// Show the tokens and money that the agents have used
    Usage(usage::Args),
    /// Open the dashboard, with its buttons to stop, pause and resume
    Dashboard(dashboard::Args),

    /// Print the Context that an agent would be given now
    Context(context::Args),

    /// Interrupt an item's agent now, as `@braid stop` does
    Stop(stop::Args),

    /// Hold new turns, for one item or all
    Pause(pause::Args),

    /// Release what is paused or blocked, for one item or all
    Resume(pause::Args),

    /// Start an item and its pull requests afresh: new sessions, no notes, and none of the agents' earlier comments
    Forget(forget::Args),

    /// Read and write GitHub through Braid
    Gh(gh::Args),

    /// Add, remove or list the repositories that the instance serves
    #[command(subcommand)]
    Repo(repo::Args),
    /// Check or show the configuration
    #[command(subcommand)]
    Config(config::Args),

    /// Show the agents' profiles
    #[command(subcommand)]
    Profile(profile::Args),

    /// Show the instances on this machine
    #[command(subcommand)]
    Instance(instance::Args),

    /// Check or upgrade the database's format
    #[command(subcommand)]
    Migrate(migrate::Args),

    /// Run an agent for a Braid on another machine, over standard input and output
    Worker(worker::Args),
    /// Print a shell's completion script
    Completions(completions::Args),

    /// Write a manual page for each command into a folder
    #[command(hide = true)]
    ManPages(completions::ManArgs),
    /// Give an agent's git its credentials
    #[command(hide = true)]
    GitCredential(git_credential::Args),

    /// End the agents' processes once Braid is gone
    #[command(hide = true)]
    Watchdog(watchdog::Args),

    /// Serve as a part of the strict sandbox
    #[command(hide = true, subcommand)]
    Sandbox(sandbox::Args),

    /// Act as an agent program that obeys the scripted model
    #[cfg(feature = "demo")]
    #[command(hide = true)]
    ScriptedAgent(scripted_agent::Args),
}

pub fn main() -> ExitCode {
    crate::context::visible::silence_parser_panics();
    let Cli { command, locator } = Cli::parse();
    match run(&locator, command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}

fn run(locator: &Locator, command: Command) -> anyhow::Result<()> {
    match command {
        #[cfg(feature = "demo")]
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Serve(args) => block_on(serve::run(locator, args)),
        Command::Reload(format) => reload::run(locator, format),
        Command::Shutdown(args) => shutdown::run(locator, args),
        Command::Repo(args) => repo::run(locator, args),
        Command::Status(args) => status::run(locator, args),
        Command::Logs(args) => logs::run(locator, args),
        Command::Usage(args) => usage::run(locator, args),
        Command::Dashboard(args) => dashboard::run(locator, args),
        Command::Context(args) => block_on(context::run(locator, args)),
        Command::Stop(args) => stop::run(locator, args),
        Command::Pause(args) => pause::pause(locator, args),
        Command::Resume(args) => pause::resume(locator, args),
        Command::Forget(args) => forget::run(locator, args),
        Command::Gh(args) => gh::run(locator, args),
        Command::Migrate(args) => migrate::run(locator, args),
        Command::GitCredential(args) => git_credential::run(locator, args),
        Command::Setup(args) => block_on(setup::run(locator, args)),
        Command::Doctor(args) => block_on(doctor::run(locator, args)),
        Command::Config(args) => config::run(locator, args),
        Command::Profile(args) => profile::run(locator, args),
        Command::Instance(args) => instance::run(args),
        Command::Completions(args) => completions::run(args),
        Command::ManPages(args) => completions::write_man_pages(args),
        Command::Worker(args) => block_on(worker::run(args)),
        Command::Watchdog(args) => watchdog::run(args),
        Command::Sandbox(args) => sandbox::run(args),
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
