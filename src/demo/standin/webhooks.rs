//! Webhooks: their payloads, their delivery, and the ways a test can disturb it. Nothing is retried.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ring::hmac;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;
use url::Url;

use super::auth::APP_ID;
use super::model::{Check, Outcome, node_id};
use super::repositories::FIRST_REPOSITORY;
use super::state::State;
use super::{Shared, StandIn};
use crate::http;
use crate::model::ids::{CommentId, ItemNumber, random_hex};

const TIMEOUT: Duration = Duration::from_secs(10);

/// What becomes of webhooks from now on.
#[derive(Clone, Copy, Debug, Default)]
pub enum Webhooks {
    /// Each is sent once, in order.
    #[default]
    Deliver,
    Delay(Duration),
    Drop,
    /// Each is sent this many times under one delivery id.
    Repeat(u32),
    /// They wait for [`StandIn::release_webhooks`].
    Hold,
}

/// One attempt to send a webhook.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// Its `X-GitHub-Delivery`, which repeats share.
    pub guid: String,
    pub event: String,
    pub action: Option<String>,
    /// The JSON payload.
    pub body: Bytes,
    pub status: DeliveryStatus,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeliveryStatus {
    Held,
    Queued,
    Dropped,
    Answered(u16),
    Failed(String),
}

/// A place in the list of deliveries, and when it is due.
type Due = (usize, Instant);

pub(super) struct Outlet {
    mode: Webhooks,
    queue: UnboundedSender<Due>,
}

impl Outlet {
    pub fn new() -> (Self, UnboundedReceiver<Due>) {
        let (queue, receiver) = unbounded_channel();
        (
            Self {
                mode: Webhooks::Deliver,
                queue,
            },
            receiver,
        )
    }
}

impl StandIn {
    /// Until there is one, no webhook is made. Only loopback is ever contacted.
    pub fn set_webhook_url(&self, url: impl ToString) {
        self.configure_app(|app| app.webhook_url = Some(url.to_string()));
    }

    pub fn webhook_url(&self) -> Option<String> {
        self.read(|state| state.app.webhook_url.clone())
    }

    pub fn webhooks(&self, mode: Webhooks) {
        self.change(|state| state.outlet.mode = mode);
    }

    /// Sends the held webhooks in order, and goes back to [`Webhooks::Deliver`].
    pub fn release_webhooks(&self) {
        self.release_webhooks_as(|_| {});
    }

    /// The same, after `arrange` has reversed, shuffled, repeated or removed some of them.
    pub fn release_webhooks_as(&self, arrange: impl FnOnce(&mut Vec<Delivery>)) {
        self.change(|state| {
            state.outlet.mode = Webhooks::Deliver;
            let mut held = Vec::new();
            for delivery in state
                .deliveries
                .iter_mut()
                .filter(|it| it.status == DeliveryStatus::Held)
            {
                held.push(delivery.clone());
                delivery.status = DeliveryStatus::Dropped;
            }
            arrange(&mut held);
            held.into_iter()
                .for_each(|delivery| state.enqueue(delivery, Duration::ZERO));
        });
    }

    /// Sends a delivery again under the same id.
    pub fn redeliver(&self, delivery: &Delivery) {
        self.change(|state| state.enqueue(delivery.clone(), Duration::ZERO));
    }

    /// Every attempt. A released webhook is here twice: as dropped where it was held, then as it was sent.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.read(|state| state.deliveries.clone())
    }

    /// Waits until no webhook is on its way. Held ones do not count.
    pub async fn webhooks_settled(&self) {
        let queued = |delivery: &Delivery| delivery.status == DeliveryStatus::Queued;
        self.until(|state| (!state.deliveries.iter().rev().any(queued)).then_some(()))
            .await;
    }
}

