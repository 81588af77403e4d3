//! `braid watchdog`, which Braid starts for itself.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    records: PathBuf,
    mark: String,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    Ok(crate::provider::watchdog(args.records, args.mark)?)
}
