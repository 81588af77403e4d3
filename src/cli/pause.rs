//! `braid pause` and `braid resume`.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::{Instance, Listing};

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL [default: all of Braid]
    item: Option<ItemReference>,
}

pub fn pause(locator: &Locator, Args { item }: Args) -> Result<()> {
    let named = item.clone();
    Client::connect(locator)?.ask::<()>(Operation::Pause { item, paused: true })?;
    match named {
        None => output::line(
            "Paused all of Braid. Running turns finish, and new requests wait for `braid resume`.",
        ),
        Some(item) => output::line(format_args!(
            "Paused {}. A running turn finishes, and new requests wait for `braid resume {item}`.",
            item.name()
        )),
    }
}

pub fn resume(locator: &Locator, Args { item }: Args) -> Result<()> {
    let named = item.clone();
    Client::connect(locator)?.ask::<()>(Operation::Pause { item, paused: false })?;
    let Some(item) = named else {
        return output::line("Resumed all of Braid.");
    };
    let instance: Instance = Client::connect(locator)?.ask(Operation::Summary(Listing::BUSY))?;
    if instance.paused {
        return output::line(format_args!(
            "Released {}, but all of Braid is still paused: no turn starts until `braid resume`.",
            item.name()
        ));
    }
    output::line(format_args!("Resumed {}.", item.name()))
}
