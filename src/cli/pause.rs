//! `braid pause` and `braid resume`.

use anyhow::Result;

use super::client::Client;
use super::{Locator, output};
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::Instance;

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL [default: all of Braid]
    item: Option<ItemReference>,
}

pub fn run(locator: &Locator, Args { item }: Args, paused: bool) -> Result<()> {
    let number = item.as_ref().map(ItemReference::number);
    Client::connect(locator)?.ask::<()>(Operation::Pause { item, paused })?;
    let all_is_paused =
        || anyhow::Ok(Client::connect(locator)?.ask::<Instance>(Operation::Status { item: None })?.paused);
    output::line(match (number, paused) {
        (None, true) => {
            "Paused all of Braid. Running turns finish, and new requests wait for `braid resume`.".into()
        }
        (None, false) => "Resumed all of Braid.".into(),
        (Some(item), true) => {
            format!(
                "Paused #{item}. A running turn finishes, and new requests wait for `braid resume {item}`."
            )
        }
        (Some(item), false) if all_is_paused()? => {
            format!(
                "Released #{item}, but all of Braid is still paused: no turn starts until `braid resume`."
            )
        }
        (Some(item), false) => format!("Resumed #{item}."),
    })
}
