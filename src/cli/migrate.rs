//! `braid migrate`. `braid serve` migrates by itself, so this is for those who want to look first.

use std::sync::Arc;

use anyhow::Result;

use super::Locator;
use super::output::Format;
use crate::home;
use crate::store::migrations::Migration;
use crate::store::{self, Database};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Check the database, and list the migrations that it lacks
    Plan(Format),
    /// Back the database up and apply them
    Apply(Format),
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    let config = Arc::new(locator.load()?);
    let inspection = store::inspect(&config.database_file())?;
    match args {
        Args::Plan(format) => format.print(&inspection, |plan| {
            summary(plan.version, "To apply", plan.pending)
        }),
        Args::Apply(format) => {
            home::prepare(&config)?;
            let (_, migrated) = Database::open(config)?.take_over()?;
            format.print(&migrated, |migrated| {
                let backup = migrated
                    .backup
                    .as_ref()
                    .map(|file| format!("\nBackup: {}", file.display()));
                summary(migrated.version, "Applied", migrated.applied) + &backup.unwrap_or_default()
            })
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
