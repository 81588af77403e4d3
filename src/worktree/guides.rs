//! The files in which a repository instructs agents, such as `AGENTS.md` and `CLAUDE.md`.
//!
//! Agent programs are kept from loading these themselves, because the worktree's copies may be a stranger's. Braid
//! reads them from a commit of the default branch, and gives every program the same ones.

use std::collections::{HashSet, VecDeque};
use std::path::{Component, Path, PathBuf};

use super::Source;
use super::binding::hex;
use super::error::{Error, Result};
use crate::model::ids::CommitId;

const MAX_BYTES: u64 = 256 << 10;
/// With this many files found, no more are looked for.
const MAX_FILES: usize = 64;
const NAMES: [&str; 4] = [
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
];
const RULES_FOLDER: &str = ".claude/rules";
/// Other programs' guides, which serve a repository that has none of those above.
const FALLBACK_NAMES: [&str; 2] = ["GEMINI.md", ".github/copilot-instructions.md"];

/// Where GitHub looks for a pull request's template, in its order.
const TEMPLATE_FOLDERS: [&str; 3] = [".github/", "", "docs/"];
const MAX_TEMPLATE_BYTES: u64 = 16 << 10;

struct Blob {
    id: String,
    bytes: u64,
}

impl Source {
    /// The guides at a commit that is here, with the files that they import by `@path`. Links within the commit are
    /// followed, and no text is given twice. A later file that does not fit is only named. The result is Markdown,
    /// with a heading for each file, and is empty if there is no guide.
    pub async fn guides(&self, commit: &CommitId) -> Result<String> {
        let mut pending = self.guide_paths(commit).await?;
        let mut seen = HashSet::new();
        let mut guides = Vec::new();
        let mut room = MAX_BYTES;
        while let Some(path) = pending.pop_front()
            && guides.len() < MAX_FILES
        {
            let Some(blob) = self.blob(commit, &path).await? else {
                continue;
            };
            if !seen.insert(blob.id.clone()) {
                continue;
            }
            if blob.bytes > room && guides.is_empty() {
                return Err(Error::GuideTooLarge {
                    path,
                    bytes: blob.bytes,
                    limit: MAX_BYTES,
                });
            }
            if blob.bytes > room {
                guides.push(format!(
                    "## {path}\n\nToo long to give here. Read it from `origin/HEAD`."
                ));
                continue;
            }
            room -= blob.bytes;
            let text = self.text(&blob).await?;
            pending.extend(imports(&path, &text).into_iter().take(MAX_FILES));
            guides.push(format!("## {path}\n\n{}", text.trim()));
        }
        guides.extend(self.pull_template(commit).await?);
        Ok(guides.join("\n\n"))
    }

    /// GitHub fills it in only on its own pages, so the agent is given it. Its comments are its instructions, and stay.
    async fn pull_template(&self, commit: &CommitId) -> Result<Option<String>> {
        let list = [
            "ls-tree",
            "-z",
            "--name-only",
            hex(commit)?,
            "--",
            ".",
            ".github/",
            "docs/",
        ];
        let listing = self.git().run(&list).await?;
        let find = |folder: &&str| {
            let name = format!("{folder}pull_request_template");
            let is_it = |path: &&str| {
                [".md", ".txt", ""]
                    .iter()
                    .any(|end| path.eq_ignore_ascii_case(&format!("{name}{end}")))
            };
            listing.split('\0').find(is_it)
        };
        let Some(path) = TEMPLATE_FOLDERS.iter().find_map(find) else {
            return Ok(None);
        };
        let text = match self.blob(commit, path).await? {
            Some(blob) if blob.bytes <= MAX_TEMPLATE_BYTES => self.text(&blob).await?,
            // It is too long, or a folder of several.
            _ => "Read it from `origin/HEAD`.".to_owned(),
        };
        Ok(Some(format!(
            "## {path}\n\nThe template for a pull request's description:\n\n{}",
            text.trim()
        )))
    }

    async fn text(&self, blob: &Blob) -> Result<String> {
        let text = self.git().run(&["cat-file", "blob", &blob.id]).await?;
        Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"))
    }

    async fn guide_paths(&self, commit: &CommitId) -> Result<VecDeque<String>> {
        let list = [
            "ls-tree",
            "-r",
            "-z",
            "--name-only",
            hex(commit)?,
            "--",
            RULES_FOLDER,
        ];
        let listing = self
            .git()
            .run(&[&list[..], &NAMES, &FALLBACK_NAMES].concat())
            .await?;
        let present: Vec<_> = listing.split('\0').collect();
        let is_rule = |path: &&str| path.starts_with(RULES_FOLDER) && path.ends_with(".md");

        let mut paths: Vec<_> = NAMES.into_iter().filter(|name| present.contains(name)).collect();
        if paths.contains(&"AGENTS.override.md") {
            paths.retain(|path| *path != "AGENTS.md");
        }
        paths.extend(present.iter().copied().filter(is_rule));
        if paths.is_empty() {
            paths.extend(FALLBACK_NAMES.into_iter().filter(|name| present.contains(name)));
        }
        Ok(paths.into_iter().map(str::to_owned).collect())
    }

    async fn blob(&self, commit: &CommitId, path: &str) -> Result<Option<Blob>> {
        let query = self.git().input(format!("{}:{path}\n", hex(commit)?));
        let answer = query
            .run(&["cat-file", "--batch-check", "--follow-symlinks"])
            .await?;
        let fields: Vec<_> = answer.trim_end().split(' ').collect();
        let [id, "blob", size] = fields[..] else {
            return Ok(None);
        };
        Ok(size.parse().ok().map(|bytes| Blob {
            id: id.to_owned(),
            bytes,
        }))
    }
}

/// The paths that a guide imports as Claude Code does: by a word that starts with `@`, outside code.
fn imports(guide: &str, text: &str) -> Vec<String> {
    let folder = Path::new(guide).parent().unwrap_or(Path::new(""));
    // Code is fenced by one or three backticks, so every second piece between backticks is prose.
    let prose = text.split('`').step_by(2);
    let words = prose.flat_map(str::split_whitespace);
    let names = words.filter_map(|word| word.strip_prefix('@'));
    let names = names.map(|name| name.trim_end_matches(['.', ',', ';', ':', ')']));
    names
        .filter_map(|name| within_repository(&folder.join(name)))
        .collect()
}

/// The path without `.` and `..`, unless it leads outside.
fn within_repository(path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    plain.to_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::imports;

    #[test]
    fn an_import_is_a_path_from_the_guide_that_stays_in_the_repository() {
        let text = "See @../docs/style.md, and @./local.md.\n`@code` me@example.com\n```\n@fenced\n```\n@/etc/passwd @../../up";
        assert_eq!(
            imports(".claude/CLAUDE.md", text),
            ["docs/style.md", ".claude/local.md"]
        );
    }
}
