//! Readies a worktree for a turn: makes it, or brings it up to date without losing anything in it.

use std::fs;
use std::path::Path;

use secrecy::SecretString;

use super::binding::{Binding, Target, hex};
use super::error::{At, Error, Result};
use super::layout::{Layout, NOTES, Record};
use super::position::Position;
use super::refs::{self, Refs};
use super::{Source, Worktree, files, follow, lfs};
use crate::model::ids::CommitId;
use crate::model::time::Time;

/// The symbolic ref by which a clone knows its default branch.
const ORIGIN_HEAD: &str = "refs/remotes/origin/HEAD";

/// Gets a token for git. It is called only when GitHub must be asked, which most turns do not need.
#[async_trait::async_trait]
pub trait GitToken: Send + Sync {
    async fn get(&self) -> Result<SecretString>;
}

#[async_trait::async_trait]
impl GitToken for SecretString {
    async fn get(&self) -> Result<SecretString> {
        Ok(self.clone())
    }
}

impl Source {
    /// Leaves the worktree at `path` as a fresh clone would be, unless it holds work. Its [`Position`] says how it
    /// differs from one, and what has happened to it since `previous_turn_end`.
    pub async fn provision(
        &self,
        path: &Path,
        target: &Target,
        previous_turn_end: Option<Time>,
        token: &dyn GitToken,
    ) -> Result<Worktree> {
        target.check()?;
        fs::create_dir_all(files::parent(path)).at(path)?;
        let layout = Layout::of(path)?;
        let has_files = !files::is_vacant(&layout.tree)?;
        let position = match layout.record()? {
            None if has_files => return Err(Error::Occupied(layout.tree)),
            None => {
                self.create(&layout, target, token).await?;
                Position::default()
            }
            Some(mut record) => {
                layout.tidy()?;
                let commit = self.update_refs(&layout, &mut record, target, token).await?;
                self.configure(&layout, &record, &target.binding)?;
                if !has_files {
                    check_out(&layout).await?;
                }
                follow::follow(&layout, &mut record, &commit, previous_turn_end).await?
            }
        };
        files::ensure_folder(&layout.tree.join(NOTES))?;
        Ok(Worktree {
            layout,
            clone_url: self.clone_url.clone(),
            source_objects: self.objects().await?,
            authenticates_first: !target.binding.is_read_only_pull(),
            position,
        })
    }

    async fn create(&self, layout: &Layout, target: &Target, token: &dyn GitToken) -> Result<()> {
        let binding = &target.binding;
        let mut wanted = target.refs();
        if files::is_vacant(self.path())? || !self.git().has_all(wanted.values()).await? {
            self.fetch_target(target, token).await?;
        }
        // Without a record, whatever is there was left by a creation or a removal that was cut short.
        files::remove_folder(&layout.control).await?;
        let objects = self.objects().await?;
        let ((), mut others) = tokio::try_join!(layout.init(&objects), self.refs())?;
        others.retain(|other, _| !wanted.keys().any(|name| refs::clash(name, other)));
        let packed: String = others
            .iter()
            .map(|(name, commit)| format!("{} {name}\n", commit.0))
            .collect();
        files::create(&layout.git_dir.join("packed-refs"), packed)?;

        let item = files::parent(&layout.tree)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let branch = binding.local_branch(&item);
        files::create(
            &layout.git_dir.join("HEAD"),
            format!("ref: refs/heads/{branch}\n"),
        )?;
        wanted.insert(format!("refs/heads/{branch}"), binding.commit().clone());
        refs::set(layout, &wanted).await?;
        name_default_branch(layout, target)?;

        let record = Record::new(branch, binding);
        layout.save(&record)?;
        self.configure(layout, &record, binding)?;
        check_out(layout).await
    }

