//! What `braid` commands, and the dashboard, ask of a repository.

use std::time::Duration;

use secrecy::SecretString;

use super::RepositoryHandle;
use super::producer::Freshness;
use crate::actors::kit::address::Unreachable;
use crate::config::Config;
use crate::github::Client;
use crate::model::ids::{ItemNumber, SessionId, TurnId};
use crate::model::write::Receipt;
use crate::reference::ItemReference;
use crate::socket::{Fault, WriteRequest};
use crate::status;
use crate::status::Listing;
use crate::store::{self, Author, Stale};

/// How long `braid forget` waits for the turns to end and the files to go.
const CLEANING_WAIT: Duration = Duration::from_secs(60);

impl RepositoryHandle {
    /// An agent needs a live turn for everything, so a fenced session gets nothing.
    pub async fn agent_of(&self, session: SessionId) -> Result<Author, Fault> {
        let claim = self.store.read(move |tx| tx.turn_claim(session)).await?;
        Ok(Author::Agent(claim?))
    }

    /// The item that a command names, or else the agent's own.
    pub fn resolve(
        &self,
        named: Option<&ItemReference>,
        own: Option<ItemNumber>,
    ) -> Result<ItemNumber, Fault> {
        resolve(&self.config.get(), &self.github, named, own)
    }

    /// Records the write and waits for its outcome.
    pub async fn write(&self, author: Author, request: WriteRequest) -> Result<Receipt, Fault> {
        self.outbox.submit(author, request).await
    }

    pub async fn report(&self, listing: Listing) -> store::Result<status::Instance> {
        let mut report = self.store.read(move |tx| tx.instance_report(listing)).await?;
        report.rename(&self.name());
        Ok(report)
    }

    pub async fn item_report(&self, item: ItemNumber, pages: status::Pages) -> store::Result<status::Item> {
        let mut report = self.store.read(move |tx| tx.item_report(item, pages)).await?;
        report.group.repository = self.name();
        Ok(report)
    }

    /// `None` if the item has no such turn.
    pub async fn turn_report(
        &self,
        item: ItemNumber,
        turn: TurnId,
    ) -> store::Result<Option<(status::TurnLine, Vec<status::LogLine>)>> {
        self.store
            .read(move |tx| {
                let found = tx.turn_lines(item)?.into_iter().find(|line| line.id == turn);
                found.map(|line| Ok((line, tx.turn_log(turn)?))).transpose()
            })
            .await
    }

    pub async fn idle_mentions(&self, count: u32) -> store::Result<Vec<status::IdleMention>> {
        let mut mentions = self.store.read(move |tx| tx.idle_mentions(count)).await?;
        mentions
            .iter_mut()
            .for_each(|mention| mention.repository = self.name());
        Ok(mentions)
    }

    /// The items with all of these words in their titles: the newest `count`, and how many there are.
    pub async fn search(&self, text: &str, count: usize) -> store::Result<(Vec<status::GroupLine>, usize)> {
        let mut found = Vec::new();
        let (text, followed) = (
            text.to_lowercase(),
            self.store.read(|tx| tx.followed_items()).await?,
        );
        for (item, title) in self.titles(&followed).await?.into_iter().rev() {
            let title = title.to_lowercase();
            if text.split_whitespace().all(|word| title.contains(word)) {
                found.push(item);
            }
        }
        let total = found.len();
        found.truncate(count);
        let mut lines = self.store.read(move |tx| tx.item_lines(&found)).await?;
        lines.iter_mut().for_each(|line| line.repository = self.name());
        Ok((lines, total))
    }

    /// Holds one item, or all.
    pub async fn pause(&self, item: Option<ItemNumber>) -> Result<(), Fault> {
        match item {
            Some(item) => expect_agent(item, self.store.write(move |tx| tx.pause(item)).await?),
            None => Ok(self.store.write(|tx| tx.pause_all()).await?),
        }
    }

    /// Interrupts the item's turn, and holds it until the next mention.
    pub async fn stop(&self, item: ItemNumber) -> Result<(), Fault> {
        if self.store.write(move |tx| tx.stop(item)).await? {
            return Ok(());
        }
        Err(Fault::Failed(format!(
            "no agent is active on #{item}; `braid status` lists those that are"
        )))
    }

    /// Releases one item, or all.
    pub async fn resume(&self, item: Option<ItemNumber>) -> Result<(), Fault> {
        match item {
            Some(item) => expect_agent(item, self.store.write(move |tx| tx.resume(item)).await?),
            None => Ok(self.store.write(|tx| tx.resume_all()).await?),
        }
    }

    /// Returns the items that start afresh, once their histories and notes are gone.
    pub async fn forget(&self, item: ItemNumber) -> Result<Vec<ItemNumber>, Fault> {
        let items = self.store.write(move |tx| tx.forget(item)).await?;
        expect_agent(item, !items.is_empty())?;
        let cleaned = self
            .store
            .until(move |tx| Ok((!tx.is_cleaning(&items)?).then(|| items.clone())));
        let Ok(items) = tokio::time::timeout(CLEANING_WAIT, cleaned).await else {
            return Err(Fault::Unconfirmed(format!(
                "Braid has yet to finish forgetting #{item}, and starts no turn there until it has; see `braid status {item}`"
            )));
        };
        Ok(items?)
    }

    /// A push publishes as much as a write does, so the agent's item is reread first here too.
    pub async fn git_token(&self, author: &Author) -> Result<SecretString, Fault> {
        if let Some(claim) = author.claim().cloned() {
            if !claim.authority.may_push() {
                return Err(Fault::Failed(
                    "a reviewer, or the agent of a pull request from a fork, gets no credential".into(),
                ));
            }
            // Git must keep working while the API is slow or rate-limited. The Producer records why a read failed.
            let read = self
                .producer
                .read_all_held(&self.store, claim.group, Freshness::New);
            let patience = self.config.get().limits.reread_wait();
            if !matches!(tokio::time::timeout(patience, read).await, Ok(Ok(_))) {
                tracing::debug!(item = %claim.item(), "giving git its credential without a fresh read");
            }
            self.store.read(move |tx| tx.recheck(&claim)).await??;
        }
        Ok(self.github.git_token().await?)
    }
}

pub(super) fn resolve(
    config: &Config,
    github: &Client,
    named: Option<&ItemReference>,
    own: Option<ItemNumber>,
) -> Result<ItemNumber, Fault> {
    let names = [github.repository_name(), config.github.repository.clone()];
    match named {
        Some(reference) => reference
            .within(&names)
            .map_err(|error| Fault::Usage(error.to_string())),
        None => own.ok_or_else(|| Fault::Usage("name the Issue or pull request, such as 12".into())),
    }
}

fn expect_agent(item: ItemNumber, has_agent: bool) -> Result<(), Fault> {
    if has_agent {
        return Ok(());
    }
    Err(Fault::Failed(format!(
        "no agent has been given #{item}; `braid status` lists those that have"
    )))
}

impl From<store::Error> for Fault {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Stale> for Fault {
    fn from(stale: Stale) -> Self {
        Self::stale(stale.fence)
    }
}

impl From<Unreachable> for Fault {
    fn from(error: Unreachable) -> Self {
        Self::Failed(error.to_string())
    }
}
