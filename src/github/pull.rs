//! Converges on one open pull request for a base and a head. Each step looks before it acts, so any run can finish
//! what another began.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::error::unless_gone;
use super::transport::Call;
use super::{Client, Error, ErrorKind, Result};
use crate::model::ids::{CommitId, ItemKind, ItemNumber, NodeId};
use crate::model::write::HeadUse;
use crate::writer::link::{self, Relation};

/// Enough rounds to outwait a list that lags behind a pull request which GitHub says exists.
const ROUNDS: u32 = 8;
const LAG_WAIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequestPlan {
    pub issue: ItemNumber,
    pub issue_node: NodeId,
    pub base: String,
    pub head: String,
    pub head_use: HeadUse,
    pub title: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pulled {
    pub number: ItemNumber,
    pub url: String,
}

#[derive(Deserialize)]
struct Pull {
    number: ItemNumber,
    node_id: NodeId,
    html_url: String,
    body: Option<String>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "ref")]
    name: String,
}

#[derive(Deserialize)]
struct Object {
    sha: CommitId,
}

/// A ref points at an object, and a commit at a tree.
#[derive(Deserialize)]
struct Pointer {
    #[serde(alias = "tree")]
    object: Object,
}

impl Client {
    /// The names of the branches that start with `prefix`.
    pub async fn branches_starting(&self, prefix: &str) -> Result<Vec<String>> {
        let refs: Vec<Head> = self
            .rest(Call::get(), &ref_path("matching-refs", prefix))
            .await?
            .json()?;
        let names = refs
            .iter()
            .filter_map(|found| found.name.strip_prefix("refs/heads/"));
        Ok(names.map(str::to_owned).collect())
    }