pub(super) async fn deliver(shared: Arc<Shared>, mut queue: UnboundedReceiver<Due>) {
    while let Some((index, due)) = queue.recv().await {
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        let status = match shared.read(FIRST_REPOSITORY, |state| {
            state.signed_request(&state.deliveries[index])
        }) {
            Ok(request) => request.send().await.map_err(anyhow::Error::from),
            Err(error) => Err(error),
        };
        let status = match status {
            Ok(response) => DeliveryStatus::Answered(response.status().as_u16()),
            Err(error) => DeliveryStatus::Failed(format!("{error:#}")),
        };
        shared.change(FIRST_REPOSITORY, |state| state.deliveries[index].status = status);
    }
}

impl State {
    pub(super) fn announce_item(&mut self, by: &str, number: ItemNumber, action: &str, mut extra: Value) {
        let event = if self.pull(number).is_some() {
            "pull_request"
        } else {
            "issues"
        };
        self.announce(by, event, Some(action), |state| {
            let item = state.item(number)?;
            match &item.pull {
                Some(pull) => {
                    (extra["number"], extra["pull_request"]) = (json!(number), state.pull_json(item, pull))
                }
                None => extra["issue"] = state.issue_json(item),
            }
            Some(extra)
        });
    }

    pub(super) fn announce_comment(&mut self, by: &str, id: CommentId, action: &str, mut extra: Value) {
        let (event, key) = match id {
            CommentId::Conversation(_) => ("issue_comment", "comment"),
            CommentId::Review(_) => ("pull_request_review", "review"),
            CommentId::Inline(_) => ("pull_request_review_comment", "comment"),
        };
        self.announce(by, event, Some(action), |state| {
            let (item, comment) = state
                .locate(id)
                .ok()
                .filter(|(_, it)| it.published_at.is_some())?;
            extra[key] = state.comment_json(item, comment);
            if let Some(verdict) = extra[key]["state"].as_str() {
                extra[key]["state"] = verdict.to_lowercase().into();
            }
            match id {
                CommentId::Conversation(_) => extra["issue"] = state.issue_json(item),
                _ => extra["pull_request"] = state.pull_json(item, item.pull.as_ref()?),
            }
            Some(extra)
        });
    }

    pub(super) fn announce_thread(&mut self, by: &str, comment: CommentId, action: &str) {
        self.announce(by, "pull_request_review_thread", Some(action), |state| {
            let (item, thread) = (state.home(comment)?, state.thread_of(comment)?);
            let comments: Vec<_> = thread
                .comments
                .iter()
                .map(|it| state.comment_json(item, it))
                .collect();
            Some(json!({
                "thread": { "node_id": node_id("PRRT", thread.id), "comments": comments },
                "pull_request": state.pull_json(item, item.pull.as_ref()?),
            }))
        });
    }

    /// These events have no `issue` key.
    pub(super) fn announce_pair(
        &mut self,
        by: &str,
        event: &str,
        action: &str,
        pair: [(&str, ItemNumber); 2],
    ) {
        self.announce(by, event, Some(action), |state| {
            let mut payload = json!({});
            for (key, number) in pair {
                let item = state.item(number)?;
                payload[key] = state.issue_json(item);
                payload[format!("{key}_id")] = item.id().into();
            }
            Some(payload)
        });
    }

    pub(super) fn announce_project(&mut self, by: &str, number: ItemNumber) {
        self.announce(by, "projects_v2_item", Some("edited"), |state| {
            let item = state.item(number)?;
            let kind = if item.pull.is_some() {
                "PullRequest"
            } else {
                "Issue"
            };
            Some(json!({ "projects_v2_item": { "content_node_id": item.node_id(), "content_type": kind } }))
        });
    }

