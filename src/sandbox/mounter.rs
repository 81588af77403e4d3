//! Adds a worktree to a sandbox that is already running, so that a program can start before its item is known.
//!
//! Bubblewrap fixes its mounts when it starts. So a spare program's bubblewrap is the child of a small process with
//! a mount namespace of its own. That process makes the sandbox's root folder, and what it later mounts there shows
//! inside. It is outside the sandbox, takes one request, and has no right that the operator lacks.

use std::io;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub use linux::run;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::mounts::Mount;

/// The sandbox's root, as the mounter sees it. `folder` is the mounter's own.
pub(super) fn root(folder: &Path) -> PathBuf {
    folder.join("root")
}

fn socket(folder: &Path) -> PathBuf {
    folder.join("mounter")
}

/// Returns once the mounts show in the sandbox.
pub(super) async fn request(folder: &Path, mounts: &[Mount]) -> io::Result<()> {
    let mut stream = tokio::net::UnixStream::connect(socket(folder)).await?;
    stream.write_all(&serde_json::to_vec(mounts)?).await?;
    stream.shutdown().await?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await?;
    serde_json::from_slice::<Result<(), String>>(&answer)?.map_err(io::Error::other)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Path, _: std::process::Command) -> anyhow::Result<std::process::ExitStatus> {
    anyhow::bail!("the strict sandbox needs Linux")
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::io::{Read, Write};
    use std::os::unix::net::UnixListener;
    use std::path::Path;
    use std::process::{Command, ExitStatus};

    use anyhow::{Context, Result, bail};
    use nix::mount::{MsFlags, mount};
    use nix::sched::{CloneFlags, unshare};
    use nix::sys::statvfs::{FsFlags, statvfs};
    use nix::unistd::{getegid, geteuid};

    use super::{root, socket};
    use crate::sandbox::mounts::{Kind, Mount};

    const NOTHING: Option<&str> = None;

    /// Runs `bubblewrap`, and returns how it ended. The process must have one thread.
    pub fn run(folder: &Path, mut bubblewrap: Command) -> Result<ExitStatus> {
        enter_own_namespace().context("cannot make a mount namespace")?;
        let (root, staging) = (root(folder), folder.join("staging"));
        for path in [&root, &staging] {
            fs::create_dir_all(path)?;
            mount(
                Some("tmpfs"),
                path,
                Some("tmpfs"),
                MsFlags::empty(),
                Some("mode=755"),
            )?;
        }
        mount(NOTHING, &root, NOTHING, MsFlags::MS_SHARED, NOTHING)?;

        // A program may be started twice in one sandbox, the second time with a key.
        if socket(folder).exists() {
            fs::remove_file(socket(folder))?;
        }
        let listener = UnixListener::bind(socket(folder))?;
        // If this fails, the request gets no answer, and that is an error for whoever made it.
        std::thread::spawn(move || answer(&listener, &root, &staging));
        Ok(bubblewrap.status()?)
    }

    fn enter_own_namespace() -> Result<()> {
        let (user, group) = (geteuid(), getegid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        Ok(())
    }

    fn answer(listener: &UnixListener, root: &Path, staging: &Path) -> Result<()> {
        let (mut stream, _) = listener.accept()?;
        let mut request = Vec::new();
        stream.read_to_end(&mut request)?;
        let mounts: Vec<Mount> = serde_json::from_slice(&request)?;
        let outcome = mounts.iter().enumerate().try_for_each(|(index, wanted)| {
            add(wanted, root, &staging.join(index.to_string()))
                .map_err(|error| format!("cannot mount {}: {error}", wanted.path.display()))
        });
        Ok(stream.write_all(&serde_json::to_vec(&outcome)?)?)
    }

    /// A mount reaches the sandbox with the flags that it has at that moment, so they are set at `staged` first.
    fn add(Mount { path, kind }: &Mount, root: &Path, staged: &Path) -> Result<()> {
        let target = root.join(path.strip_prefix("/")?);
        fs::create_dir_all(target.parent().unwrap_or(root))?;
        let mut flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        match kind {
            Kind::Write => {}
            Kind::Read => flags |= MsFlags::MS_RDONLY,
            Kind::Link(real) => return Ok(std::os::unix::fs::symlink(real, target)?),
            Kind::Empty | Kind::ReadOther(_) | Kind::Hidden => bail!("a running sandbox takes no such mount"),
        }
        // The kernel refuses to clear this flag.
        if statvfs(path)?.flags().contains(FsFlags::ST_NOEXEC) {
            flags |= MsFlags::MS_NOEXEC;
        }
        bind(path, staged)?;
        mount(NOTHING, staged, NOTHING, flags, NOTHING)?;
        bind(staged, &target)
    }

    fn bind(source: &Path, target: &Path) -> Result<()> {
        if source.is_dir() {
            fs::create_dir_all(target)?;
        } else if !target.exists() {
            fs::write(target, "")?;
        }
        Ok(mount(Some(source), target, NOTHING, MsFlags::MS_BIND, NOTHING)?)
    }
}
