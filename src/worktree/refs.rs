//! A worktree's copies of GitHub's branches and tags.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::Result;
use super::layout::Layout;
use crate::model::ids::CommitId;

/// The argument that makes `git for-each-ref` print what [`parse`] reads. So does `git ls-remote`.
pub(super) const FORMAT: &str = "--format=%(objectname) %(refname)";

/// Each ref's full name, and what it points at.
pub(super) type Refs = BTreeMap<String, CommitId>;

pub(super) fn parse(listing: &str) -> Refs {
    let pairs = listing.lines().filter_map(|line| line.split_once([' ', '\t']));
    pairs
        .map(|(id, name)| (name.to_owned(), CommitId(id.to_owned())))
        .collect()
}

pub(super) fn remote_branch(name: &str) -> String {
    format!("refs/remotes/origin/{name}")
}

pub(super) async fn read(layout: &Layout) -> Result<Refs> {
    let listing = layout
        .git()
        .run(&["for-each-ref", FORMAT, "refs/remotes", "refs/tags"])
        .await?;
    Ok(parse(&listing))
}

/// Makes the `wanted` refs so, given the `current` ones. It starts no process if they are so already.
pub(super) async fn update(layout: &Layout, current: &Refs, wanted: &Refs) -> Result<()> {
    let new_names: Vec<_> = wanted
        .keys()
        .filter(|name| !current.contains_key(*name))
        .collect();
    let in_the_way = current
        .keys()
        .filter(|old| new_names.iter().any(|new| clash(old, new)));
    apply(
        layout,
        in_the_way.map(|name| format!("delete {name}\n")).collect(),
    )
    .await?;

    let outdated = wanted
        .iter()
        .filter(|(name, commit)| current.get(*name) != Some(commit));
    apply(
        layout,
        outdated
            .map(|(name, commit)| format!("update {name} {}\n", commit.0))
            .collect(),
    )
    .await
}

pub(super) async fn set(layout: &Layout, refs: &Refs) -> Result<()> {
    update(layout, &Refs::new(), refs).await
}

/// Whether two refs cannot both exist, as with `fix` and `fix/typo`.
pub(super) fn clash(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

async fn apply(layout: &Layout, commands: String) -> Result<()> {
    if commands.is_empty() {
        return Ok(());
    }
    let update = ["update-ref", "--no-deref", "-m", "braid: bind", "--stdin"];
    layout.git().input(commands).run(&update).await?;
    Ok(())
}
