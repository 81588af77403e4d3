//! `braid reload`.

use anyhow::Result;

use super::Locator;
use super::client::Client;
use super::output::{Format, WARNING};
use crate::socket::{Operation, Reloaded};

pub fn run(locator: &Locator, format: Format) -> Result<()> {
    let file = locator.file()?;
    // The file also says where the socket is, so a bad one is found here first.
    locator
        .load()
        .map_err(|error| error.context(format!("nothing of {} was applied", file.display())))?;
    format.print(&Client::connect(locator)?.ask(Operation::Reload)?, describe)
}

pub fn describe(
    Reloaded {
        applied,
        needs_restart,
    }: &Reloaded,
) -> String {
    let mut text = match (applied.is_empty(), needs_restart.is_empty()) {
        (true, true) => "Reloaded. Nothing has changed.".to_owned(),
        (true, false) => "Reloaded, with no effect yet.".to_owned(),
        (false, _) => format!("Reloaded: {}.", applied.join(", ")),
    };
    if !needs_restart.is_empty() {
        text += &format!(
            "\n{WARNING}Not applied{WARNING:#}, because they cannot change while Braid serves: {}.\n\
             Run `braid shutdown --drain`, and start it again.",
            needs_restart.join(", ")
        );
    }
    text
}
