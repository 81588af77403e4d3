//! `braid git-credential`, which an agent's git runs. It gives a token only to a session with a live turn.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::socket::Operation;

#[derive(clap::Args)]
pub struct Args {
    operation: String,
}

pub fn run(locator: &Locator, Args { operation }: Args) -> Result<()> {
    std::io::copy(&mut std::io::stdin().lock(), &mut std::io::sink())?;
    // Git also offers credentials to store and to erase, and Braid keeps none.
    if operation != "get" {
        return Ok(());
    }
    let token: String = Client::connect(locator)?.ask(Operation::GitToken)?;
    output::raw(format!("username=x-access-token\npassword={token}\n"))
}
