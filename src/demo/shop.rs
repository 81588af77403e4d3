//! The demo's repository: its one Issue, and the check that runs on its pull requests.

use std::convert::Infallible;
use std::time::Duration;

use super::standin::{Outcome, StandIn};
use crate::model::ids::ItemNumber;

pub const GREETER: &str = "src/greet.sh";
pub const CHECK: &str = "portable-shell";
/// What the check refuses.
pub const BASHISM: &str = "[[";

pub fn open_issue(github: &StandIn) -> ItemNumber {
    let body = format!("With no name, `sh {GREETER}` prints `Hello,` and trails off. It needs a fallback.");
    github
        .by("maintainer")
        .open_issue("Nameless customers get half a greeting", &body)
}

/// Checks every new head of a pull request, taking `duration` over each.
pub async fn run_checks(github: &StandIn, duration: Duration) -> Infallible {
    let actions = github.by("github-actions[bot]");
    loop {
        let unchecked = github.until(|state| {
            let mut heads = state
                .items()
                .filter_map(|item| Some(&item.pull.as_ref()?.head_sha));
            heads.find(|head| state.checks(head).is_empty()).cloned()
        });
        let head = unchecked.await;
        actions.report_check(&head, CHECK, Outcome::Pending, "Reading the scripts.");
        tokio::time::sleep(duration).await;
        let (outcome, log) = lint(&github.file(&head, GREETER).unwrap_or_default());
        actions.report_check(&head, CHECK, outcome, &log);
    }
}

/// It only reads the script. Running it would let a real agent's code out of its sandbox.
fn lint(script: &str) -> (Outcome, String) {
    match script.lines().position(|line| line.contains(BASHISM)) {
        Some(index) => (
            Outcome::Failure,
            format!("{GREETER}:{}: {BASHISM} is not POSIX sh", index + 1),
        ),
        None => (Outcome::Success, format!("{GREETER}: ok")),
    }
}
