//! Makes a worktree, or brings one up to date without losing anything in it.

use std::fs;
use std::path::Path;

use secrecy::SecretString;

use super::binding::{Binding, hex};
use super::error::{At, Error, Result};
use super::layout::{Layout, NOTES, Record};
use super::{Source, Worktree, files};
use crate::ids::{CommitId, random_hex};

impl Source {
    /// Readies the worktree at `path` for a turn. It calls `token` only if it must fetch, and starts no process
    /// if the worktree has already caught up with the binding.
    pub async fn provision<Token, E>(
        &self,
        path: &Path,
        binding: &Binding,
        token: impl FnOnce() -> Token,
    ) -> Result<Worktree>
    where
        Token: Future<Output = Result<SecretString, E>>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        binding.check()?;
        fs::create_dir_all(files::parent(path)).at(path)?;
        let layout = Layout::of(path)?;
        let record = layout.record()?;
        let vacant = files::is_vacant(&layout.tree)?;
        let commit = binding.commit();
        let present = match &record {
            None if !vacant => return Err(Error::Occupied(layout.tree)),
            None => self.has(commit).await?,
            Some(record) => {
                layout.tidy()?;
                // What the agent has pushed is in its own repository, and need not be in the source.
                !files::is_vacant(self.path())?
                    && (record.bound.contains(commit) || layout.git().has_any(hex(commit)?).await?)
            }
        };
        if !present {
            let token = token().await.map_err(|error| Error::Token(error.into()))?;
            self.fetch(&token, binding).await?;
        }

        let mut record = match record {
            Some(record) => record,
            None => self.create_repository(&layout, binding).await?,
        };
        let config = binding.config(&self.clone_url, &record.branch);
        if files::read(&layout.binding_config())?.as_ref() != Some(&config) {
            files::replace(&layout.binding_config(), config)?;
        }
        if vacant {
            check_out(&layout).await?;
        }
        follow(&layout, &mut record, binding).await?;
        let notes = layout.tree.join(NOTES);
        if notes.symlink_metadata().is_err() {
            fs::create_dir(&notes).at(&notes)?;
        }
        let gets_credential = !binding.is_fork();
        Ok(Worktree { layout, clone_url: self.clone_url.clone(), branch: record.branch, gets_credential })
    }

    async fn create_repository(&self, layout: &Layout, binding: &Binding) -> Result<Record> {
        // Without a record, whatever is there was left by a creation or a removal that was cut short.
        files::remove_folder(&layout.control).await?;
        let objects = self.objects().await?;
        let ((), refs) = tokio::try_join!(layout.init(&objects), self.packed_refs())?;

        let item = files::parent(&layout.tree).file_name().unwrap_or_default().to_string_lossy();
        let (branch, tracking_ref) = (binding.local_branch(&item), binding.tracking_ref());
        files::create(&layout.git_dir.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        let others = refs
            .lines()
            .filter(|line| line.split_once(' ').is_some_and(|(_, name)| !clash(name, &tracking_ref)));
        files::create(
            &layout.git_dir.join("packed-refs"),
            others.flat_map(|line| [line, "\n"]).collect::<String>(),
        )?;
        let commit = binding.commit();
        set_refs(layout, &[&format!("refs/heads/{branch}"), &tracking_ref], commit).await?;

        let record =
            Record { branch, tracking_ref, bound: vec![commit.clone()], caught_up: true, advancing: None };
        layout.save(&record)?;
        Ok(record)
    }
}

