//! What `git status` says of a worktree. Pure.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::model::ids::CommitId;

/// Looking inside a submodule would run git under that submodule's configuration, so its files are ignored.
pub(super) const ARGUMENTS: [&str; 8] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "--untracked-files=all",
    "--ignore-submodules=dirty",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Status {
    /// `None` on a branch that has no commit yet.
    pub head: Option<CommitId>,
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChangeKind {
    /// The index differs from `HEAD`, or holds a conflict.
    Staged,
    /// Only the content of an ordinary file differs from the index.
    Content,
    /// The file was deleted, or its mode or type differs from the index.
    Other,
    /// A filled submodule is at another commit than the index names.
    Submodule,
    Untracked,
}

impl Status {
    pub fn parse(report: &[u8]) -> Self {
        let mut status = Self::default();
        for entry in report.split(|byte| *byte == 0) {
            let text = String::from_utf8_lossy(entry);
            if let Some(id) = text.strip_prefix("# branch.oid ") {
                status.head = (id != "(initial)").then(|| CommitId(id.to_owned()));
            } else if let Some(name) = text.strip_prefix("# branch.head ") {
                status.branch = (name != "(detached)").then(|| name.to_owned());
            } else {
                status.changes.extend(Change::parse(entry));
            }
        }
        status
    }
}

impl Change {
    fn parse(entry: &[u8]) -> Option<Self> {
        let field_count = match entry.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let fields: Vec<_> = entry.splitn(field_count, |byte| *byte == b' ').collect();
        let kind = match fields.as_slice() {
            [b"?", _] => ChangeKind::Untracked,
            [b"1", b".M", [b'S', ..], ..] => ChangeKind::Submodule,
            [b"1", b".M", _, _, b"100644", b"100644", ..] => ChangeKind::Content,
            [b"1", b".M", _, _, b"100755", b"100755", ..] => ChangeKind::Content,
            [b"1", [b'.', _], ..] => ChangeKind::Other,
            _ => ChangeKind::Staged,
        };
        Some(Self {
            path: OsStr::from_bytes(fields.last()?).into(),
            kind,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Change, ChangeKind, Status};

    #[test]
    fn each_entry_gives_its_kind_and_its_whole_name() {
        for (fields, kind) in [
            ("?", ChangeKind::Untracked),
            ("1 .M N... 100644 100644 100644 a a", ChangeKind::Content),
            ("1 .M N... 100644 100644 100755 a a", ChangeKind::Other),
            ("1 .D N... 100644 100644 000000 a a", ChangeKind::Other),
            ("1 .M SC.. 160000 160000 160000 a a", ChangeKind::Submodule),
            ("1 MM N... 100644 100644 100644 a b", ChangeKind::Staged),
            ("u UU N... 100644 100644 100644 100644 a b c", ChangeKind::Staged),
        ] {
            let report = format!("# branch.oid (initial)\0# branch.head (detached)\0{fields} a b\nc\0");
            let changes = vec![Change {
                path: "a b\nc".into(),
                kind,
            }];
            assert_eq!(
                Status::parse(report.as_bytes()),
                Status {
                    head: None,
                    branch: None,
                    changes
                }
            );
        }
    }
}
