//! The checks of this machine.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Finding;
use crate::config::Config;
use crate::{home, store, telemetry, tunnel};

/// The first that takes settings from the environment, which is how tokens stay out of argument lists.
const OLDEST_GIT: [u32; 2] = [2, 31];
const VERSION_DEADLINE: Duration = Duration::from_secs(30);

pub fn folders(config: &Config) -> Finding {
    let usable = home::prepare(config).and_then(|()| {
        for folder in [config.database_dir(), config.worktrees_dir()] {
            tempfile::tempfile_in(&folder)
                .with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        home::operator_key(config)
    });
    if let Err(error) = usable {
        return Finding::failed(
            error,
            "run Braid as the folder's owner, or choose another `runtime.root`",
        );
    }
    let is_open_to_others = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o077 != 0)
    };
    match config.private_paths().into_iter().find(is_open_to_others) {
        Some(path) => Finding::warning(
            format!("other users may read {}", path.display()),
            "run `chmod 600` on it",
        ),
        None => Finding::ok(format!(
            "{} is writable, and the secrets are private",
            config.runtime.root.display()
        )),
    }
}

pub async fn git() -> Finding {
    let remedy = "install git 2.31 or later";
    match version(Command::new("git")).await {
        Ok(line) => {
            let numbers = line.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
            if numbers.ge(OLDEST_GIT) {
                Finding::ok(line)
            } else {
                Finding::failed(line + " is too old", remedy)
            }
        }
        Err(error) => Finding::failed(error.context("cannot run git"), remedy),
    }
}

pub fn ports(config: &Config) -> Finding {
    if UnixStream::connect(config.socket_path()).is_ok() {
        return Finding::ok("this instance is running, and holds them");
    }
    let mut needed = vec![("health", config.server.health)];
    if config.github.app.is_some() {
        needed.insert(0, ("ingress", config.server.ingress));
    }
    let mut free = Vec::new();
    for (key, address) in needed {
        if let Err(error) = TcpListener::bind(address) {
            let remedy = format!("stop the program that holds it, or change `server.{key}`");
            return Finding::failed(format!("cannot listen on {address}: {error}"), remedy);
        }
        free.push(address.to_string());
    }
    Finding::ok(format!("can listen on {}", free.join(" and ")))
}

pub fn database(config: &Config) -> Finding {
    let file = config.database_file();
    match store::inspect(&file) {
        Ok(found) if found.version == 0 => Finding::skipped("there is none yet; `braid serve` creates it"),
        Ok(found) if found.pending.is_empty() => Finding::ok(format!("{} is sound", file.display())),
        Ok(_) => Finding::warning(
            "it is sound, in an older format",
            "`braid serve` backs it up and migrates it",
        ),
        Err(error) => Finding::failed(
            error,
            "upgrade Braid if the database is newer; else restore a backup, or move it away",
        ),
    }
}

pub async fn tunnel(config: &Config) -> Finding {
    if config.github.app.is_none() {
        return Finding::skipped("token mode needs none");
    }
    let tried = async { version(tunnel::Program::find(&config.tunnel)?.command()).await };
    match tried.await {
        Ok(line) => Finding::ok(line),
        Err(error) if config.tunnel.command.is_some() => Finding::failed(error, "correct `tunnel.command`"),
        Err(error) => Finding::warning(error, "only `braid serve --tunnel` needs it"),
    }
}

pub async fn collector(config: &Config) -> Finding {
    match telemetry::endpoint(&config.telemetry) {
        Ok(None) => Finding::skipped("telemetry is off"),
        Ok(Some(url)) => match telemetry::probe(&url).await {
            Ok(()) => Finding::ok(format!("{url} accepts OTLP")),
            Err(error) => Finding::failed(
                format!("{url} took no telemetry: {error:#}"),
                "start the collector, or set `telemetry.endpoint` to its OTLP/HTTP port, usually 4318",
            ),
        },
        Err(error) => Finding::failed(error, "correct or unset the variable"),
    }
}

async fn version(mut program: Command) -> Result<String> {
    let output = tokio::time::timeout(
        VERSION_DEADLINE,
        program.arg("--version").kill_on_drop(true).output(),
    );
    let output = output.await.context("it did not answer `--version`")??;
    ensure!(
        output.status.success(),
        "`--version` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout)
        .trim()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned())
}
