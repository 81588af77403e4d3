//! What the Service's actors may ask of a repository. The requests that come over the socket are in `requests.rs`
//! and `reads.rs`.

use std::sync::Arc;

use super::Sighting;
use super::attachments::Attachments;
use super::outbox::OutboxHandle;
use super::poller::PollerHandle;
use super::producer::ProducerHandle;
use super::store::StoreHandle;
use super::titles::Titles;
use crate::actors::service::CredentialsHandle;
use crate::config::{Config, LiveConfig};
use crate::github::webhook::Delivery;
use crate::github::{Client, Identity};
use crate::model::health::Health;
use crate::model::hint::Target;
use crate::queue::Load;
use crate::store;
use crate::store::Standing;
use crate::telemetry::TraceParent;

/// It stays valid across the restarts of the actors behind it.
#[derive(Clone)]
pub struct RepositoryHandle {
    pub(super) config: LiveConfig,
    pub(super) identity: Arc<Identity>,
    pub(super) store: StoreHandle,
    pub(super) github: Client,
    pub(super) credentials: CredentialsHandle,
    pub(super) attachments: Attachments,
    pub(super) outbox: OutboxHandle,
    pub(super) poller: PollerHandle,
    pub(super) producer: ProducerHandle,
    pub(super) titles: Titles,
}

impl RepositoryHandle {
    /// Commits the deliveries' hints in one transaction.
    pub async fn accept(&self, deliveries: Vec<(Delivery, Option<TraceParent>)>) -> store::Result<()> {
        let mut hints = deliveries.iter().flat_map(|(delivery, _)| &delivery.hints);
        let names_no_item = hints.any(|hint| hint.target == Target::Repository);

        let commit = self.store.write(move |tx| {
            for (delivery, trace) in &deliveries {
                let is_new = tx.accept_delivery(&delivery.id, &delivery.event, delivery.action.as_deref())?;
                if is_new {
                    delivery
                        .hints
                        .iter()
                        .try_for_each(|hint| tx.hint(hint, trace.as_ref()))?;
                }
            }
            Ok(())
        });
        commit.await?;
        self.poller.webhooks_arrive();
        if names_no_item {
            self.poller.poll_soon();
        }
        Ok(())
    }

    pub fn webhooks_have_stopped(&self) {
        self.poller.webhooks_have_stopped();
    }

    pub fn scouted(&self, sighting: Option<Sighting>) {
        self.poller.scouted(sighting);
    }

    /// Takes on a configuration that was reloaded. It does nothing if that changes nothing here.
    pub fn reconfigure(&self, config: Config) {
        if *self.config.get() != config {
            self.github.reconfigure(&config.github);
            self.config.set(config);
            self.poller.reconfigured();
            self.outbox.nudge();
        }
    }

    /// Grants at most `slots` of the free slots. `others` is the load of the other repositories.
    pub async fn schedule(&self, others: Load, slots: u32) -> store::Result<Standing> {
        self.store.neighbours().set_load(others);
        self.store.write(move |tx| tx.schedule(slots)).await
    }

    pub async fn load(&self) -> store::Result<Load> {
        self.store.read(|tx| tx.load()).await
    }

    pub async fn follow_pause(&self, is_paused: bool) -> store::Result<()> {
        self.store.write(move |tx| tx.follow_pause(is_paused)).await
    }

    /// Returns once no group has a slot.
    pub async fn until_idle(&self) -> store::Result<()> {
        self.store.until(|tx| Ok((!tx.is_working()?).then_some(()))).await
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// What it is called now.
    pub fn name(&self) -> String {
        self.github.repository_name()
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
            || self.config.get().github.repository.eq_ignore_ascii_case(name)
    }

    pub async fn health(&self) -> Health {
        self.credentials.health().await
    }
}
