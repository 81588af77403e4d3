//! `braid config`.

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format, GOOD};
use super::{Failure, Locator};
use crate::config::{self, Config};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Check the configuration file, without contacting anything
    Check(Format),
    /// Print the settings in effect, defaults included and secrets left out
    Show(Format),
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    match args {
        Args::Check(format) => check(locator, format).inspect_err(|error| {
            if format.json {
                // The error, which also goes to stderr, must decide the exit code even if stdout is closed.
                output::json(&json!({ "valid": false, "error": format!("{error:#}") })).ok();
            }
        }),
        Args::Show(format) => {
            let mut config = locator.load()?.redacted();
            config.runtime.worktrees = Some(config.worktrees_dir());
            if format.json { output::json(&config) } else { output::raw(toml::to_string(&config)?) }
        }
    }
}

fn check(locator: &Locator, format: Format) -> Result<()> {
    let file = locator.file()?;
    let config = Config::load(&file).map_err(|error| match error {
        // The usual next step is this very command.
        config::Error::Invalid { .. } => Failure::usage(error),
        _ => Failure::from(error),
    })?;
    let (file, repository) = (file.display().to_string(), &config.github.repository);
    let mode = if config.github.app.is_some() { "app" } else { "token" };
    let report = json!({ "valid": true, "file": file, "repository": repository, "mode": mode });
    format.print(&report, |_| format!("{GOOD}ok{GOOD:#} {file} serves {repository} in {mode} mode"))
}