/// Whether two refs cannot both exist, as with `fix` and `fix/typo`.
fn clash(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

async fn set_refs(layout: &Layout, names: &[&str], commit: &CommitId) -> Result<()> {
    let updates = names.iter().map(|name| format!("update {name} {}\n", commit.0)).collect();
    layout
        .git()
        .input(updates)
        .run(&["update-ref", "--no-deref", "-m", "braid: bind", "--stdin"])
        .await
        .map(drop)
}

/// Checks out `HEAD` elsewhere and then renames, so that a worktree that exists is whole. If someone deleted
/// the folder, this restores it with its commits.
async fn check_out(layout: &Layout) -> Result<()> {
    files::remove_file(&layout.set_up())?;
    files::remove_file(&layout.git_dir.join("index"))?;
    let scratch = layout.control.join("scratch");
    files::sweep(&scratch).await;
    let tree = scratch.join(random_hex());
    files::create(&tree.join(".git"), format!("gitdir: {}\n", layout.git_dir.display()))?;
    layout.git_in(&tree).run(&["read-tree", "--reset", "-u", "HEAD"]).await?;
    if let Err(error) = install_lfs_hooks(layout, &tree).await {
        tracing::warn!(%error, "Git LFS has no hooks in a worktree, so a push there may lack its large files");
    }
    fs::rename(&tree, &layout.tree).at(&layout.tree)
}

/// Git LFS uploads from a hook, which it cannot install for itself inside a sandbox.
async fn install_lfs_hooks(layout: &Layout, tree: &Path) -> Result<()> {
    // Its filter makes this folder when it checks a file out.
    if !layout.lfs_storage().exists() {
        return Ok(());
    }
    let hooks = layout.git_dir.join("hooks");
    layout
        .git_in(tree)
        .setting("core.hooksPath", &hooks.to_string_lossy())
        .run(&["lfs", "update"])
        .await
        .map(drop)
}

/// Moves the remote-tracking ref to the bound commit, and the local branch too if that can lose nothing.
async fn follow(layout: &Layout, record: &mut Record, binding: &Binding) -> Result<()> {
    finish_advance(layout, record).await?;
    let (commit, tracking_ref) = (binding.commit(), binding.tracking_ref());
    if record.bound.last() != Some(commit) || record.tracking_ref != tracking_ref {
        if record.tracking_ref != tracking_ref {
            remove_clashing_refs(layout, &tracking_ref).await?;
        }
        set_refs(layout, &[&tracking_ref], commit).await?;
        record.bound.retain(|earlier| earlier != commit);
        record.bound.push(commit.clone());
        (record.tracking_ref, record.caught_up) = (tracking_ref, false);
        layout.save(record)?;
    }
    if record.caught_up {
        return Ok(());
    }

    let status = layout.status().await?;
    if status.branch != record.branch
        || (status.behind && (status.ahead || status.changed || status.untracked))
    {
        return Ok(());
    }
    record.caught_up = !status.behind || advance(layout, record, status.head, commit).await?;
    layout.save(record)
}

async fn remove_clashing_refs(layout: &Layout, name: &str) -> Result<()> {
    let refs = layout.git().run(&["for-each-ref", "--format=%(refname)", "refs/remotes"]).await?;
    let clashing = refs.lines().filter(|other| *other != name && clash(other, name));
    let deletions = clashing.map(|other| format!("delete {other}\n")).collect();
    layout.git().input(deletions).run(&["update-ref", "--no-deref", "--stdin"]).await.map(drop)
}

/// Fast-forwards a clean worktree. Returns false if git declines, as it does when an ignored file is in the way.
async fn advance(layout: &Layout, record: &mut Record, from: CommitId, to: &CommitId) -> Result<bool> {
    record.advancing = Some((from, to.clone()));
    layout.save(record)?;
    let merge = ["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", &to.0];
    let advanced = match layout.git().run(&merge).await {
        Ok(_) => true,
        // Git that stops before it has touched a file leaves nothing to finish.
        Err(error) if layout.status().await.is_ok_and(|status| !status.changed && !status.untracked) => {
            tracing::warn!(%error, "a worktree stays behind its branch");
            false
        }
        Err(error) => return Err(error),
    };
    record.advancing = None;
    Ok(advanced)
}

/// Completes a fast-forward that was cut short. No turn has run since, and only the files that differ between
/// the two commits are written.
async fn finish_advance(layout: &Layout, record: &mut Record) -> Result<()> {
    let Some((from, to)) = record.advancing.take() else { return Ok(()) };
    let status = layout.status().await?;
    if status.head == from && status.branch == record.branch && (status.changed || status.untracked) {
        layout.git().run(&["read-tree", "--reset", "-u", hex(&from)?, hex(&to)?]).await?;
        set_refs(layout, &[&format!("refs/heads/{}", record.branch)], &to).await?;
    }
    layout.save(record)
}
