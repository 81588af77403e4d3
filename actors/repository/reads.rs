//! What `braid gh` shows: other items, diffs, lists and checks. Text is judged as it is for Context.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use super::RepositoryHandle;
use super::producer::{Freshness, ROLE_LIFE};
use crate::config::Outsiders;
use crate::context::render::login;
use crate::context::trust::Policy;
use crate::context::visible;
use crate::github::{self, CheckState, ErrorKind};
use crate::group::attachments::{self, Images};
use crate::model::ids::{GroupId, ItemKind, ItemNumber};
use crate::model::list::{Filter, Found};
use crate::model::snapshot::State;
use crate::model::time::Time;
use crate::socket::Fault;
use crate::socket::reads::{CheckLine, ChecksReport, Diff, List, ListLine, Logs, Read, View};
use crate::store::{Author, Observed, TurnClaim};
use crate::writer::request::expect_kind;

/// Logs are fetched for this many jobs, which keeps a broken matrix from flooding the agent.
const MAX_LOGS: usize = 5;

impl RepositoryHandle {
    pub async fn read(&self, author: &Author, read: Read) -> Result<Value, Fault> {
        let own = author.claim().map(|claim| claim.item());
        let named = |item: Option<_>| self.resolve(item.as_ref(), own);
        Ok(match read {
            Read::View(item) => json!(self.view(author, named(item)?).await?),
            Read::Diff(item) => json!(self.diff(own, named(item)?).await?),
            Read::List(filter) => json!(self.list(&filter).await?),
            Read::Checks { item, job, logs } => json!(self.checks(named(item)?, job.as_deref(), logs).await?),
        })
    }

    async fn view(&self, author: &Author, item: ItemNumber) -> Result<View, Fault> {
        let context = match author.claim() {
            Some(claim) => self.show_to_agent(claim, item).await?,
            None => self.observe(item).await?.observation.context.text(),
        };
        Ok(View {
            item,
            bytes: context.len(),
            context,
        })
    }

    /// The session holds the item before it is shown any of it, so no retraction can pass it by.
    async fn show_to_agent(&self, claim: &TurnClaim, item: ItemNumber) -> Result<String, Fault> {
        let session = claim.session();
        let observed = loop {
            let observed = self.observe(item).await?;
            self.expect_room(claim, &observed)?;
            let viewed = observed.clone();
            if self
                .store
                .write(move |tx| tx.hold_viewed(session, &viewed))
                .await?
            {
                break observed;
            }
        };
        let context = &observed.observation.context;
        let mut text = context.text();
        if !context.attachments.is_empty() {
            let repository = &observed.snapshot.repository;
            let fetched = self
                .attachments
                .fetch(session, repository, context.attachments.clone())
                .await;
            text += &attachments::describe(&fetched, Images::AsFiles).0;
        }
        // The read may itself have found something that fences the turn.
        self.agent_of(session).await?;
        Ok(text)
    }

    fn expect_room(&self, claim: &TurnClaim, observed: &Observed) -> Result<(), Fault> {
        let bytes = observed.observation.context.bytes();
        match self.config.get().profile_named(&claim.profile) {
            Some(profile) if bytes > profile.context_bytes => Err(Fault::Failed(format!(
                "#{} has {bytes} bytes, which is more than the profile's `context_bytes`: ask for the part that matters",
                observed.snapshot.item.number
            ))),
            _ => Ok(()),
        }
    }

    async fn observe(&self, item: ItemNumber) -> Result<Observed, Fault> {
        let read = self.producer.read(item, Freshness::New).await;
        read.map_err(|error| {
            Fault::Failed(if error.is_gone() {
                format!("#{item} does not exist in {}", self.github.repository_name())
            } else {
                format!("#{item} cannot be read now ({error}); try again")
            })
        })
    }

    async fn diff(&self, own: Option<ItemNumber>, pull: ItemNumber) -> Result<Diff, Fault> {
        let Observed {
            snapshot,
            observation,
            ..
        } = self.observe(pull).await?;
        expect_kind(&snapshot.item, Some(ItemKind::Pr))?;
        let is_shown = own == Some(pull)
            || snapshot.item.state == State::Merged
            || self.config.get().trust.outsiders == Outsiders::Include
            || observation.ledger.vouches_for_head(pull);
        if !is_shown {
            return Err(Fault::Failed(format!(
                "#{pull} is an outsider's, so its diff is withheld until a maintainer mentions @{} there",
                self.config.get().github.handle
            )));
        }
        let files = self.github.changed_files(pull).await?;
        Ok(Diff { files })
    }

    async fn list(&self, filter: &Filter) -> Result<List, Fault> {
        let findings = self.github.list(filter).await?;
        let writers = findings
            .items
            .iter()
            .filter_map(|found| found.title.writer().cloned());
        let insiders = self.store.read(|tx| tx.insiders()).await?;
        let accounts = insiders.worth_asking_about(writers.collect());
        let roles = self.github.roles(accounts, Time::now() - ROLE_LIFE).await?;
        let line = |found: Found| {
            let group = GroupId::main(found.number);
            let policy = Policy::new(
                &self.config.get(),
                &self.identity.me,
                &BTreeSet::new(),
                group,
                None,
            );
            let is_shown = policy.shows_title_by(found.title.writer(), &roles);
            ListLine {
                number: found.number,
                state: found.state,
                title: is_shown.then(|| visible::line(&found.title.body)),
                author: login(found.title.author.as_ref()).to_owned(),
                labels: found.labels,
                url: found.url,
            }
        };
        Ok(List {
            items: findings.items.into_iter().map(line).collect(),
            has_more: findings.has_more,
        })
    }

    async fn checks(&self, pull: ItemNumber, job: Option<&str>, logs: Logs) -> Result<ChecksReport, Fault> {
        let github::Checks {
            head,
            mut checks,
            gap,
        } = match self.github.checks(pull).await {
            Err(error) if error.kind() == ErrorKind::Gone => {
                return Err(Fault::Usage(format!(
                    "#{pull} is not a pull request: give the number of one"
                )));
            }
            checks => checks?,
        };
        if let Some(job) = job {
            let names = Vec::from_iter(checks.iter().map(|check| format!("`{}`", check.name)));
            checks.retain(|check| check.name == job);
            if checks.is_empty() {
                let names = if names.is_empty() {
                    "none".to_owned()
                } else {
                    names.join(", ")
                };
                return Err(Fault::Usage(format!(
                    "#{pull} has no check `{job}`. It has {names}"
                )));
            }
        }
        let mut logs_left = MAX_LOGS;
        let lines = checks.into_iter().map(|check| {
            let has_errors = check.job.is_some() && check.state == CheckState::Fail;
            let logs = match logs {
                Logs::Failed if !has_errors => Logs::None,
                _ if logs_left == 0 => Logs::None,
                logs => logs,
            };
            logs_left -= usize::from(logs != Logs::None);
            async move {
                let log = self.log(check.job, logs).await;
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

    async fn log(&self, job: Option<u64>, logs: Logs) -> Option<String> {
        let log = match (logs, job) {
            (Logs::None, _) => return None,
            (_, None) => return Some("(no log: this check is not a job of GitHub Actions)".into()),
            (Logs::Failed, Some(job)) => self.github.failure_log(job).await,
            (Logs::Whole, Some(job)) => self.github.job_log(job).await,
        };
        Some(log.unwrap_or_else(|error| format!("(no log: {error})")))
    }
}
