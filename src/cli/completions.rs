//! `braid completions`, and the manual pages that a package installs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::{Cli, output};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    folder: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    // The generator would offer the hidden commands too.
    let all = Cli::command();
    let mut offered = clap::Command::new("braid")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(
            all.get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        );
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered, "braid", &mut script);
    output::raw(script)
}

pub fn write_man_pages(ManArgs { folder }: ManArgs) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), &folder)
        .with_context(|| format!("cannot write to {}", folder.display()))
}
