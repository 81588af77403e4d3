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
    let description = std::io::read_to_string(std::io::stdin().lock())?;
    // Git also offers credentials to store and to erase, and Braid keeps none.
    if operation != "get" {
        return Ok(());
    }
    let path = description.lines().find_map(|line| line.strip_prefix("path="));
    let repository = path
        .and_then(|path| path.split(".git/").next())
        .map(|name| name.trim_end_matches(".git").to_owned());
    match Client::connect(locator)
        .and_then(|client| client.about(repository).ask::<String>(Operation::GitToken))
    {
        Ok(token) => output::raw(format!("username=x-access-token\npassword={token}\n")),
        // Otherwise git goes on to complain that it cannot prompt, which hides the cause.
        Err(refusal) => output::raw("quit=1\n").and(Err(refusal)),
    }
}
