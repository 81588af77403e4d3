//! Where text that was taken back can still be read.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::model::ids::{CommitId, ItemNumber};

/// A status comment has this many links of one kind at most.
const MOST_LINKS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remnant {
    /// The item that the text was taken back from.
    pub origin: ItemNumber,
    /// The item that has the place, or whose branch has.
    pub item: ItemNumber,
    pub kind: RemnantKind,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemnantKind {
    Title,
    Description,
    /// An agent's comment or review.
    Reply,
    /// A person's or a bot's.
    Quote,
    Commit,
    File,
    /// Work in the worktree that GitHub does not have.
    Unpushed,
}

/// A remnant in a worktree's history or files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkRemnant {
    pub origin: ItemNumber,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Work {
    Commit(CommitId),
    /// The head of the branch, and a path in it.
    File(CommitId, String),
    Unpushed,
}

impl WorkRemnant {
    /// `item` is the one whose worktree has it, and `item_url` ends in `/issues/N` or `/pull/N`.
    pub fn on(&self, item: ItemNumber, item_url: &str) -> Remnant {
        const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'.')
            .remove(b'-')
            .remove(b'_');
        let repository = item_url.rsplitn(3, '/').last().unwrap_or_default();
        let (kind, url) = match &self.work {
            Work::Commit(commit) => (RemnantKind::Commit, format!("{repository}/commit/{}", commit.0)),
            Work::File(head, path) => {
                let path = utf8_percent_encode(path, IN_PATH);
                (RemnantKind::File, format!("{repository}/blob/{}/{path}", head.0))
            }
            Work::Unpushed => (RemnantKind::Unpushed, item_url.to_owned()),
        };
        Remnant {
            origin: self.origin,
            item,
            kind,
            url,
        }
    }
}

/// The status comment's paragraph. It holds only links, so it never repeats the text.
pub fn notice(remnants: &BTreeSet<Remnant>) -> Option<String> {
    if remnants.is_empty() {
        return None;
    }
    let mut places: BTreeMap<(RemnantKind, ItemNumber), BTreeSet<&str>> = BTreeMap::new();
    for remnant in remnants {
        places
            .entry((remnant.kind, remnant.item))
            .or_default()
            .insert(&remnant.url);
    }
    let mut lines = vec!["**Text that was taken back can still be read** in:\n".to_owned()];
    lines.extend(
        places
            .iter()
            .map(|((kind, item), urls)| format!("- {}", kind.describe(*item, urls))),
    );
    lines.push(
        "\nBraid deletes nothing on GitHub, and rewrites no history. If it was a secret, replace it.".into(),
    );
    Some(lines.join("\n"))
}

impl RemnantKind {
    fn describe(self, item: ItemNumber, urls: &BTreeSet<&str>) -> String {
        let first = urls.first().copied().unwrap_or_default();
        let numbered = urls.iter().take(MOST_LINKS).zip(1..);
        let mut links = numbered
            .map(|(url, number)| format!("[{number}]({url})"))
            .collect::<Vec<_>>()
            .join(", ");
        if urls.len() > MOST_LINKS {
            links += &format!(" and {} more", urls.len() - MOST_LINKS);
        }
        match self {
            Self::Title => format!("[the title]({first}) of #{item}"),
            Self::Description => format!("[the description]({first}) of #{item}"),
            Self::Reply => format!("the agent's replies on #{item}: {links}"),
            Self::Quote => {
                format!("other comments on #{item}, where the agent can read a person's quote too: {links}")
            }
            Self::Commit => format!("commits on the branch of #{item}: {links}"),
            Self::File => format!("files on the branch of #{item}: {links}"),
            Self::Unpushed => format!("work for #{item} that the agent has not pushed"),
        }
    }
}
