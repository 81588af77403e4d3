//! `braid forget`.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::model::ids::ItemNumber;
use crate::reference::ItemReference;
use crate::socket::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL
    item: ItemReference,
}

pub fn run(locator: &Locator, Args { item }: Args) -> Result<()> {
    let items: Vec<ItemNumber> = Client::connect(locator)?.ask(Operation::Forget { item })?;
    let names: Vec<_> = items.iter().map(|item| format!("#{item}")).collect();
    output::line(format_args!(
        "Forgot {}: the sessions and notes are gone, and the agents' earlier comments are left out of Context. \
         Descriptions and commits are kept.",
        names.join(", ")
    ))
}
