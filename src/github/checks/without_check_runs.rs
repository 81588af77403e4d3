//! A pull request's checks for a credential that may not read check runs, as no fine-grained token may.
//!
//! The jobs of GitHub Actions and commit statuses have endpoints and permissions of their own. Check runs of
//! other Apps stay out of sight.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::Deserialize;

use super::{Check, CheckState, Checks};
use crate::github::error::unless_refused;
use crate::github::transport::Call;
use crate::github::{Client, Result};
use crate::model::ids::{CommitId, ItemNumber};

#[derive(Deserialize)]
struct Pull {
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    sha: CommitId,
}

#[derive(Deserialize)]
struct Runs {
    workflow_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    workflow_id: u64,
    event: String,
    run_number: u64,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    target_url: Option<String>,
}

impl Client {
    /// `None` if the credential may read neither jobs nor statuses.
    pub(super) async fn checks_without_check_runs(&self, pull: ItemNumber) -> Result<Option<Checks>> {
        let pull: Pull = self
            .rest(Call::get(), &["pulls", &pull.to_string()])
            .await?
            .json()?;
        let head = pull.head.sha;
        let (jobs, statuses) = tokio::join!(self.jobs_on(&head), self.statuses_on(&head));
        let (jobs, statuses) = (unless_refused(jobs)?, unless_refused(statuses)?);
        let shown = match (&jobs, &statuses) {
            (Some(_), Some(_)) => "the jobs of GitHub Actions and commit statuses",
            (Some(_), None) => "the jobs of GitHub Actions",
            (None, Some(_)) => "commit statuses",
            (None, None) => return Ok(None),
        };
        Ok(Some(Checks {
            head,
            checks: jobs.into_iter().chain(statuses).flatten().collect(),
            gap: Some(format!(
                "Braid's credential cannot read check runs, so only {shown} are listed."
            )),
        }))
    }

    /// Those of the latest run of each workflow for each event.
    async fn jobs_on(&self, commit: &CommitId) -> Result<Vec<Check>> {
        let on_commit = Call::get().with("head_sha", &commit.0);
        let mut runs = self
            .all_pages(on_commit, &["actions", "runs"], |page: Runs| page.workflow_runs)
            .await?;
        runs.sort_by_key(|run| Reverse(run.run_number));
        let mut seen = HashSet::new();
        runs.retain(|run| seen.insert((run.workflow_id, run.event.clone())));

        let mut checks = Vec::new();
        for run in runs {
            let path = ["actions", "runs", &run.id.to_string(), "jobs"];
            let jobs = self.all_pages(Call::get(), &path, |page: Jobs| page.jobs).await?;
            checks.extend(jobs.into_iter().map(|job| Check {
                name: job.name,
                state: CheckState::of(job.conclusion.as_deref()),
                url: job.html_url,
                job: Some(job.id),
            }));
        }
        Ok(checks)
    }

    async fn statuses_on(&self, commit: &CommitId) -> Result<Vec<Check>> {
        let path = ["commits", &commit.0, "status"];
        let statuses = self
            .all_pages(Call::get(), &path, |page: Statuses| page.statuses)
            .await?;
        let checks = statuses.into_iter().map(|status| Check {
            name: status.context,
            state: CheckState::of(Some(&status.state)),
            url: status.target_url,
            job: None,
        });
        Ok(checks.collect())
    }
}
