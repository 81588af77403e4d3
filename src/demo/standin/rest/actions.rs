//! Workflow runs and their jobs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::ok;
use crate::demo::standin::model::{Check, Run};
use crate::demo::standin::server::{Call, Reply};
use crate::demo::standin::state::{Answer, State, id_of};

pub(super) fn runs(state: &State, call: &Call) -> Answer<Reply> {
    let sha = call.parameter("head_sha").unwrap_or_default();
    let runs: BTreeSet<Run> = state.checks(sha).into_iter().filter_map(run_of).collect();
    let runs = runs.into_iter().rev().map(|run| {
        json!({
            "id": run_id(sha, run),
            "workflow_id": run.workflow,
            "run_number": run.number,
            "event": "pull_request",
            "head_sha": sha,
        })
    });
    counted_page(call, "workflow_runs", runs.collect())
}

pub(super) fn jobs(state: &State, call: &Call, run: u64) -> Answer<Reply> {
    let mut jobs = Vec::new();
    for sha in state.checks.keys() {
        for check in state.checks(sha) {
            if run_of(check).is_some_and(|it| run_id(sha, it) == run) {
                let mut job = state.check_json(sha, check);
                job["html_url"] = job["details_url"].take();
                jobs.push(job);
            }
        }
    }
    counted_page(call, "jobs", jobs)
}

/// One page of a list that comes inside an object, beside its total.
pub(super) fn counted_page(call: &Call, key: &str, all: Vec<Value>) -> Answer<Reply> {
    let number = |name| call.parameter(name).and_then(|it| it.parse::<usize>().ok());
    let size = number("per_page").unwrap_or(30).clamp(1, 100);
    let skipped = number("page").unwrap_or(1).saturating_sub(1).saturating_mul(size);
    let page: Vec<_> = all.iter().skip(skipped).take(size).collect();
    ok(json!({ "total_count": all.len(), key: page }))
}

fn run_of(check: &Check) -> Option<Run> {
    check.job.as_ref().map(|job| job.run)
}

fn run_id(sha: &str, run: Run) -> u64 {
    id_of(&format!("{sha} {} {}", run.workflow, run.number))
}
