//! Looking for Issues or pull requests.

use serde::{Deserialize, Serialize};

use super::ids::{ItemKind, ItemNumber};
use super::snapshot::{State, Text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    pub kind: ItemKind,
    pub state: StateFilter,
    /// An item must have all of them.
    pub labels: Vec<String>,
    /// In the syntax of GitHub's search.
    pub search: Option<String>,
    /// At most 100.
    pub limit: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum StateFilter {
    Open,
    // As on GitHub, this includes what is merged.
    Closed,
    Merged,
    All,
}

/// One item that a filter found. Its title has not been judged.
#[derive(Clone, Debug)]
pub struct Found {
    pub number: ItemNumber,
    pub url: String,
    pub state: State,
    pub title: Text,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub items: Vec<Found>,
    pub has_more: bool,
}
