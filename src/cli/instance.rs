//! `braid instance`.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::output::{self, Format};
use crate::home::{Home, Instance};

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the instances, their repositories and whether they are running
    List(Format),
}

#[derive(Serialize)]
struct Listed {
    key: String,
    default: bool,
    file: PathBuf,
    /// The first of `repositories`.
    repository: Option<String>,
    repositories: Vec<String>,
    mode: Option<&'static str>,
    running: bool,
    /// Why the configuration cannot be loaded.
    error: Option<String>,
}

pub fn run(Args::List(format): Args) -> Result<()> {
    let home = Home::from_env()?;
    let default = home.default_instance()?.map(|instance| instance.key);
    let listed: Vec<_> = home
        .instances()?
        .into_iter()
        .map(|found| list(found, default.as_deref()))
        .collect();
    format.print(&listed, |listed| {
        if listed.is_empty() {
            return "There are no instances yet. `braid setup` creates one.".into();
        }
        output::table(
            ["KEY", "REPOSITORY", "MODE", "STATE", "FILE"],
            listed.iter().map(row),
        )
    })
}

fn list(Instance { key, file, config }: Instance, default: Option<&str>) -> Listed {
    let loaded = config.as_ref().ok();
    let repositories: Vec<_> = loaded
        .iter()
        .flat_map(|config| config.patterns())
        .map(str::to_owned)
        .collect();
    Listed {
        default: default == Some(&key),
        key,
        file,
        repository: repositories.first().cloned(),
        repositories,
        mode: loaded.map(|config| {
            if config.github.app.is_some() {
                "app"
            } else {
                "token"
            }
        }),
        running: loaded.is_some_and(|config| UnixStream::connect(config.socket_path()).is_ok()),
        error: config.err().map(|error| error.to_string()),
    }
}

fn row(listed: &Listed) -> [String; 5] {
    let state = match (&listed.error, listed.running) {
        (Some(_), _) => "invalid: see `braid config check`",
        (None, true) => "running",
        (None, false) => "stopped",
    };
    [
        format!("{}{}", listed.key, if listed.default { " (default)" } else { "" }),
        listed.repositories.join(", "),
        listed.mode.unwrap_or_default().into(),
        state.into(),
        listed.file.display().to_string(),
    ]
}
