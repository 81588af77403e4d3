//! What the repository's rulesets would stop: making a branch, pushing to it, or merging it.

use anyhow::Result;

use super::{Finding, Report};
use crate::config::Config;
use crate::github::rules::Rule;
use crate::github::{self, Client, Identity};
use crate::model::ids::ItemKind;

/// It stands for every branch that `braid gh pr ensure` makes.
const WORK_BRANCH: &str = "braid/issue-1";
const EXEMPT: &str = "leave `braid/**` out of the ruleset, or add Braid's account to its bypass list";

/// What decides whether a rule is in the way.
#[derive(Clone, Copy)]
struct Setup {
    /// GitHub signs a commit that an App makes through the API, and none that a person makes there.
    acts_as_app: bool,
    has_signing_key: bool,
}

pub async fn check(report: &mut Report, config: &Config, client: &Client, identity: &Identity) -> Result<()> {
    let setup = Setup {
        acts_as_app: identity.me.is_bot(),
        has_signing_key: config
            .profile_for(ItemKind::Pr)
            .is_some_and(|profile| profile.signing_key.is_some()),
    };
    let on_work = client.rules_on(WORK_BRANCH).await;
    let on_base = client.rules_on(&identity.default_branch).await;
    report.add(
        "branch rules",
        summarize(&on_work, "making a branch", branch_obstacle),
    )?;
    report.add(
        "push rules",
        summarize(&on_work, "a push", |rule| push_obstacle(rule, setup)),
    )?;
    report.add(
        "merge rules",
        summarize(&on_base, "a merge", |rule| merge_obstacle(rule, setup)),
    )
}

/// One finding for all the rules that are in the way of `action`, as grave as the gravest of them.
fn summarize(
    rules: &github::Result<Option<Vec<Rule>>>,
    action: &str,
    obstacle: impl Fn(&Rule) -> Option<Finding>,
) -> Finding {
    let rules = match rules {
        Ok(Some(rules)) => rules,
        Ok(None) => return Finding::skipped("GitHub shows no rulesets on this server or plan"),
        Err(error) => return Finding::failed(error, "check the network, and try again"),
    };
    let findings = rules.iter().filter_map(|rule| {
        let finding = obstacle(rule)?;
        Some(Finding {
            detail: format!("ruleset `{}` {}", rule.ruleset, finding.detail),
            ..finding
        })
    });
    findings
        .reduce(Finding::and)
        .unwrap_or_else(|| Finding::ok(format!("no ruleset stops {action}")))
}

fn branch_obstacle(rule: &Rule) -> Option<Finding> {
    match rule.kind.as_str() {
        "creation" => Some(Finding::failed(format!("forbids creating {WORK_BRANCH}"), EXEMPT)),
        "branch_name_pattern" => match rule.parameters.accepts(WORK_BRANCH) {
            Some(true) => None,
            Some(false) => Some(Finding::failed(format!("refuses the name {WORK_BRANCH}"), EXEMPT)),
            None => Some(Finding::warning(
                format!(
                    "checks names such as {WORK_BRANCH} against `{}`",
                    rule.parameters.pattern
                ),
                format!("if that refuses it, {EXEMPT}"),
            )),
        },
        _ => None,
    }
}

fn push_obstacle(rule: &Rule, setup: Setup) -> Option<Finding> {
    match rule.kind.as_str() {
        "update" => Some(Finding::failed(
            format!("forbids pushing to {WORK_BRANCH}"),
            EXEMPT,
        )),
        // Each of these must be met before a commit reaches the branch, which a direct push cannot do.
        "pull_request"
        | "merge_queue"
        | "required_status_checks"
        | "required_deployments"
        | "workflows"
        | "code_scanning" => Some(Finding::failed(
            format!("allows no direct push to {WORK_BRANCH} ({})", rule.kind),
            EXEMPT,
        )),
        "required_signatures" => unsigned(setup).map(|(detail, remedy)| Finding::failed(detail, remedy)),
        "non_fast_forward" => Some(Finding::warning(
            "forbids force pushes, so the agent cannot rebase",
            EXEMPT,
        )),
        "required_linear_history" => Some(Finding::warning(
            "forbids merge commits, so the agent cannot merge the base in",
            EXEMPT,
        )),
        _ => commit_obstacle(rule),
    }
}