    /// Brings the remote-tracking refs in line with GitHub, and returns the commit that the worktree should be at.
    async fn update_refs(
        &self,
        layout: &Layout,
        record: &mut Record,
        target: &Target,
        token: &dyn GitToken,
    ) -> Result<CommitId> {
        if files::is_vacant(self.path())? {
            self.fetch_target(target, token).await?;
        }
        let binding = &target.binding;
        let tracking_ref = binding.tracking_ref();
        let mut wanted = target.refs();
        let mut current = refs::read(layout).await?;
        let is_current = wanted
            .iter()
            .all(|(name, commit)| current.get(name) == Some(commit));
        // What the agent has pushed is in its own repository, and need not be in the source.
        if !is_current && !layout.git().has_all(wanted.values()).await? {
            self.fetch_target(target, token).await?;
            self.copy_other_refs(layout, &current, &wanted).await?;
            current = refs::read(layout).await?;
        }

        let mut commit = binding.commit().clone();
        if let Some(tracked) = current.get(&tracking_ref)
            && self.is_read_behind(layout, binding, tracked, token).await?
        {
            commit = tracked.clone();
            wanted.insert(tracking_ref.clone(), commit.clone());
        }
        refs::update(layout, &current, &wanted).await?;
        name_default_branch(layout, target)?;
        if record.bind(tracking_ref, &commit) {
            layout.save(record)?;
        }
        Ok(commit)
    }

    /// Whether the branch is really at `tracked`, though the item was read with an earlier commit of it.
    ///
    /// GitHub's API can lag behind the agent's own push. That looks just like a person who force-pushed to drop the
    /// agent's commit, so git's server is asked which it is.
    async fn is_read_behind(
        &self,
        layout: &Layout,
        binding: &Binding,
        tracked: &CommitId,
        token: &dyn GitToken,
    ) -> Result<bool> {
        if tracked == binding.commit() {
            return Ok(false);
        }
        let range = format!("{}..{}", hex(tracked)?, hex(binding.commit())?);
        let brings_new_commits = layout.git().count(&["rev-list", "--count", &range, "--"]).await? > 0;
        if brings_new_commits {
            return Ok(false);
        }
        let on_github = self
            .remote_commit(&token.get().await?, &binding.upstream())
            .await?;
        Ok(on_github.as_ref() == Some(tracked))
    }

    async fn fetch_target(&self, target: &Target, token: &dyn GitToken) -> Result<()> {
        let token = token.get().await?;
        self.fetch(&token, &target.binding).await?;
        for branch in target.bases() {
            // The first fetch brought every branch, unless this one has been rewritten since it was read.
            if !self.has(&branch.commit).await? {
                self.fetch(
                    &token,
                    &Binding::Issue {
                        branch: branch.clone(),
                    },
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Gives the worktree the other branches and tags that a fetch has just brought. At any other time the source's
    /// may be older than the agent's own. None is pruned, since commits that the agent pushed would look unpushed.
    async fn copy_other_refs(&self, layout: &Layout, current: &Refs, wanted: &Refs) -> Result<()> {
        let mut others = self.refs().await?;
        others.retain(|name, _| !wanted.contains_key(name));
        // On macOS this fails if two names differ only in case. No turn depends on these refs.
        if let Err(error) = refs::update(layout, current, &others).await {
            tracing::warn!(%error, "a worktree's other branches and tags stay as they were");
        }
        Ok(())
    }

    fn configure(&self, layout: &Layout, record: &Record, binding: &Binding) -> Result<()> {
        let config = binding.config(&self.clone_url, &record.branch) + lfs::config();
        files::replace_if_changed(&layout.binding_config(), &config)
    }
}

fn name_default_branch(layout: &Layout, target: &Target) -> Result<()> {
    let default_branch = refs::remote_branch(&target.default_branch.name);
    files::replace_if_changed(
        &layout.git_dir.join(ORIGIN_HEAD),
        &format!("ref: {default_branch}\n"),
    )
}

/// Checks out `HEAD` elsewhere and then renames, so that a worktree that exists is whole. If someone deleted
/// the folder, this restores it with its commits.
async fn check_out(layout: &Layout) -> Result<()> {
    for outdated in [
        layout.set_up(),
        layout.set_up_files(),
        layout.git_dir.join("index"),
    ] {
        files::remove_file(&outdated)?;
    }
    let tree = layout.new_scratch_folder().await;
    files::create(
        &tree.join(".git"),
        format!("gitdir: {}\n", layout.git_dir.display()),
    )?;
    layout
        .git_in(&tree)
        .run(&["read-tree", "--reset", "-u", "HEAD"])
        .await?;
    lfs::install_hooks(layout, &tree).await;
    fs::rename(&tree, &layout.tree).at(&layout.tree)
}
