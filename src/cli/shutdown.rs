//! `braid shutdown`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::config::Config;
use crate::socket::Operation;
use crate::store::Database;

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// Start no new turn, and stop once the running ones have ended
    #[arg(long)]
    drain: bool,
}

pub fn run(locator: &Locator, Args { drain }: Args) -> Result<()> {
    let client = Client::connect(locator)?;
    if drain {
        output::note("No new turn will start. Waiting for the running ones, which `braid status` lists.");
    }
    let pid: u32 = client.ask(Operation::Shutdown { drain })?;
    // Its lease says when another can start, even if a service manager has yet to collect the process.
    let config = Config::load_root(&locator.file()?)?.for_instance_database();
    if let Some(mut database) = Database::peek(Arc::new(config))? {
        while database.living_owner()?.is_some_and(|owner| owner.pid == pid) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
    output::line("Braid has stopped. What is asked of it meanwhile is answered at its next start.")
}
