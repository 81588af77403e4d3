//! `braid context`. It reads GitHub itself and changes nothing, so it works whether or not Braid is serving.

use std::sync::Arc;

use anyhow::Result;

use super::output::{self, Format};
use super::{Failure, Locator, setup};
use crate::actors::repository::Case;
use crate::context::ledger::Ledger;
use crate::context::visible;
use crate::forgetting::Fingerprinter;
use crate::model::time::Time;
use crate::reference::ItemReference;
use crate::socket::reads::View;
use crate::store::{Database, PriorState};
use crate::{events, home};

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL
    item: ItemReference,
    #[command(flatten)]
    format: Format,
}

pub async fn run(locator: &Locator, Args { item, format }: Args) -> Result<()> {
    // A repository that is alone may be named as it is called now, which only GitHub can confirm.
    let is_alone = locator.load()?.sole_repository().is_some();
    let config = Arc::new(locator.load_for(&if is_alone { item.bare() } else { item.clone() })?);
    let mut database = Database::peek(config.clone())?;
    let origin = database
        .as_mut()
        .map(|database| database.read(|tx| tx.origin()))
        .transpose()?
        .flatten();
    // An instance that has never served has no key, and no fingerprints to compare with.
    let fingerprinter = match database {
        Some(_) => home::fingerprinter(&config)?,
        None => Fingerprinter::default(),
    };
    let client = setup::connect(&config).await?;
    let identity = client
        .identify_as(origin.map(|origin| origin.repository_id))
        .await?;
    let item = item
        .within(&[identity.name, config.github.repository.clone()])
        .map_err(Failure::usage)?;

    let began_at = Time::now();
    let pulls = match &mut database {
        Some(database) => database.read(|tx| tx.pulls_near(item))?,
        None => Vec::new(),
    };
    let snapshot = Arc::new(client.read_with_pulls(item, &pulls).await?);
    let prior = match &mut database {
        Some(database) => database.read(|tx| tx.prior_state(&snapshot, began_at))?,
        None => PriorState {
            ledger: Ledger::starting(identity.now),
            ..PriorState::default()
        },
    };
    let roles = client
        .roles(events::accounts(&snapshot, &prior.insiders), began_at)
        .await?;
    let policy = prior.policy(&config, &identity.me, &snapshot.item);
    let case = Case {
        policy,
        snapshot,
        prior,
        roles,
        head_maker: None,
        fingerprinter,
    };
    let context = case.judge(&visible::Cache::new(0)).context.text();
    if format.json {
        output::json(&View {
            item,
            bytes: context.len(),
            context,
        })
    } else {
        output::text(&context)
    }
}
