//! The one clone of the repository, from which every worktree borrows its objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::OnceCell;
use url::Url;

use super::binding::{Binding, hex};
use super::error::{At, Error, Result};
use super::files;
use super::git::Git;
use super::refs::{self, Refs};
use crate::model::ids::{CommitId, random_hex};

/// Git holds the lock on a ref for an instant, so one this old belongs to a process that was killed.
const STALE_LOCK: Duration = Duration::from_secs(60);
/// Braid's refs have a place of their own, because the source may be a checkout that a person also uses.
const REFS: &str = "refs/braid";
const HEADS: &str = "+refs/heads/*:refs/braid/heads/*";
/// The setting that marks a clone as one that Braid made.
const OWN: &str = "braid.source";

#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    pub(super) clone_url: String,
    /// Set once the clone is known to be of this repository.
    git_dir: Arc<OnceCell<PathBuf>>,
    mark: Option<(&'static str, String)>,
    /// Set on a worker, whose tokens are for the gateway and not for GitHub.
    gateway_port: Option<u16>,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, clone_url: impl Into<String>) -> Self {
        let path = path.into();
        // This fails only with no current folder, which the first use of the path then reports.
        let path = std::path::absolute(&path).unwrap_or(path);
        Self {
            path,
            clone_url: clone_url.into(),
            git_dir: Arc::default(),
            mark: None,
            gateway_port: None,
        }
    }

    /// Sets a variable by which downloads can be found and ended. Unlike git's local work, they can stall.
    pub fn marked(self, mark: (&'static str, String)) -> Self {
        Self {
            mark: Some(mark),
            ..self
        }
    }

    pub fn through_gateway(self, gateway_port: Option<u16>) -> Self {
        Self { gateway_port, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Clones the repository unless it is there. With `progress`, git reports to standard error.
    pub async fn ensure(&self, token: &SecretString, progress: bool) -> Result<()> {
        let prepare = || async {
            if files::is_vacant(&self.path)? {
                self.clone_whole(token, progress).await?;
            }
            self.verify(Some(token)).await
        };
        if !self.git_dir.get_or_try_init(prepare).await?.exists() {
            prepare().await?;
        }
        Ok(())
    }

    /// Checks, changing nothing, that git reaches the repository and that the folder is vacant or a clone of it.
    pub async fn probe(&self, token: &SecretString) -> Result<()> {
        let (url, vacant) = (self.clone_url.as_str(), files::is_vacant(&self.path)?);
        let git = if vacant {
            Git::at(Path::new("/"))
        } else {
            self.git()
        };
        git.authenticated(url, token)
            .run(&["ls-remote", url, "HEAD"])
            .await?;
        if vacant {
            Ok(())
        } else {
            self.verify(None).await.map(drop)
        }
    }

    /// Whether the commit is here, with its history and files.
    pub async fn has(&self, commit: &CommitId) -> Result<bool> {
        hex(commit)?;
        Ok(!files::is_vacant(&self.path)? && self.git().has_all([commit]).await?)
    }

    /// Brings the bound commit here. All branches come with it, so that a new worktree has a current base.
    pub async fn fetch(&self, token: &SecretString, binding: &Binding) -> Result<()> {
        binding.check()?;
        self.ensure(token, false).await?;
        let pull = binding.pull_refspec(REFS);
        let wanted: Vec<_> = ["--prune", HEADS].into_iter().chain(pull.as_deref()).collect();
        let fetched = self.fetch_refs(token, &wanted).await;
        if let Err(error) = &fetched {
            // Objects arrive before refs move, so losing a ref's lock to another fetch does no harm.
            tracing::debug!(%error, "a fetch did not finish");
            self.remove_stale_locks()?;
        }
        let commit = binding.commit();
        if self.has(commit).await? {
            return Ok(());
        }
        // The branch may have moved on or gone since it was read.
        let by_id = self.fetch_refs(token, &[hex(commit)?]).await;
        by_id.or_else(|error| {
            tracing::debug!(%error, "a commit could not be fetched by its id");
            fetched.and(Err(Error::MissingCommit(commit.clone())))
        })
    }

    /// Asks git's server, and not the API, where a ref is.
    pub(super) async fn remote_commit(&self, token: &SecretString, name: &str) -> Result<Option<CommitId>> {
        let listing = self
            .download(self.git(), token, &["ls-remote", &self.clone_url, name])
            .await?;
        Ok(refs::parse(&listing).remove(name))
    }

    pub(super) async fn objects(&self) -> Result<PathBuf> {
        Ok(self
            .git_dir
            .get_or_try_init(|| self.verify(None))
            .await?
            .join("objects"))
    }

    /// The branches and tags as of the last fetch, under the names that a worktree gives them.
    pub(super) async fn refs(&self) -> Result<Refs> {
        let listing = self
            .git()
            .run(&["for-each-ref", refs::FORMAT, "refs/braid/heads", "refs/tags"])
            .await?;
        Ok(refs::parse(
            &listing.replace(" refs/braid/heads/", " refs/remotes/origin/"),
        ))
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.path)
    }

    async fn fetch_refs(&self, token: &SecretString, wanted: &[&str]) -> Result<()> {
        let fetch = [
            "fetch",
            &self.clone_url,
            "--quiet",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ];
        self.download(self.git(), token, &[&fetch, wanted].concat())
            .await?;
        Ok(())
    }

    async fn download(&self, git: Git, token: &SecretString, arguments: &[&str]) -> Result<String> {
        let url = self.clone_url.as_str();
        let git = self
            .mark
            .iter()
            .fold(git, |git, (name, value)| git.env(name, value));
        let git = match self.gateway_port {
            Some(port) => git.through_gateway(url, port, token),
            None => git.authenticated(url, token),
        };
        match git.run(arguments).await {
            Err(Error::Git { message, .. }) => Err(Error::Fetch {
                url: url.to_owned(),
                message,
            }),
            other => other,
        }
    }

    /// Clones beside the path and then renames, so that the path never holds half a clone.
    async fn clone_whole(&self, token: &SecretString, progress: bool) -> Result<()> {
        let partial = files::beside(&self.path, "partial");
        files::sweep(&partial).await;
        // The name is new because the git of a killed Braid may still be writing to the last one.
        let clone = partial.join(random_hex());
        fs::create_dir_all(&clone).at(&clone)?;
        // Unlike a fetch, a clone puts all refs in one file, so on macOS they may differ only in case.
        let (heads, own) = (format!("remote.origin.fetch={HEADS}"), format!("{OWN}=true"));
        let mut arguments = vec![
            "clone",
            "--quiet",
            "--no-checkout",
            "--no-local",
            "--template=",
            "--origin=origin",
        ];
        arguments.extend(
            [&heads, &own, "gc.pruneExpire=never"]
                .into_iter()
                .flat_map(|setting| ["-c", setting]),
        );
        arguments.extend(
            progress
                .then_some("--progress")
                .into_iter()
                .chain(["--", &self.clone_url, "."]),
        );
        let git = if progress {
            Git::at(&clone).aloud()
        } else {
            Git::at(&clone)
        };
        self.download(git, token, &arguments).await?;
        fs::rename(&clone, &self.path).at(&self.path)?;
        files::sweep(&partial).await;
        Ok(())
    }

    /// Checks that the folder is a full clone of this repository, and returns its git folder.
    async fn verify(&self, token: Option<&SecretString>) -> Result<PathBuf> {
        let unfit = |reason: String| Error::UnfitSource {
            path: self.path.clone(),
            reason,
        };
        let (git_dir, config) = tokio::join!(
            self.git()
                .run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]),
            self.git().run(&["config", "--local", "--list"]),
        );
        let git_dir = match git_dir {
            Err(Error::Git { message, .. }) => return Err(unfit(format!("git says \"{message}\""))),
            other => PathBuf::from(other?.trim_end_matches('\n')),
        };
        let config = config?;
        let settings: Vec<_> = config.lines().filter_map(|line| line.split_once('=')).collect();
        if git_dir.join("shallow").exists() || settings.iter().any(|(key, _)| key.ends_with(".promisor")) {
            return Err(unfit("it is a shallow or partial clone".into()));
        }
        let mut urls = settings
            .iter()
            .filter(|(key, _)| key.starts_with("remote.") && key.ends_with(".url"));
        if urls.any(|(_, url)| repository(url) == repository(&self.clone_url)) {
            return Ok(git_dir);
        }
        if let Some(token) = token
            && settings.contains(&(OWN, "true"))
            && self.shares_history(token).await?
        {
            self.git()
                .run(&["config", "remote.origin.url", &self.clone_url])
                .await?;
            return Ok(git_dir);
        }
        Err(unfit(format!("none of its remotes is {}", self.clone_url)))
    }

    /// A renamed repository has a new URL, but still names some commit that is here.
    async fn shares_history(&self, token: &SecretString) -> Result<bool> {
        let listing = self
            .download(self.git(), token, &["ls-remote", &self.clone_url])
            .await?;
        self.git().has_any(refs::parse(&listing).values()).await
    }

    fn remove_stale_locks(&self) -> Result<()> {
        let Some(git_dir) = self.git_dir.get() else {
            return Ok(());
        };
        let refs = files::descendants(&git_dir.join(REFS))?
            .into_iter()
            .map(|entry| entry.path());
        for lock in refs
            .chain([git_dir.join("packed-refs.lock")])
            .filter(|path| files::is_lock(path))
        {
            let made =
                files::unless_missing(fs::metadata(&lock).and_then(|about| about.modified())).at(&lock)?;
            if made.is_some_and(|made| made.elapsed().is_ok_and(|age| age > STALE_LOCK)) {
                files::remove_file(&lock)?;
            }
        }
        Ok(())
    }
}

/// The host and path of a remote, the same for its HTTPS and SSH spellings.
fn repository(remote: &str) -> String {
    let place = match Url::parse(remote) {
        Ok(url) if remote.contains("://") => format!("{}{}", url.host_str().unwrap_or_default(), url.path()),
        _ => match remote.split_once(':') {
            Some((host, path)) => {
                format!(
                    "{}/{}",
                    host.rsplit('@').next().unwrap_or(host),
                    path.trim_start_matches('/')
                )
            }
            None => remote.to_owned(),
        },
    };
    place
        .to_lowercase()
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::repository;

    #[test]
    fn spellings_of_one_repository_agree() {
        for remote in [
            "https://github.com/Owner/Name.git",
            "https://user@github.com/owner/name/",
            "git@github.com:owner/name.git",
            "github.com:owner/name",
            "ssh://git@github.com:22/owner/name.git",
        ] {
            assert_eq!(repository(remote), "github.com/owner/name", "{remote}");
        }
        assert_eq!(repository("file:///srv/name.git"), repository("/srv/name"));
    }
}
