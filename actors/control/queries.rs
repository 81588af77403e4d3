//! Answers that join what the Store knows with what only a running instance does.

use futures::future::join_all;
use secrecy::SecretString;

use crate::actors::address::Unreachable;
use crate::actors::links::{Instance, Links};
use crate::actors::producer::Freshness;
use crate::github::{self, CheckState, ErrorKind};
use crate::http;
use crate::model::ids::ItemNumber;
use crate::reference::ItemReference;
use crate::socket::{CheckLine, ChecksReport, Fault};
use crate::status::{self, Mode, Service};
use crate::store::{self, Author};

/// Logs are fetched for this many failing jobs, which keeps a broken matrix from flooding the agent.
const LOGS: usize = 5;

pub async fn instance(links: &Links) -> store::Result<status::Instance> {
    let report = links.store.read(|tx| tx.instance_report()).await?;
    Ok(status::Instance {
        repository: links.github.client().repository_name(),
        service: Some(links.service().await),
        ..report
    })
}

pub async fn checks(links: &Links, pull: ItemNumber, with_logs: bool) -> Result<ChecksReport, Fault> {
    let client = &links.github.client();
    let github::Checks { head, checks, gap } =
        client.checks(pull).await.map_err(|error| match error.kind() {
            ErrorKind::Gone => Fault::Usage(format!("#{pull} is not a pull request: give the number of one")),
            _ => error.into(),
        })?;
    let mut logs_left = if with_logs { LOGS } else { 0 };
    let lines = checks.into_iter().map(|check| {
        let job = check
            .job
            .filter(|_| check.state == CheckState::Fail && logs_left > 0);
        logs_left -= usize::from(job.is_some());
        async move {
            let log = match job {
                Some(job) => Some(
                    client
                        .log_tail(job)
                        .await
                        .unwrap_or_else(|error| format!("(no log: {error})")),
                ),
                None => None,
            };
            CheckLine {
                name: check.name,
                state: check.state,
                url: check.url,
                log,
            }
        }
    });
    Ok(ChecksReport {
        head,
        checks: join_all(lines).await,
        note: gap,
    })
}

/// A push publishes as much as a write does, so the agent's item is reread first here too.
pub async fn git_token(links: &Links, author: &Author) -> Result<SecretString, Fault> {
    if let Some(claim) = author.claim().cloned() {
        if !claim.authority.may_push() {
            return Err(Fault::Failed(
                "the agent of a pull request from a fork gets no credential".into(),
            ));
        }
        // Git must keep working while the API is slow or rate-limited. The Producer records why a read failed.
        let read = links.to.producer.read(claim.item, Freshness::New);
        let patience = links.config.limits.write_wait_seconds.0 / 2;
        if !matches!(tokio::time::timeout(patience, read).await, Ok(Ok(_))) {
            tracing::debug!(item = %claim.item, "giving git its credential without a fresh read");
        }
        let checked = links.store.read(move |tx| tx.recheck(&claim)).await?;
        checked.map_err(|stale| Fault::stale(stale.fence))?;
    }
    Ok(links.github.client().git_token().await?)
}

impl Instance {
    pub async fn service(&self) -> Service {
        let tunnel = self.tunnel.borrow().clone();
        Service {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at,
            mode: if self.config.github.app.is_some() {
                Mode::App
            } else {
                Mode::Token
            },
            login: self.identity.me.login.clone(),
            ingress: self.ingress.map(|address| format!("http://{address}/webhook")),
            health: format!("http://{}/healthz", self.health),
            dashboard: format!(
                "http://{}/?key={}",
                http::reachable(self.health),
                self.keys.dashboard_key()
            ),
            github: self.github.health().await,
            tunnel,
        }
    }

    /// The item that a command names, or else the agent's own.
    pub fn resolve(
        &self,
        named: Option<&ItemReference>,
        own: Option<ItemNumber>,
    ) -> Result<ItemNumber, Fault> {
        let names = [
            self.github.client().repository_name(),
            self.config.github.repository.clone(),
        ];
        match named {
            Some(reference) => reference
                .within(&names)
                .map_err(|error| Fault::Usage(error.to_string())),
            None => own.ok_or_else(|| Fault::Usage("name the Issue or pull request, such as 12".into())),
        }
    }
}

impl From<store::Error> for Fault {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Unreachable> for Fault {
    fn from(error: Unreachable) -> Self {
        Self::Failed(error.to_string())
    }
}