    pub async fn ensure_pull(&self, plan: &PullRequestPlan) -> Result<Pulled> {
        if plan.head == plan.base {
            let message = format!(
                "`{}` is the base branch: choose another head with --head",
                plan.head
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let pull = self.open_pull(plan).await?;
        self.link(plan, &pull).await?;
        Ok(Pulled {
            number: pull.number,
            url: pull.html_url,
        })
    }

    async fn open_pull(&self, plan: &PullRequestPlan) -> Result<Pull> {
        let mut draft = true;
        for _ in 0..ROUNDS {
            if let Some(pull) = self.find_pull(plan).await? {
                return Ok(pull);
            }
            let tip = match self.tip(&plan.head).await? {
                Some(tip) => tip,
                None => match self.start_branch(plan).await? {
                    Some(tip) => tip,
                    None => continue,
                },
            };
            let request = json!({ "title": plan.title, "body": plan.body, "head": plan.head, "base": plan.base, "draft": draft });
            match self.rest(Call::post(request), &["pulls"]).await {
                Ok(answer) => return answer.json(),
                Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
                Err(error) if error.says("no commits between") => self.advance_branch(plan, &tip).await?,
                Err(error) if error.says("already exists") => tokio::time::sleep(LAG_WAIT).await,
                Err(error) if draft && error.says("draft") => draft = false,
                Err(error) => {
                    let message = format!(
                        "the branch `{}` exists, but has no pull request: {error}",
                        plan.head
                    );
                    return Err(Error::new(ErrorKind::Refused, message));
                }
            }
        }
        Err(Error::new(
            ErrorKind::Transient,
            format!("GitHub does not yet list the pull request for `{}`", plan.head),
        ))
    }

    async fn find_pull(&self, plan: &PullRequestPlan) -> Result<Option<Pull>> {
        let head = plan.head.as_str();
        // The filter names the owner, who may have changed.
        let location = self.confirm().await?;
        let call = Call::get()
            .with("state", "open")
            .with("base", &plan.base)
            .with("head", format!("{}:{head}", location.owner_and_name().0));
        let pulls: Vec<Pull> = self.rest(call, &["pulls"]).await?.json()?;
        Ok(pulls
            .into_iter()
            .filter(|pull| pull.head.name == head)
            .min_by_key(|pull| pull.number))
    }

    pub(super) async fn tip(&self, branch: &str) -> Result<Option<CommitId>> {
        let answer = unless_gone(self.rest(Call::get(), &ref_path("ref", branch)).await)?;
        answer
            .map(|answer| Ok(answer.json::<Pointer>()?.object.sha))
            .transpose()
    }

    /// Makes the head, one empty commit ahead of the base. `None` if someone else made it first.
    async fn start_branch(&self, plan: &PullRequestPlan) -> Result<Option<CommitId>> {
        let missing = || {
            Error::new(
                ErrorKind::Refused,
                format!("the base branch `{}` does not exist: push it first", plan.base),
            )
        };
        let commit = self
            .empty_commit(plan, &self.tip(&plan.base).await?.ok_or_else(missing)?)
            .await?;
        let call = Call::post(json!({ "ref": format!("refs/heads/{}", plan.head), "sha": commit }));
        match self.rest(call, &["git", "refs"]).await {
            Err(error) if error.says("already exists") => Ok(None),
            made => made.map(|_| Some(commit)),
        }
    }

    /// `tip` was read before GitHub found the head empty, so a commit that has arrived since makes this fail
    /// rather than add a second one.
    async fn advance_branch(&self, plan: &PullRequestPlan, tip: &CommitId) -> Result<()> {
        if plan.head_use == HeadUse::AsItIs {
            let message = format!(
                "`{}` has no commits of its own, and Braid adds one only to a branch that it made or the Issue's \
                 Development branch: push a commit first, or give another --head",
                plan.head
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let call = Call::patch(json!({ "sha": self.empty_commit(plan, tip).await?, "force": false }));
        match self.rest(call, &ref_path("refs", &plan.head)).await {
            Err(error) if error.says("fast forward") || error.says("fast-forward") => Ok(()),
            moved => moved.map(drop),
        }
    }

    async fn empty_commit(&self, plan: &PullRequestPlan, parent: &CommitId) -> Result<CommitId> {
        let tree = self
            .rest(Call::get(), &["git", "commits", &parent.0])
            .await?
            .json::<Pointer>()?
            .object
            .sha;
        // Many repositories check every commit of a pull request against Conventional Commits.
        let message = format!("chore: start work on #{}", plan.issue);
        let commit = json!({ "message": message, "tree": tree, "parents": [parent] });
        Ok(self
            .rest(Call::post(commit), &["git", "commits"])
            .await?
            .json::<Object>()?
            .sha)
    }

    /// Gives the pull request the links that the plan's description has. One that Braid found, rather than opened, may
    /// lack their lines.
    async fn link(&self, plan: &PullRequestPlan, pull: &Pull) -> Result<()> {
        let closes = link::lines(&plan.body).any(|line| line.relation == Relation::Closes);
        if closes && self.link_on_github(plan, pull).await? {
            return Ok(());
        }
        let old = pull.body.as_deref().unwrap_or_default();
        let body = link::keep(&plan.body, old.to_owned());
        if body == old {
            return Ok(());
        }
        self.patch_item(pull.number, ItemKind::Pr, json!({ "body": body }))
            .await
    }

    /// The mutation links at once, where a keyword can take hours. Enterprise Server does not have it.
    async fn link_on_github(&self, plan: &PullRequestPlan, pull: &Pull) -> Result<bool> {
        match self
            .mutate("Link", json!({ "id": plan.issue_node, "pull": pull.node_id }))
            .await
        {
            Err(error) if error.kind() == ErrorKind::Refused => {
                tracing::debug!(%error, "linking by keyword");
                Ok(false)
            }
            // GraphQL may not yet know a pull request that REST has just made.
            Err(error) if error.kind() == ErrorKind::Gone => {
                let message = format!("cannot link #{} yet: {error}", pull.number);
                Err(Error::new(ErrorKind::Transient, message))
            }
            linked => linked.map(|()| true),
        }
    }
}

/// GitHub reads a branch under `ref` and changes it under `refs`.
pub(super) fn ref_path<'a>(collection: &'a str, branch: &'a str) -> Vec<&'a str> {
    ["git", collection, "heads"]
        .into_iter()
        .chain(branch.split('/'))
        .collect()
}
