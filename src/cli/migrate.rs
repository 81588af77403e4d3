//! `braid migrate`. `braid serve` migrates by itself, so this is for those who want to look first.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Locator;
use super::output::Format;
use crate::config::{Config, Storage};
use crate::home;
use crate::store::migrations::Migration;
use crate::store::{self, Catalog, Database};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Check the database, and list the migrations that it lacks
    Plan(Format),
    /// Back the database up and apply them
    Apply(Format),
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    let (Args::Plan(format) | Args::Apply(format)) = args;
    let instance = locator.load()?;
    let mut configs = Catalog::read(&instance)?.configs(&instance);
    // Only the first is made here if it is missing. The others are made when their repositories are first served.
    let first = configs
        .first()
        .filter(|first| first.storage == Storage::Top)
        .cloned();
    configs.push(instance.for_instance_database());
    configs.retain(|config| Some(config) == first.as_ref() || config.database_file().exists());
    let mut reports = Vec::new();
    for config in configs {
        let is_instances = config.storage == instance.for_instance_database().storage;
        let name = config.github.repository.clone();
        let (report, text) = if matches!(args, Args::Plan(_)) {
            plan(&config)?
        } else {
            apply(config)?
        };
        if !is_instances {
            reports.push((name, report, text));
        }
    }
    print(format, reports)
}

fn plan(config: &Config) -> Result<(Value, String)> {
    let plan = store::inspect(&config.database_file())?;
    Ok((json!(plan), summary(plan.version, "To apply", plan.pending)))
}

fn apply(config: Config) -> Result<(Value, String)> {
    store::inspect(&config.database_file())?;
    home::prepare(&config)?;
    let (_, migrated) = Database::open(Arc::new(config))?.take_over()?;
    let backup = migrated
        .backup
        .as_ref()
        .map(|file| format!("\nBackup: {}", file.display()));
    let text = summary(migrated.version, "Applied", migrated.applied) + &backup.unwrap_or_default();
    Ok((json!(migrated), text))
}

/// The JSON is that of the first repository's database. With several, `repositories` has each by its name.
fn print(format: Format, reports: Vec<(String, Value, String)>) -> Result<()> {
    match &reports[..] {
        [] => format.print(&json!({ "version": 0 }), |_| "There is no database yet."),
        [(_, report, text)] => format.print(report, |_| text),
        [(_, first, _), ..] => {
            let mut all = first.clone();
            all["repositories"] = reports
                .iter()
                .map(|(name, report, _)| (name.clone(), report.clone()))
                .collect();
            let texts: Vec<_> = reports
                .iter()
                .map(|(name, _, text)| format!("{name}: {text}"))
                .collect();
            format.print(&all, |_| texts.join("\n"))
        }
    }
}

fn summary(version: u32, heading: &str, migrations: &[Migration]) -> String {
    let names: Vec<_> = migrations
        .iter()
        .map(|migration| format!("{} ({})", migration.version, migration.name))
        .collect();
    match version {
        _ if names.is_empty() => format!("The database is at version {version}, and up to date."),
        0 => format!("There is no database yet.\n{heading}: {}", names.join(", ")),
        _ => format!(
            "The database is at version {version}.\n{heading}: {}",
            names.join(", ")
        ),
    }
}
