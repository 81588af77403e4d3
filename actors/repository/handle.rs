//! What the Service's actors may ask of a repository. The requests that come over the socket are in `requests.rs`
//! and `reads.rs`.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::attachments::Attachments;
use super::outbox::OutboxHandle;
use super::poller::PollerHandle;
use super::producer::ProducerHandle;
use super::store::StoreHandle;
use crate::config::Config;
use crate::github::webhook::Delivery;
use crate::github::{Client, Identity};
use crate::model::hint::Target;
use crate::model::time::Time;
use crate::store;
use crate::telemetry::TraceParent;

/// It stays valid across the restarts of the actors behind it.
#[derive(Clone)]
pub struct RepositoryHandle {
    pub(super) config: Arc<Config>,
    pub(super) identity: Arc<Identity>,
    pub(super) store: StoreHandle,
    pub(super) github: Client,
    pub(super) attachments: Attachments,
    pub(super) outbox: OutboxHandle,
    pub(super) poller: PollerHandle,
    pub(super) producer: ProducerHandle,
}

impl RepositoryHandle {
    /// Commits the deliveries' hints in one transaction.
    pub async fn accept(&self, deliveries: Vec<(Delivery, Option<TraceParent>)>) -> store::Result<()> {
        let mut hints = deliveries.iter().flat_map(|(delivery, _)| &delivery.hints);
        let names_no_item = hints.any(|hint| hint.target == Target::Repository);
        // The Tunnel pings itself, which does not show that GitHub's webhooks arrive.
        let is_from_github = deliveries.iter().any(|(delivery, _)| delivery.event != "ping");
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
        if is_from_github {
            self.poller.webhooks_arrive();
        }
        if names_no_item {
            self.poller.poll_soon();
        }
        Ok(())
    }

    pub fn webhooks_have_stopped(&self) {
        self.poller.webhooks_have_stopped();
    }

    /// Grants the free slots. Returns when to do so again if nothing else happens.
    pub async fn schedule(&self) -> store::Result<Option<Time>> {
        self.store.write(|tx| tx.schedule()).await
    }

    pub async fn setting<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &'static str,
    ) -> store::Result<Option<T>> {
        self.store.read(move |tx| tx.setting(name)).await
    }

    pub async fn set<T: Serialize + Send + 'static>(
        &self,
        name: &'static str,
        value: Option<T>,
    ) -> store::Result<()> {
        self.store.write(move |tx| tx.set(name, value)).await
    }
}
