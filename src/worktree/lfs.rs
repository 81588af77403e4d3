//! Git LFS. Braid never downloads large files, so they are checked out as pointer files.

use std::path::Path;

use super::access::setting;
use super::layout::Layout;

/// Turns off a filter that the operator's or the system's configuration requires.
const NO_FILTER: &str = "[filter \"lfs\"]\nrequired = false\nprocess =\nclean =\nsmudge =\n";

/// What a worktree's configuration needs. `git lfs install` leaves a required filter behind, and if the program is
/// not on this `PATH`, as is common for a service, that filter fails every checkout and the agent's `git status`.
pub(super) fn config() -> &'static str {
    if which::which("git-lfs").is_ok() {
        ""
    } else {
        NO_FILTER
    }
}

/// The filter that `git lfs install` puts in the operator's home, for a session that cannot see that home.
pub(super) fn filter_settings(layout: &Layout) -> Vec<(String, String)> {
    if !is_in_use(layout) {
        return Vec::new();
    }
    vec![
        setting("filter.lfs.process", "git-lfs filter-process"),
        setting("filter.lfs.clean", "git-lfs clean -- %f"),
        setting("filter.lfs.smudge", "git-lfs smudge -- %f"),
        setting("filter.lfs.required", "true"),
    ]
}

/// Its filter makes this folder when it checks a file out.
fn is_in_use(layout: &Layout) -> bool {
    layout.lfs_storage().exists()
}

/// Git LFS uploads from a hook, which it cannot install for itself inside a sandbox.
pub(super) async fn install_hooks(layout: &Layout, tree: &Path) {
    if !is_in_use(layout) {
        return;
    }
    let hooks = layout.git_dir.join("hooks");
    let git = layout
        .git_in(tree)
        .setting("core.hooksPath", &hooks.to_string_lossy());
    if let Err(error) = git.run(&["lfs", "update"]).await {
        tracing::warn!(%error, "Git LFS has no hooks in a worktree, so a push there may lack its large files");
    }
}