/// Reviews and checks are left out: they are what people expect of any pull request.
fn merge_obstacle(rule: &Rule, setup: Setup) -> Option<Finding> {
    let needs_approval = rule.parameters.required_approving_review_count > 0;
    match rule.kind.as_str() {
        "update" => Some(Finding::warning(
            "lets only those on its bypass list merge",
            "have one of them merge the agent's pull requests",
        )),
        "required_signatures" => unsigned(setup).map(|(detail, remedy)| Finding::warning(detail, remedy)),
        "pull_request" if needs_approval && !setup.acts_as_app => Some(Finding::warning(
            "needs an approval, which you cannot give, as the agent's pull requests are your own",
            "ask someone else to approve them, or run `braid setup --app`",
        )),
        _ => commit_obstacle(rule),
    }
}

/// Which commits would be unsigned, and the remedy.
fn unsigned(setup: Setup) -> Option<(&'static str, &'static str)> {
    match setup {
        Setup {
            acts_as_app: true,
            has_signing_key: true,
        } => None,
        Setup {
            acts_as_app: true,
            has_signing_key: false,
        } => Some((
            "needs signed commits, and the agent's are unsigned",
            "set `signing_key` and `commit_email` in the profile for pull requests",
        )),
        Setup {
            acts_as_app: false,
            has_signing_key: true,
        } => Some((
            "needs signed commits, and GitHub signs the empty one that opens a pull request only for an App",
            "run `braid setup --app`, or open the pull request yourself and mention Braid there",
        )),
        Setup {
            acts_as_app: false,
            has_signing_key: false,
        } => Some((
            "needs signed commits, and neither the agent's nor the empty one that opens a pull request is signed",
            "set `signing_key` and `commit_email` in the profile for pull requests, and run `braid setup --app`",
        )),
    }
}

/// Whether these rules stop anything depends on the commits that the agent makes.
fn commit_obstacle(rule: &Rule) -> Option<Finding> {
    let (subject, remedy) = match rule.kind.as_str() {
        "commit_message_pattern" => ("messages", "say so in AGENTS.md or the profile's `instructions`"),
        "commit_author_email_pattern" | "committer_email_pattern" => (
            "addresses",
            "set the profile's `commit_email` to one that it accepts",
        ),
        "file_path_restriction" | "file_extension_restriction" | "max_file_size" | "max_file_path_length" => {
            return Some(Finding::warning(
                format!("limits the files in a commit ({})", rule.kind),
                "say so in AGENTS.md or the profile's `instructions`",
            ));
        }
        _ => return None,
    };
    Some(Finding::warning(
        format!("checks commit {subject} against `{}`", rule.parameters.pattern),
        remedy,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Outcome::{Failed, Warning};
    use super::*;

    #[test]
    fn each_rule_stops_what_github_says_that_it_does() {
        let app = Setup {
            acts_as_app: true,
            has_signing_key: false,
        };
        let signing_app = Setup {
            has_signing_key: true,
            ..app
        };
        let signing_person = Setup {
            acts_as_app: false,
            ..signing_app
        };
        let starts =
            |pattern, negate| json!({ "operator": "starts_with", "pattern": pattern, "negate": negate });
        let approval = json!({ "required_approving_review_count": 1 });
        // The outcomes are for a branch, a push and a merge.
        for (kind, parameters, setup, expected) in [
            ("creation", json!({}), app, [Some(Failed), None, None]),
            (
                "branch_name_pattern",
                starts("feature/", false),
                app,
                [Some(Failed), None, None],
            ),
            (
                "branch_name_pattern",
                starts("feature/", true),
                app,
                [None, None, None],
            ),
            (
                "branch_name_pattern",
                json!({ "operator": "regex" }),
                app,
                [Some(Warning), None, None],
            ),
            ("update", json!({}), app, [None, Some(Failed), Some(Warning)]),
            (
                "required_signatures",
                json!({}),
                app,
                [None, Some(Failed), Some(Warning)],
            ),
            ("required_signatures", json!({}), signing_app, [None, None, None]),
            (
                "required_signatures",
                json!({}),
                signing_person,
                [None, Some(Failed), Some(Warning)],
            ),
            ("pull_request", approval.clone(), app, [None, Some(Failed), None]),
            (
                "pull_request",
                approval.clone(),
                signing_person,
                [None, Some(Failed), Some(Warning)],
            ),
            (
                "commit_message_pattern",
                starts("fix", false),
                app,
                [None, Some(Warning), Some(Warning)],
            ),
            ("deletion", json!({}), app, [None, None, None]),
        ] {
            let rule: Rule =
                serde_json::from_value(json!({ "type": kind, "parameters": parameters })).unwrap();
            let found = [
                branch_obstacle(&rule),
                push_obstacle(&rule, setup),
                merge_obstacle(&rule, setup),
            ];
            assert_eq!(
                found.map(|finding| finding.map(|it| it.outcome)),
                expected,
                "{kind} {parameters}"
            );
        }
    }
}
