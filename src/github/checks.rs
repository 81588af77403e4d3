//! The parts of a pull request that change without touching it: checks, reviews and thread resolution.

mod without_check_runs;

use std::collections::HashMap;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::unless_refused;
use super::query::incomplete;
use super::transport::unreadable;
use super::{Client, Error, ErrorKind, Result};
use crate::model::ids::{CommitId, Digest, ItemNumber};
use crate::model::snapshot::Pull;

/// Each pull request selects five connections, and up to 149 of those make one point.
const PULLS_PER_QUERY: usize = 29;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub head: CommitId,
    pub checks: Vec<Check>,
    /// What the credential could not read, in a sentence.
    pub gap: Option<String>,
}

/// A check run or a commit status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
    /// The GitHub Actions job, which has a log.
    pub job: Option<u64>,
}

/// Named as `gh pr checks` names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckState {
    Pass,
    Fail,
    Pending,
    Skipping,
    Cancel,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    #[serde(alias = "context")]
    name: String,
    #[serde(alias = "state")]
    conclusion: Option<String>,
    #[serde(alias = "targetUrl")]
    details_url: Option<String>,
    check_suite: Option<Suite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    /// There is none outside GitHub Actions, or without permission to read it.
    workflow_run: Option<WorkflowRun>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkflowRun {
    event: String,
    run_number: u64,
    workflow: Workflow,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workflow {
    database_id: Option<u64>,
}

impl Client {
    /// For each pull request, a digest that changes with its reviews, thread resolution, head, checks, links
    /// and state. One that no longer exists has a digest too, so its going shows as a change.
    pub async fn pull_digests(&self, pulls: &[ItemNumber]) -> Result<Vec<(ItemNumber, Digest)>> {
        Ok(try_join_all(
            pulls
                .chunks(PULLS_PER_QUERY)
                .map(|batch| self.digest_batch(batch)),
        )
        .await?
        .concat())
    }

    pub async fn checks(&self, pull: ItemNumber) -> Result<Checks> {
        match self.checks_from_rollup(pull).await {
            Err(refusal) if refusal.kind() == ErrorKind::Refused => {
                self.checks_without_check_runs(pull).await?.ok_or(refusal)
            }
            outcome => outcome,
        }
    }

    /// An item's read only counts failures. This names them, and finds out whether later runs have replaced them all.
    pub(super) async fn name_failures(&self, number: ItemNumber, pull: &mut Pull) -> Result<()> {
        let Some(Checks { head, checks, gap }) = unless_refused(self.checks(number).await)? else {
            return Ok(());
        };
        if head == pull.head.commit {
            let failed = checks.into_iter().filter(|check| check.state == CheckState::Fail);
            pull.failed_checks = failed.map(|check| check.name).collect();
        }
        pull.checks_failing = !pull.failed_checks.is_empty() || gap.is_some();
        Ok(())
    }

    async fn checks_from_rollup(&self, pull: ItemNumber) -> Result<Checks> {
        let reading = self.reading();
        let mut item = reading
            .repository("Checks", json!({ "number": pull }), &|text| text)
            .await?["item"]
            .take();
        if item.is_null() {
            return Err(Error::new(
                ErrorKind::Gone,
                format!("there is no pull request #{pull}"),
            ));
        }
        reading.complete(&mut item).await?;
        let head = CommitId(item["headRefOid"].as_str().ok_or_else(incomplete)?.to_owned());
        let rollup = &item["statusCheckRollup"];
        // Just after a push, the rollup may still be the old head's.
        let nodes = if rollup["commit"]["oid"] == head.0 {
            &rollup["contexts"]["nodes"]
        } else {
            &Value::Null
        };
        let contexts =
            Option::<Vec<Context>>::deserialize(nodes).map_err(|error| unreadable(&error, false))?;
        Ok(Checks {
            head,
            checks: current(&contexts.unwrap_or_default()),
            gap: None,
        })
    }

    async fn digest_batch(&self, pulls: &[ItemNumber]) -> Result<Vec<(ItemNumber, Digest)>> {
        let reading = self.reading();
        let mut repository = reading.pulls("PullSummaries", pulls).await?;
        reading.complete(&mut repository).await?;
        Ok(pulls
            .iter()
            .map(|&pull| (pull, digest(repository[format!("pull{pull}")].take())))
            .collect())
    }
}

/// Checks count only by their failures and a trial merge only by a conflict, so that progress causes no read.
fn digest(mut summary: Value) -> Digest {
    if let Some(rollup) = summary.get_mut("rollup") {
        *rollup = failures(rollup).into();
    }
    if let Some(mergeable) = summary.get_mut("mergeable") {
        *mergeable = (*mergeable == "CONFLICTING").into();
    }
    Digest::of(summary.to_string())
}

/// Counts failures, even those that a later run has replaced. The rollup's own state will not do: a run that was
/// merely cancelled makes it a failure.
pub(super) fn failures(rollup: &Value) -> u64 {
    let lists = ["checkRunCountsByState", "statusContextCountsByState"].map(|key| &rollup["contexts"][key]);
    let is_failure = |tally: &&Value| {
        matches!(
            tally["state"].as_str(),
            Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE")
        )
    };
    let tallies = lists.into_iter().filter_map(Value::as_array).flatten();
    tallies
        .filter(is_failure)
        .filter_map(|tally| tally["count"].as_u64())
        .sum()
}

/// A workflow that runs again on one commit, as after an edit of the title, leaves its earlier jobs in the rollup.
/// Like `gh pr checks`, this keeps the latest run of each job for each workflow and event.
fn current(contexts: &[Context]) -> Vec<Check> {
    let mut latest = HashMap::new();
    for (job, number) in contexts.iter().filter_map(Context::run) {
        let highest = latest.entry(job).or_insert(number);
        *highest = number.max(*highest);
    }
    let is_latest = |context: &&Context| context.run().is_none_or(|(job, number)| latest[&job] == number);
    contexts.iter().filter(is_latest).map(Check::from).collect()
}

impl Context {
    /// Which job this is, and the number of the workflow's run that it belongs to.
    fn run(&self) -> Option<((u64, &str, &str), u64)> {
        let run = self.check_suite.as_ref()?.workflow_run.as_ref()?;
        Some((
            (run.workflow.database_id?, &run.event, &self.name),
            run.run_number,
        ))
    }
}

impl CheckState {
    /// From a run's conclusion or a status's state. GraphQL spells them in upper case, and REST in lower.
    fn of(conclusion: Option<&str>) -> Self {
        match conclusion.map(str::to_uppercase).as_deref() {
            None | Some("PENDING" | "EXPECTED" | "STALE") => Self::Pending,
            Some("SUCCESS") => Self::Pass,
            Some("NEUTRAL" | "SKIPPED") => Self::Skipping,
            Some("CANCELLED") => Self::Cancel,
            Some(_) => Self::Fail,
        }
    }
}

impl From<&Context> for Check {
    fn from(context: &Context) -> Self {
        let state = CheckState::of(context.conclusion.as_deref());
        let job = context.details_url.as_deref().and_then(|url| {
            let (_, job) = url.split_once("/actions/runs/")?.1.split_once("/job/")?;
            job.split(['?', '#']).next()?.parse().ok()
        });
        Self {
            name: context.name.clone(),
            state,
            url: context.details_url.clone(),
            job,
        }
    }
}
