//! What `braid gh` can ask to be shown, and the JSON of each answer.

use serde::{Deserialize, Serialize};

use crate::github::CheckState;
use crate::model::diff::ChangedFile;
use crate::model::ids::{CommitId, ItemNumber};
use crate::model::list::Filter;
use crate::model::snapshot::State;
use crate::reference::ItemReference;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Read {
    View(Option<ItemReference>),
    Diff(Option<ItemReference>),
    List(Filter),
    Checks {
        item: Option<ItemReference>,
        /// Only the checks of this name.
        job: Option<String>,
        logs: Logs,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Logs {
    None,
    /// The errors of the jobs that failed.
    Failed,
    Whole,
}

/// `braid context`, `braid gh issue view` and `braid gh pr view`.
#[derive(Debug, Serialize, Deserialize)]
pub struct View {
    pub item: ItemNumber,
    pub bytes: usize,
    pub context: String,
}

/// `braid gh pr diff`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
}

/// `braid gh issue list` and `braid gh pr list`.
#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub items: Vec<ListLine>,
    pub has_more: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListLine {
    pub number: ItemNumber,
    pub state: State,
    /// `None` if it is withheld.
    pub title: Option<String>,
    pub author: String,
    pub labels: Vec<String>,
    pub url: String,
}

/// `braid gh pr checks`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChecksReport {
    pub head: CommitId,
    pub checks: Vec<CheckLine>,
    /// Why the list may lack some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckLine {
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
    /// Its job's log, or the errors in it, if that was asked for.
    pub log: Option<String>,
}
