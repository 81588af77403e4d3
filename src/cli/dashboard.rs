//! `braid dashboard`.

use anyhow::{Context, Result};
use maud::{DOCTYPE, html};
use url::Url;

use super::client::Client;
use super::{Locator, browser, output};
use crate::home;
use crate::socket::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub fn run(locator: &Locator, Args { no_open }: Args) -> Result<()> {
    let link: Url = Client::connect(locator)?.ask(Operation::Dashboard)?;
    output::line(&link)?;
    output::note(
        "Whoever has this link can stop, pause and resume the agents. `braid status` prints a read-only one.",
    );
    if no_open {
        return Ok(());
    }
    // Every user of the machine can see a program's arguments, so the browser gets the link through a private file.
    let file = locator.load()?.secrets_dir().join("dashboard.html");
    let page = html! { (DOCTYPE) meta http-equiv="refresh" content={ "0;url=" (link) }; };
    home::write_private(&file, &page.into_string())
        .context("cannot write the page that leads to the dashboard")?;
    if browser::open(&file).is_err() {
        output::note("No browser could be opened. Open the link yourself.");
    }
    Ok(())
}
