//! The checks that run the agent programs. None of them calls a model.

use std::collections::BTreeMap;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::{Finding, Report};
use crate::agent_session::{Provider, ProviderError, SessionSpec};
use crate::config::{Config, Profile, Sandbox};
use crate::model::ids::CommitId;
use crate::model::snapshot::Branch;
use crate::provider::{self, Host};
use crate::worktree::{Binding, Committer, Source, Target, Worktree};

/// What an agent must be able to do, and then what it must not.
const TRIAL: &str = r#"set -e
braid doctor --knock "$TRIAL_SOCKET"
echo trial > trial
git add trial
git commit --quiet --message trial
if cat "$TRIAL_SECRET" > /dev/null 2>&1; then echo exposed; fi"#;

pub async fn check(report: &mut Report, config: &Config) -> Result<()> {
    // Starting a host ends whatever runs from its folder, so the instance's own must not be used.
    let started = async {
        let scratch = tempfile::Builder::new()
            .prefix("doctor-")
            .tempdir_in(&config.runtime.root)?;
        anyhow::Ok((
            Host::start(std::env::current_exe()?, scratch.path().join("host")).await?,
            scratch,
        ))
    };
    let (host, scratch) = match started.await {
        Ok(started) => started,
        Err(error) => return report.add("agents", Finding::failed(error, "make `runtime.root` writable")),
    };
    for (name, settings) in &config.providers {
        let profiles: Vec<_> = config
            .profiles
            .iter()
            .filter(|profile| profile.provider == *name)
            .collect();
        let label = format!("provider {name}");
        if profiles.is_empty() {
            report.add(label, Finding::skipped("no profile uses it"))?;
            continue;
        }
        let connection = match provider::connect(name, settings, &host).await {
            Ok(connection) => connection,
            Err(error) => {
                report.add(label, unusable(name, &error))?;
                continue;
            }
        };
        let info = connection.info().clone();
        let version = info.version.as_deref().unwrap_or("of unknown version");
        report.add(
            label,
            Finding::ok(format!("{} {version} is ready", settings.command[0])),
        )?;
        for profile in profiles
            .iter()
            .filter(|profile| profile.model.is_some() || profile.reasoning.is_some())
        {
            report.add(
                format!("profile {}", profile.id),
                choices(&*connection, profile, scratch.path()).await,
            )?;
        }
        connection.shutdown().await;

        let unconfined = "its commands can do all that your account can, and read Braid's secrets";
        let finding = if !info.capabilities.sandbox {
            let branches = if settings.may_obey_branches() {
                "; a branch's own plug-ins may run too"
            } else {
                ""
            };
            Finding::warning(
                format!("it has none: {unconfined}{branches}"),
                "run Braid in an account or container of its own",
            )
        } else if let Some(profile) = profiles.iter().find(|profile| profile.sandbox == Sandbox::None) {
            let detail = format!("profile `{}` turns it off: {unconfined}", profile.id);
            Finding::warning(detail, "set `sandbox = \"workspace\"`")
        } else {
            match sandbox(config, name, &host, &scratch.path().join("trials").join(name)).await {
                Ok(()) => Finding::ok(
                    "a command inside reached the socket and committed, and could not read a secret",
                ),
                Err(error) => Finding::failed(
                    error,
                    "update Codex and, on Linux, allow user namespaces; in a container, consider `sandbox = \"none\"`",
                ),
            }
        };
        report.add(format!("sandbox {name}"), finding)?;
    }
    Ok(())
}

/// Opens a session with the profile's `model` and `reasoning`. Some programs check them only when they call the model.
async fn choices(connection: &dyn Provider, profile: &Profile, folder: &Path) -> Finding {
    let spec = SessionSpec {
        worktree: folder.into(),
        model: profile.model.clone(),
        reasoning: profile.reasoning.clone(),
        bin: folder.into(),
        source: folder.into(),
        ..SessionSpec::default()
    };
    match connection.open(&spec, None).await {
        Ok(session) => {
            session.close().await;
            Finding::ok("a session opens with its `model` and `reasoning`")
        }
        Err(error) => Finding::failed(error, "use the program's own names for `model` and `reasoning`"),
    }
}

fn unusable(name: &str, error: &ProviderError) -> Finding {
    match error {
        ProviderError::NotInstalled(_) => {
            Finding::failed(error, "put it on the PATH that `braid serve` will have")
        }
        // Each adapter ends its message with its program's own way to log in.
        ProviderError::LoggedOut(message) => {
            let (cause, remedy) = message.split_once(": ").unwrap_or((message, "log in"));
            Finding::failed(cause, remedy)
        }
        ProviderError::Failed(_) => Finding::failed(
            error,
            format!("check `kind` and `command` in [providers.{name}], and update the program"),
        ),
    }
}

async fn sandbox(config: &Config, name: &str, host: &Host, folder: &Path) -> Result<()> {
    let (exe, bin) = (std::env::current_exe()?, folder.join("bin"));
    std::fs::create_dir_all(&bin)?;
    std::os::unix::fs::symlink(&exe, bin.join("braid"))?;
    let (source, worktree) = scratch_worktree(folder).await?;
    // It stands beside the real socket, which may be in use or absent, under a name that is no longer.
    let socket = tempfile::Builder::new().make_in(config.socket_dir(), |path| UnixListener::bind(path))?;

    let paths = [
        ("TRIAL_SOCKET", socket.path().to_owned()),
        ("TRIAL_SECRET", config.operator_key_file()),
    ];
    let committer = Committer {
        name: "Braid".into(),
        email: "braid@localhost".into(),
        signing_key: None,
    };
    let mut env: BTreeMap<_, _> = worktree.agent_env(&exe, &committer);
    env.extend(paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())));
    let mut confinement = worktree.confinement();
    confinement.denied.extend(config.hidden_from_agents());
    let spec = SessionSpec {
        worktree: worktree.path().to_owned(),
        env: env
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .collect(),
        bin,
        source: source.path().to_owned(),
        confinement: Some(confinement),
        ..SessionSpec::default()
    };
    let said = provider::run_in_sandbox(name, &config.providers[name], host, &spec, TRIAL).await?;
    ensure!(
        !said.contains("exposed"),
        "a command in the sandbox could read Braid's secrets"
    );
    Ok(())
}

/// A worktree as Braid makes them, of a repository with one empty commit.
async fn scratch_worktree(folder: &Path) -> Result<(Source, Worktree)> {
    let origin = folder.join("origin");
    std::fs::create_dir_all(&origin)?;
    let git = async |line: &str| {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(provider::scrubbed_env())
            .env_remove("HOME")
            .env_remove("XDG_CONFIG_HOME");
        let output = git
            .args(line.split(' '))
            .current_dir(&origin)
            .output()
            .await
            .context("cannot run git")?;
        ensure!(
            output.status.success(),
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    git("init --template= --initial-branch=main").await?;
    git("-c user.name=Braid -c user.email=braid@localhost commit --allow-empty --message=start").await?;
    let branch = Branch {
        name: "main".into(),
        commit: CommitId(git("rev-parse HEAD").await?),
    };
    let source = Source::new(folder.join("source"), format!("file://{}", origin.display()));
    let target = Target {
        default_branch: branch.clone(),
        binding: Binding::Issue { branch },
        base: None,
    };
    let no_token = secrecy::SecretString::default();
    let worktree = source
        .provision(&folder.join("worktree"), &target, None, &no_token)
        .await?;
    Ok((source, worktree))
}
