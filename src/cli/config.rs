//! `braid config`.

use anyhow::Result;
use serde_json::json;

use super::Locator;
use super::output::{self, Format, GOOD};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Check the configuration file, without contacting anything
    Check(Format),
    /// Print the settings in effect, defaults included and secrets left out
    Show(Format),
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    let mut config = locator.load()?.redacted();
    match args {
        Args::Check(format) => {
            let (file, repository) = (locator.file()?.display().to_string(), &config.github.repository);
            let mode = if config.github.app.is_some() { "app" } else { "token" };
            let report = json!({ "valid": true, "file": file, "repository": repository, "mode": mode });
            format.print(&report, |_| format!("{GOOD}ok{GOOD:#} {file} serves {repository} in {mode} mode"))
        }
        Args::Show(format) => {
            config.runtime.worktrees = Some(config.worktrees_dir());
            if format.json { output::json(&config) } else { output::raw(toml::to_string(&config)?) }
        }
    }
}
