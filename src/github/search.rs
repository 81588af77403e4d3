//! Lists and searches the repository's Issues or pull requests.

use serde_json::{Value, json};

use super::transport::unreadable;
use super::{Client, Error, ErrorKind, Result, wire};
use crate::model::ids::ItemKind;
use crate::model::list::{Filter, Findings, StateFilter};

/// Qualifiers that would add other repositories to a search.
const WIDENING: [&str; 4] = ["repo:", "org:", "user:", "owner:"];

impl Client {
    /// Without a search they are the newest, and GitHub's search, which lags by minutes, is not used.
    pub async fn list(&self, filter: &Filter) -> Result<Findings> {
        let page = if filter.search.is_some() || filter.labels.len() > 1 {
            self.search(filter).await?
        } else {
            self.newest(filter).await?
        };
        wire::findings(&page, self.location().id).map_err(|error| unreadable(&error, false))
    }

    /// These lists take any one of several labels for a match, so they are given one at most.
    async fn newest(&self, filter: &Filter) -> Result<Value> {
        let states: &[&str] = match (filter.state, filter.kind) {
            (StateFilter::Open, _) => &["OPEN"],
            (StateFilter::Closed | StateFilter::Merged, ItemKind::Issue) => &["CLOSED"],
            (StateFilter::Closed, ItemKind::Pr) => &["CLOSED", "MERGED"],
            (StateFilter::Merged, ItemKind::Pr) => &["MERGED"],
            (StateFilter::All, ItemKind::Issue) => &["OPEN", "CLOSED"],
            (StateFilter::All, ItemKind::Pr) => &["OPEN", "CLOSED", "MERGED"],
        };
        let mut variables = json!({ "first": filter.limit, "states": states });
        if !filter.labels.is_empty() {
            variables["labels"] = json!(filter.labels);
        }
        let operation = match filter.kind {
            ItemKind::Issue => "ListIssues",
            ItemKind::Pr => "ListPulls",
        };
        let mut repository = self
            .reading()
            .repository(operation, variables, &|text| text)
            .await?;
        Ok(repository["found"].take())
    }

    async fn search(&self, filter: &Filter) -> Result<Value> {
        let query = query(&self.confirm().await?.name, filter)?;
        let variables = json!({ "query": query, "first": filter.limit });
        let mut data = self
            .reading()
            .query("Search", variables, None, &|text| text)
            .await?;
        Ok(data["found"].take())
    }
}

fn query(repository: &str, filter: &Filter) -> Result<String> {
    let search = filter.search.as_deref().unwrap_or_default();
    let lower_case = search.to_lowercase();
    let mut words = lower_case.split(|c: char| c.is_whitespace() || c == '(');
    if words.any(|word| WIDENING.iter().any(|qualifier| word.starts_with(qualifier))) {
        let message = format!("only {repository} is searched: leave out repo:, org:, user: and owner:");
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let mut terms = vec![format!("repo:{repository} is:{}", filter.kind)];
    match filter.state {
        StateFilter::Open => terms.push("is:open".into()),
        StateFilter::Closed => terms.push("is:closed".into()),
        StateFilter::Merged => terms.push("is:merged".into()),
        StateFilter::All => {}
    }
    for label in &filter.labels {
        terms.push(format!(
            "label:\"{}\"",
            label.replace('\\', "\\\\").replace('"', "\\\"")
        ));
    }
    terms.push(search.to_owned());
    Ok(terms.join(" "))
}
