//! What `braid doctor --live` does in a person's place. Braid itself never opens a plain Issue, merges or deletes a branch.

use hyper::StatusCode;
use serde_json::json;

use super::error::unless_gone;
use super::pull::ref_path;
use super::transport::Call;
use super::{Client, Error, ErrorKind, Result};
use crate::model::ids::ItemNumber;
use crate::model::write::NewIssue;

/// What GitHub did when a poll was repeated with its ETag.
pub struct RepeatedPoll {
    pub was_not_modified: bool,
    /// How much of the rate budget the repeat used, if GitHub has one.
    pub cost: Option<u64>,
}

impl Client {
    pub async fn open_issue(&self, title: &str, body: &str) -> Result<ItemNumber> {
        let issue = NewIssue {
            title: title.into(),
            body: body.into(),
            parent: None,
            blocked_by: Vec::new(),
            labels: Vec::new(),
        };
        let number = self.create_issue(&issue).await?.number;
        number.ok_or_else(|| Error::new(ErrorKind::Refused, "GitHub gave the new Issue no number"))
    }

    pub async fn create_branch(&self, name: &str, from: &str) -> Result<()> {
        let missing = || {
            Error::new(
                ErrorKind::Refused,
                format!("the repository has no branch `{from}`: push a first commit"),
            )
        };
        let tip = self.tip(from).await?.ok_or_else(missing)?;
        let call = Call::post(json!({ "ref": format!("refs/heads/{name}"), "sha": tip }));
        self.rest(call, &["git", "refs"]).await.map(drop)
    }

    /// One that is not there counts as deleted.
    pub async fn delete_branch(&self, name: &str) -> Result<()> {
        if self.tip(name).await?.is_some() {
            unless_gone(self.rest(Call::delete(), &ref_path("refs", name)).await)?;
        }
        Ok(())
    }

    pub async fn merge(&self, pull: ItemNumber) -> Result<()> {
        let call = Call {
            method: hyper::Method::PUT,
            ..Call::post(json!({}))
        };
        self.rest(call, &["pulls", &pull.to_string(), "merge"])
            .await
            .map(drop)
    }

    pub async fn repeat_a_poll(&self) -> Result<RepeatedPoll> {
        let (call, path) = (
            Call::get()
                .with("sort", "updated")
                .with("direction", "desc")
                .with("per_page", 1),
            ["issues", "comments"],
        );
        let first = self.rest(call.clone(), &path).await?;
        let etag = first.header("etag").map(str::to_owned);
        let second = self.rest(Call { etag, ..call }, &path).await?;
        let [before, after] =
            [&first, &second].map(|answer| answer.header("x-ratelimit-remaining")?.parse::<u64>().ok());
        Ok(RepeatedPoll {
            was_not_modified: second.status == StatusCode::NOT_MODIFIED,
            cost: before
                .zip(after)
                .map(|(before, after)| before.saturating_sub(after)),
        })
    }
}
