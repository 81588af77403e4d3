//! Makes Issues and their relationships, and finds one again whose making had no answer.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::error::unless_gone;
use super::transport::Call;
use super::{Client, Error, ErrorKind, Result};
use crate::context::marker::Marker;
use crate::model::ids::ItemNumber;
use crate::model::snapshot::Account;
use crate::model::time::Time;
use crate::model::write::{NewIssue, Receipt};

#[derive(Deserialize)]
struct Issue {
    id: u64,
    number: ItemNumber,
    html_url: String,
    body: Option<String>,
    user: Option<Account>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Client {
    /// The names of the repository's labels.
    pub async fn labels(&self) -> Result<Vec<String>> {
        let labels: Vec<Label> = self.all_pages(Call::get(), &["labels"], |page| page).await?;
        Ok(labels.into_iter().map(|label| label.name).collect())
    }

    pub(super) async fn create_issue(&self, new: &NewIssue) -> Result<Receipt> {
        let mut request = json!({ "title": new.title, "body": new.body });
        if let Some(parent) = new.parent {
            request["parent_issue_id"] = self.issue_id(parent).await?.into();
        }
        let issue: Issue = self.rest(Call::post(request), &["issues"]).await?.json()?;
        Ok(issue.into())
    }

    /// The Issue that `author` has made with this marker, among those that have changed since then.
    pub async fn find_issue(
        &self,
        marker: &Marker,
        author: &Account,
        since: Time,
    ) -> Result<Option<Receipt>> {
        let call = Call::get()
            .with("state", "all")
            .with("since", since.whole_seconds());
        let call = call.with("sort", "created").with("direction", "asc");
        let is_it = |issue: &Issue| {
            let is_authors = issue.user.as_ref().is_some_and(|user| user.is(&author.login));
            is_authors && issue.body.as_deref().and_then(Marker::find).as_ref() == Some(marker)
        };
        let issues = self.all_pages(call, &["issues"], |page: Vec<Issue>| page).await?;
        Ok(issues.into_iter().find(is_it).map(Receipt::from))
    }

    /// It looks first, so it is safe to repeat.
    pub(super) async fn add_blocker(&self, issue: ItemNumber, blocker: ItemNumber) -> Result<()> {
        let id = self.issue_id(blocker).await?;
        let path = ["issues", &issue.to_string(), "dependencies", "blocked_by"];
        let present = self
            .all_pages(Call::get(), &path, |page: Vec<Issue>| page)
            .await?;
        if present.iter().any(|present| present.id == id) {
            return Ok(());
        }
        self.rest(Call::post(json!({ "issue_id": id })), &path)
            .await
            .map(drop)
    }

    /// The id by which GitHub's relationships name an Issue. A pull request can be in none.
    async fn issue_id(&self, number: ItemNumber) -> Result<u64> {
        let answer = unless_gone(self.rest(Call::get(), &["issues", &number.to_string()]).await)?;
        match answer.map(|answer| answer.json::<Issue>()).transpose()? {
            Some(issue) if issue.pull_request.is_none() => Ok(issue.id),
            _ => Err(Error::new(
                ErrorKind::Refused,
                format!("#{number} is no Issue of this repository"),
            )),
        }
    }
}

impl From<Issue> for Receipt {
    fn from(issue: Issue) -> Self {
        Self {
            url: issue.html_url,
            comment: None,
            number: Some(issue.number),
        }
    }
}
