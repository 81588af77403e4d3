//! `braid sandbox`, which Braid starts for itself.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::sandbox::{mounter, relay};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Inside a sandbox, lead loopback ports to Unix sockets and run a program
    Relay {
        #[arg(long, value_name = "PORT=SOCKET")]
        forward: Vec<relay::Forward>,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Run bubblewrap so that mounts can be added later
    Mounter {
        folder: PathBuf,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

/// Exits as the program did, in the way of a shell.
pub fn run(args: Args) -> Result<()> {
    let status = match args {
        Args::Relay { forward, command } => relay::run(forward, to_command(&command)?)?,
        Args::Mounter { folder, command } => mounter::run(&folder, to_command(&command)?)?,
    };
    let killed = status.signal().map(|signal| 128 + signal);
    std::process::exit(status.code().or(killed).unwrap_or(1))
}

fn to_command(words: &[OsString]) -> Result<Command> {
    let (program, arguments) = words.split_first().context("no program was given")?;
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}