    /// A status names no pull request, and a check run names none from a fork.
    pub(super) fn announce_check(&mut self, by: &str, sha: &str, check: &Check) {
        if check.job.is_none() {
            return self.announce(by, "status", None, |state| Some(state.check_json(sha, check)));
        }
        let done = check.outcome != Outcome::Pending;
        self.announce(
            by,
            "check_run",
            Some(if done { "completed" } else { "created" }),
            |state| Some(json!({ "check_run": state.check_json(sha, check) })),
        );
        for event in ["check_suite", "workflow_run"].into_iter().filter(|_| done) {
            self.announce(by, event, Some("completed"), |state| {
                Some(json!({ event: state.check_json(sha, check) }))
            });
        }
    }

    pub(super) fn announce_installation(&mut self, action: &str) {
        self.announce("admin", "installation", Some(action), |state| {
            Some(json!({ "repositories": [state.repository_json()] }))
        });
    }

    /// `payload` runs only if a webhook is due, which keeps large stories cheap to set up.
    pub(super) fn announce(
        &mut self,
        by: &str,
        event: &str,
        action: Option<&str>,
        payload: impl FnOnce(&Self) -> Option<Value>,
    ) {
        let subscribed =
            event.starts_with("installation") || self.app.events.iter().any(|known| known == event);
        if self.silent || !subscribed || !self.has_app(self) || self.app.webhook_url.is_none() {
            return;
        }
        let Some(mut payload) = payload(self) else { return };
        if let Some(action) = action {
            payload["action"] = action.into();
        }
        if !matches!(
            event,
            "installation" | "installation_repositories" | "projects_v2_item"
        ) {
            payload["repository"] = self.repository_json();
        }
        payload["sender"] = self.user_json(by);
        payload["installation"] = json!({ "id": self.installation_id() });
        let hex = random_hex();
        let delivery = Delivery {
            guid: [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"),
            event: event.into(),
            action: action.map(Into::into),
            body: payload.to_string().into(),
            status: DeliveryStatus::Held,
        };
        match self.outlet.mode {
            Webhooks::Deliver => self.enqueue(delivery, Duration::ZERO),
            Webhooks::Delay(delay) => self.enqueue(delivery, delay),
            Webhooks::Repeat(times) => {
                (0..times).for_each(|_| self.enqueue(delivery.clone(), Duration::ZERO))
            }
            Webhooks::Drop => self.deliveries.push(Delivery {
                status: DeliveryStatus::Dropped,
                ..delivery
            }),
            Webhooks::Hold => self.deliveries.push(delivery),
        }
    }

    pub(super) fn enqueue(&mut self, delivery: Delivery, delay: Duration) {
        let status = match self
            .outlet
            .queue
            .send((self.deliveries.len(), Instant::now() + delay))
        {
            Ok(()) => DeliveryStatus::Queued,
            Err(_) => DeliveryStatus::Failed("the stand-in has stopped".into()),
        };
        self.deliveries.push(Delivery { status, ..delivery });
    }

    fn signed_request(&self, delivery: &Delivery) -> anyhow::Result<reqwest::RequestBuilder> {
        let url: Url = self.app.webhook_url.as_deref().unwrap_or_default().parse()?;
        anyhow::ensure!(
            url.scheme() == "http" && http::is_loopback(&url),
            "the stand-in cannot reach {url}"
        );
        let (content_type, body) = if self.app.webhook_content_type == "json" {
            ("application/json", delivery.body.clone())
        } else {
            let encoded: String = url::form_urlencoded::byte_serialize(&delivery.body).collect();
            (
                "application/x-www-form-urlencoded",
                format!("payload={encoded}").into(),
            )
        };
        let signature = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, self.app.webhook_secret.as_bytes()),
            &body,
        );
        let client = http::client(&url)
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(client
            .post(url)
            .header("user-agent", "GitHub-Hookshot/standin")
            .header("content-type", content_type)
            .header("x-github-event", &delivery.event)
            .header("x-github-delivery", &delivery.guid)
            .header("x-github-hook-installation-target-id", APP_ID)
            .header(
                "x-hub-signature-256",
                format!("sha256={}", hex::encode(signature)),
            )
            .body(body))
    }
}
