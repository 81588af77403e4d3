//! `braid pause` and `braid resume`.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::reference::ItemReference;
use crate::socket::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request; all of them if none is given
    item: Option<ItemReference>,
}

pub fn run(locator: &Locator, Args { item }: Args, paused: bool) -> Result<()> {
    Client::connect(locator)?.ask::<()>(Operation::Pause { item, paused })?;
    output::line(if paused {
        "Paused. Running turns finish, and new requests wait for `braid resume`."
    } else {
        "Resumed."
    })
}
