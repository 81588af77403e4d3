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
    match Client::connect(locator).and_then(|client| client.ask::<String>(Operation::GitToken)) {
        Ok(token) => output::raw(format!("username=x-access-token\npassword={token}\n")),
        // Otherwise git goes on to complain that it cannot prompt, which hides the cause.
        Err(refusal) => output::raw("quit=1\n").and(Err(refusal)),
    }
}
