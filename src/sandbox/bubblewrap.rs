//! The system's bubblewrap: finding it, trying it, and its arguments.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::mounts::{self, Kind, Mount};

/// Ubuntu's AppArmor profile lets only the program at this path make namespaces.
const USUAL_PATH: &str = "/usr/bin/bwrap";

const SYSTEM_FOLDERS: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/nix/store",
    "/gnu/store",
    // Build tools read these to choose how many jobs to run.
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// Root owns these, and so could read them even with no capability.
const SYSTEM_SECRETS: [&str; 9] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/letsencrypt",
    "/etc/credstore",
    "/etc/environment",
];

const ISOLATION: [&str; 5] = [
    "--unshare-all",
    // This watches the thread that started it, so it must be started from one that lasts.
    "--die-with-parent",
    "--new-session",
    // Started by root, it would otherwise keep them all.
    "--cap-drop",
    "ALL",
];

/// Bubblewrap that has been seen to work.
#[derive(Clone, Debug)]
pub struct Bubblewrap(PathBuf);

/// Why there can be no sandbox on this machine.
#[derive(Debug, thiserror::Error)]
#[error("the strict sandbox cannot start, because {cause}: {remedy}")]
pub struct Unavailable {
    pub cause: String,
    pub remedy: &'static str,
}

impl Bubblewrap {
    /// Finds it on the `PATH`, and runs a command in it.
    pub async fn find() -> Result<Self, Unavailable> {
        if !cfg!(target_os = "linux") {
            return Err(Unavailable {
                cause: "it needs Linux".into(),
                remedy: "use `sandbox = \"workspace\"`, or run Braid in a Linux virtual machine",
            });
        }
        let program = which::which("bwrap").map_err(|_| Unavailable {
            cause: "bubblewrap (`bwrap`) is not on the PATH".into(),
            remedy: "install the system's package, as with `sudo apt install bubblewrap`",
        })?;
        let bubblewrap = Self(program);
        let mut trial = Command::new(&bubblewrap.0);
        trial.args(arguments(None, &mounts::plan(system_mounts())));
        trial.args(["--", "/bin/sh", "-c", ":"]);
        let said = match trial.env_clear().stdin(Stdio::null()).output().await {
            Ok(output) if output.status.success() => return Ok(bubblewrap),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Unavailable {
            cause: format!("{} says {said:?}", bubblewrap.0.display()),
            remedy: remedy(&bubblewrap.0, &said),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

pub(super) fn system_mounts() -> Vec<Mount> {
    let mut mounts = vec![
        Mount::new("/tmp", Kind::Empty),
        Mount::new("/var/tmp", Kind::Empty),
    ];
    for (paths, kind) in [
        (&SYSTEM_FOLDERS[..], Kind::Read),
        (&SYSTEM_SECRETS[..], Kind::Hidden),
    ] {
        mounts.extend(
            paths
                .iter()
                .flat_map(|path| Mount::resolve(Path::new(path), kind.clone())),
        );
    }
    mounts
}

/// With no `root`, the sandbox's root is a new folder in memory.
pub(super) fn arguments(root: Option<&Path>, mounts: &[Mount]) -> Vec<OsString> {
    let mut words: Vec<OsString> = ISOLATION.map(OsString::from).into();
    let mut add = |flag: &str, paths: &[&Path]| {
        words.push(flag.into());
        words.extend(paths.iter().map(OsString::from));
    };
    if let Some(root) = root {
        add("--bind", &[root, Path::new("/")]);
    }
    for Mount { path, kind } in mounts {
        match kind {
            Kind::Empty => add("--dir", &[path]),
            Kind::Link(target) => add("--symlink", &[target, path]),
            Kind::Write => add("--bind", &[path, path]),
            Kind::Read => add("--ro-bind", &[path, path]),
            Kind::ReadOther(source) => add("--ro-bind", &[source, path]),
            Kind::Hidden if path.is_dir() => add("--tmpfs", &[path]),
            Kind::Hidden => add("--ro-bind", &[Path::new("/dev/null"), path]),
        }
    }
    add("--proc", &[Path::new("/proc")]);
    add("--dev", &[Path::new("/dev")]);
    if nix::unistd::geteuid().is_root() {
        // Root needs no capability to change the kernel's settings, and some of them name programs to run.
        let settings = Path::new("/proc/sys");
        add("--ro-bind", &[settings, settings]);
    }
    words
}

fn remedy(program: &Path, said: &str) -> &'static str {
    let is_apparmor = said.contains("RTM_NEWADDR") || said.contains("setting up uid map");
    if is_apparmor && program != Path::new(USUAL_PATH) {
        "install the system's bubblewrap, and put /usr/bin first on the PATH: AppArmor knows it by that path"
    } else if is_apparmor {
        "on Ubuntu, run `sudo apt install apparmor-profiles`, copy bwrap-userns-restrict from \
         /usr/share/apparmor/extra-profiles to /etc/apparmor.d, and run `sudo systemctl reload apparmor`"
    } else {
        "allow user namespaces (`sysctl user.max_user_namespaces`); a container must also allow them, and a new \
         /proc, or else use `sandbox = \"none\"` with the container as the sandbox"
    }
}
