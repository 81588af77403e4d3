//! `braid config`.

use anyhow::Result;
use serde_json::json;

use super::client::Client;
use super::output::{self, Format, GOOD};
use super::{Failure, Locator};
use crate::config::{self, Config, Fingerprint};
use crate::socket::Operation;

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
        Args::Show(format) => show(locator, format),
    }
}

fn show(locator: &Locator, format: Format) -> Result<()> {
    let config = locator.load()?;
    let mut shown = config.redacted();
    shown.runtime.worktrees = Some(config.worktrees_dir());
    if format.json {
        output::json(&shown)?;
    } else {
        output::raw(toml::to_string(&shown)?)?;
    }
    warn_if_not_in_effect(locator, &config);
    Ok(())
}

/// The warning goes to stderr, so that what was printed stays a valid file.
pub(super) fn warn_if_not_in_effect(locator: &Locator, config: &Config) {
    let warning = match not_in_effect(locator, config) {
        Ok(None) => return,
        Ok(Some(keys)) => format!("Not yet in effect: {keys}. Run `braid reload`."),
        Err(error) => format!(
            "These are the file's values, and the running Braid did not say if it has them: {error:#}"
        ),
    };
    output::warn(warning);
}

/// The keys that have changed since the running Braid read the file, if one runs and any have.
fn not_in_effect(locator: &Locator, config: &Config) -> Result<Option<String>> {
    let Some(client) = Client::try_connect(locator)? else {
        return Ok(None);
    };
    let running: Fingerprint = client.ask(Operation::Settings)?;
    let in_file = config.fingerprint()?;
    let keys = running.differences(&in_file);
    Ok(if keys.is_empty() {
        None
    } else {
        Some(keys.join(", "))
    })
}

fn check(locator: &Locator, format: Format) -> Result<()> {
    let file = locator.file()?;
    let config = Config::load(&file).map_err(|error| match error {
        // The usual next step is this very command.
        config::Error::Invalid { .. } => Failure::usage(error),
        _ => Failure::from(error),
    })?;
    let (file, repositories) = (file.display().to_string(), config.patterns());
    let mode = if config.github.app.is_some() {
        "app"
    } else {
        "token"
    };
    let report = json!({ "valid": true, "file": file, "repository": repositories.first(), "repositories": repositories, "mode": mode });
    format.print(&report, |_| {
        format!(
            "{GOOD}ok{GOOD:#} {file} serves {} in {mode} mode",
            repositories.join(", ")
        )
    })
}
