//! Looks through a worktree's commits and changes for text that was taken back. It changes nothing.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::error::{At, Result};
use super::files;
use super::layout::Layout;
use super::status::ChangeKind;
use crate::forgetting::{Lost, Work, WorkRemnant};
use crate::model::ids::CommitId;
use crate::model::time::{HOUR, Time};

/// GitHub lists no more of a pull request's commits either.
const MOST_COMMITS: &str = "--max-count=250";
const LARGEST_UNTRACKED_BYTES: u64 = 1 << 20;

/// Only added lines, each after a `>`, which no line of a header begins with.
const PATCH: [&str; 7] = [
    "--patch",
    "--unified=0",
    "--output-indicator-new=>",
    "--dst-prefix=b/",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
];
/// A header of `\x01`, the id and the date, and then the message with each line indented. The header cannot begin with
/// a zero byte, because git drops the rest of it when it indents.
const COMMIT: &str = "--format=%x01%H %at%n%w(0,1,1)%B";
const DEFAULT_BRANCH: &str = "refs/remotes/origin/HEAD";

/// A line that a commit or a change brought in.
struct Added<'a> {
    commit: Option<&'a str>,
    at: Time,
    /// `None` in a commit's message.
    path: Option<&'a str>,
    text: &'a str,
}

pub async fn find(worktree: &Path, lost: &Lost) -> Result<BTreeSet<WorkRemnant>> {
    let layout = Layout::of(worktree)?;
    let Some(record) = layout.record()?.filter(|_| !lost.is_empty()) else {
        return Ok(BTreeSet::new());
    };
    layout.tidy()?;
    let mut found = pushed(&layout, &record.tracking_ref, lost).await?;
    let commits = log(&layout, &["--all", "--not", "--remotes"]).await?;
    let unpushed = commits + &diff(&layout, "HEAD").await?;
    let untracked = untracked_text(&layout).await?;
    for line in added_lines(&unpushed)
        .map(|line| line.text)
        .chain(untracked.lines())
    {
        let origins = lost.origins(line, Time::LATEST);
        found.extend(origins.into_iter().map(|origin| WorkRemnant {
            origin,
            work: Work::Unpushed,
        }));
    }
    Ok(found)
}

async fn pushed(layout: &Layout, branch: &str, lost: &Lost) -> Result<BTreeSet<WorkRemnant>> {
    let (mut found, mut paths) = (BTreeSet::new(), BTreeSet::new());
    let commits = log(layout, &[branch, "--not", DEFAULT_BRANCH]).await?;
    for line in added_lines(&commits) {
        let Some(commit) = line.commit else { continue };
        // The commit was dated by this machine's clock, and the text by GitHub's.
        for origin in lost.origins(line.text, line.at + HOUR) {
            paths.extend(line.path);
            found.insert(WorkRemnant {
                origin,
                work: Work::Commit(CommitId(commit.to_owned())),
            });
        }
    }
    if paths.is_empty() {
        return Ok(found);
    }
    let head = CommitId(
        layout
            .git()
            .run(&["rev-parse", "--verify", branch])
            .await?
            .trim()
            .to_owned(),
    );
    let changes = diff(layout, &format!("{DEFAULT_BRANCH}...{branch}")).await?;
    for line in added_lines(&changes) {
        // A link to a file that has the text in its name would repeat it.
        let Some(path) = line.path.filter(|path| paths.contains(path) && !lost.is_in(path)) else {
            continue;
        };
        for origin in lost.origins(line.text, Time::LATEST) {
            found.insert(WorkRemnant {
                origin,
                work: Work::File(head.clone(), path.to_owned()),
            });
        }
    }
    Ok(found)
}

async fn log(layout: &Layout, revisions: &[&str]) -> Result<String> {
    let options = [
        "log",
        "--ignore-missing",
        "--no-show-signature",
        MOST_COMMITS,
        COMMIT,
    ];
    let git = layout.git().setting("core.quotePath", "false");
    git.run(&[&options[..], &PATCH, revisions, &["--"]].concat())
        .await
}

async fn diff(layout: &Layout, revisions: &str) -> Result<String> {
    let git = layout.git().setting("core.quotePath", "false");
    git.run(&[&["diff", "--ignore-submodules"][..], &PATCH, &[revisions, "--"]].concat())
        .await
}

async fn untracked_text(layout: &Layout) -> Result<String> {
    let mut text = String::new();
    for change in layout.status().await?.changes {
        let file = layout.tree.join(&change.path);
        let is_small_file = |about: fs::Metadata| about.is_file() && about.len() <= LARGEST_UNTRACKED_BYTES;
        if change.kind == ChangeKind::Untracked && files::metadata(&file)?.is_some_and(is_small_file) {
            text.extend([&String::from_utf8_lossy(&fs::read(&file).at(&file)?), "\n"]);
        }
    }
    Ok(text)
}

fn added_lines(output: &str) -> impl Iterator<Item = Added<'_>> {
    let (mut commit, mut at, mut path) = (None, Time::LATEST, None);
    output.lines().filter_map(move |line| {
        if let Some((id, seconds)) = line
            .strip_prefix('\x01')
            .and_then(|header| header.split_once(' '))
        {
            let seconds: u32 = seconds.parse().unwrap_or(u32::MAX);
            (commit, at, path) = (Some(id), Time(i64::from(seconds) * 1000), None);
        } else if let Some(name) = line.strip_prefix("+++ ") {
            // Git quotes a name that has a control character, and such a file gets no link of its own.
            path = name.strip_prefix("b/").map(|name| name.trim_end_matches('\t'));
        }
        let text = line.strip_prefix(['>', ' '])?;
        Some(Added {
            commit,
            at,
            path,
            text,
        })
    })
}
