//! `braid stop`.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::reference::ItemReference;
use crate::socket::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL
    item: ItemReference,
}

pub fn run(locator: &Locator, Args { item }: Args) -> Result<()> {
    let (name, argument) = (item.name(), item.to_string());
    Client::connect(locator)?.ask::<()>(Operation::Stop { item })?;
    output::line(format_args!(
        "Stopped {name}. Its agent can publish nothing more until a mention, or `braid resume {argument}`."
    ))
}
