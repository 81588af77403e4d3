//! One page of a list or a search.

use serde::Deserialize;
use serde_json::Value;

use super::{Actor, Rename, Sighted, account, state};
use crate::model::ids::ItemNumber;
use crate::model::list::{Findings, Found};
use crate::model::snapshot::{Edit, Text};
use crate::model::time::Time;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    number: ItemNumber,
    url: String,
    title: String,
    created_at: Time,
    #[serde(alias = "pullState")]
    issue_state: String,
    repository: Home,
    author: Option<Actor>,
    labels: Option<Sighted<Label>>,
    #[serde(alias = "pullRenames")]
    renames: Sighted<Rename>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Home {
    database_id: u64,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// A search can be worded to reach other repositories, whose items are dropped here.
pub(in crate::github) fn findings(page: &Value, repository_id: Option<u64>) -> serde_json::Result<Findings> {
    let entries = Sighted::<Entry>::deserialize(page)?.visible();
    let ours = entries.filter(|entry| Some(entry.repository.database_id) == repository_id);
    Ok(Findings {
        items: ours.map(Entry::translate).collect(),
        has_more: page["pageInfo"]["hasNextPage"] == true,
    })
}

impl Entry {
    fn translate(self) -> Found {
        let labels = self.labels.into_iter().flat_map(Sighted::visible);
        Found {
            number: self.number,
            url: self.url,
            state: state(&self.issue_state),
            title: Text {
                body: self.title,
                author: account(self.author),
                created_at: self.created_at,
                edit: self.renames.visible().last().map(Edit::from),
            },
            labels: labels.map(|label| label.name).collect(),
        }
    }
}
