//! What a sandbox's file system is made of. [`plan`] decides, and is pure.
//!
//! A file has the same path inside as outside, so no path is ever translated.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::agent_session::Confinement;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub path: PathBuf,
    pub kind: Kind,
}

/// Of two mounts at one path, the later kind here wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// An empty folder, in memory.
    Empty,
    /// A symbolic link to this path.
    Link(PathBuf),
    Write,
    Read,
    /// This other file, read-only.
    ReadOther(PathBuf),
    /// Covers what a wider mount would show.
    Hidden,
}

impl Mount {
    pub fn new(path: impl Into<PathBuf>, kind: Kind) -> Self {
        Self {
            path: path.into(),
            kind,
        }
    }

    /// The mounts that apply `kind` to what `path` leads to, and let `path` lead there. None if it does not exist.
    pub fn resolve(path: &Path, kind: Kind) -> Vec<Self> {
        let Ok(real) = path.canonicalize() else {
            return Vec::new();
        };
        let mut mounts = Vec::new();
        if real != path && kind != Kind::Hidden {
            mounts.push(Self::new(path, Kind::Link(real.clone())));
        }
        mounts.push(Self::new(real, kind));
        mounts
    }

    pub fn resolve_all(paths: &Confinement) -> Vec<Self> {
        let lists = [
            (&paths.writable, Kind::Write),
            (&paths.read_only, Kind::Read),
            (&paths.denied, Kind::Hidden),
        ];
        let mut mounts = Vec::new();
        for (paths, kind) in lists {
            mounts.extend(paths.iter().flat_map(|path| Self::resolve(path, kind.clone())));
        }
        mounts
    }
}

/// Puts outer mounts before inner ones, and leaves out those that would change nothing or could not be made.
pub fn plan(mut wanted: Vec<Mount>) -> Vec<Mount> {
    wanted.sort_by(|a, b| (&a.path, &a.kind).cmp(&(&b.path, &b.kind)));
    wanted.dedup();
    let mut planned: Vec<Mount> = Vec::new();
    for mount in wanted {
        let around = planned.iter().rfind(|outer| mount.path.starts_with(&outer.path));
        if is_needed(&mount.kind, around.map(|outer| &outer.kind)) {
            planned.push(mount);
        }
    }
    planned
}

fn is_needed(kind: &Kind, around: Option<&Kind>) -> bool {
    let shows_real_files = matches!(around, Some(Kind::Read | Kind::Write));
    let is_behind_link = matches!(around, Some(Kind::Link(_)));
    match kind {
        Kind::Empty | Kind::Link(_) => !shows_real_files && !is_behind_link,
        Kind::Hidden => shows_real_files,
        Kind::Read => around != Some(&Kind::Read),
        // Even inside a writable folder, a mount keeps its own folder from being swapped for another.
        Kind::Write | Kind::ReadOther(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mounts(text: &str) -> Vec<Mount> {
        let parse = |word: &str| {
            let (kind, path) = word.split_once(':').unwrap();
            let kind = match kind {
                "empty" => Kind::Empty,
                "link" => Kind::Link("/real".into()),
                "write" => Kind::Write,
                "read" => Kind::Read,
                _ => Kind::Hidden,
            };
            Mount::new(path, kind)
        };
        text.split_whitespace().map(parse).collect()
    }

    #[test]
    fn the_narrowest_and_strictest_rule_is_mounted_last() {
        for (wanted, planned) in [
            ("read:/a/b write:/a", "write:/a read:/a/b"),
            ("read:/a write:/a", "write:/a read:/a"),
            ("read:/a/b read:/a read:/ab", "read:/a read:/ab"),
            ("hidden:/a/secret", ""),
            ("hidden:/a read:/a", "read:/a hidden:/a"),
            ("empty:/a hidden:/a/secret", "empty:/a"),
            (
                "read:/a/state/bin hidden:/a/state read:/a hidden:/a/state/key",
                "read:/a hidden:/a/state read:/a/state/bin",
            ),
            ("empty:/a read:/a link:/a/b", "empty:/a read:/a"),
            ("link:/a link:/a/b empty:/a/c", "link:/a"),
            ("write:/a write:/a/b write:/a", "write:/a write:/a/b"),
        ] {
            assert_eq!(plan(mounts(wanted)), mounts(planned), "{wanted}");
        }
    }
}
