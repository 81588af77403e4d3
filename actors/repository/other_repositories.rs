//! Lets a turn read another repository, where `repository_reads` allows it.

use secrecy::SecretString;

use super::RepositoryHandle;
use super::producer::Freshness;
use crate::group::Reset;
use crate::socket::Fault;
use crate::socket::reads::Read;
use crate::store::{Author, TurnClaim};
use crate::writer::across::{Reader, is_strangers, may_read};

impl RepositoryHandle {
    /// Whether the configuration lets its agents read `other` at all.
    pub fn lists_as_readable(&self, other: &Self) -> bool {
        self.config
            .get()
            .repository_reads()
            .iter()
            .any(|name| other.is_called(name))
    }

    /// Shows a turn of this repository what `other` shows its operator, and so by the trust that holds there.
    pub async fn read_other(
        &self,
        claim: &TurnClaim,
        other: &Self,
        read: Read,
    ) -> Result<serde_json::Value, Fault> {
        self.check_may_read(claim, other).await?;
        // Nothing here would hear of a retraction there, so the session serves no further turn.
        let group = claim.group;
        self.store
            .write(move |tx| tx.reset(group, Reset::NextSession))
            .await?;
        other.read(&Author::Operator, read).await
    }

    /// A password with which git can fetch from `other`.
    pub async fn token_to_fetch(
        &self,
        claim: &TurnClaim,
        other: &Self,
        rejected: Option<SecretString>,
    ) -> Result<SecretString, Fault> {
        self.check_may_read(claim, other).await?;
        Ok(other.github.git_read_token(rejected).await?)
    }

    async fn check_may_read(&self, claim: &TurnClaim, other: &Self) -> Result<(), Fault> {
        let refuse = |why| {
            Fault::Failed(format!(
                "refused: this turn may not read {}, because {why}",
                other.name()
            ))
        };
        let mut reader = Reader {
            is_listed: self.lists_as_readable(other),
            is_on_strangers_item: claim.authority.is_on_strangers_code(),
            is_public: false,
        };
        // What needs no request is refused first, so that a stranger's code cannot spend the rate budget.
        may_read(reader, false).map_err(refuse)?;
        let own = self.producer.read(claim.item(), Freshness::Recent).await;
        let own = own.map_err(|error| {
            Fault::Failed(format!(
                "#{} cannot be read now ({error}); try again",
                claim.item()
            ))
        })?;
        reader.is_on_strangers_item =
            is_strangers(&own.snapshot.item, own.observation.authorship.opened_by_trusted);
        reader.is_public = !own.snapshot.repository.is_private;
        may_read(reader, other.github.is_private().await?).map_err(refuse)?;
        self.agent_of(claim.session()).await.map(drop)
    }
}
