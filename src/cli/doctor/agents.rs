//! The checks that run the agent programs. None of them calls a model.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::{Finding, Report};
use crate::agent_session::{Confinement, Provider, ProviderError, ProviderInfo, SessionSpec};
use crate::config::{Config, LiveConfig, Network, Profile, Sandbox};
use crate::model::ids::{CommitId, random_hex};
use crate::model::snapshot::Branch;
use crate::provider::{self, Host};
use crate::runner::{RemoteRunner, WorkerContext};
use crate::sandbox::{Bubblewrap, Enclosure, Rules, Unavailable};
use crate::worktree::{Binding, Committer, Source, Target, Worktree};

/// What an agent must be able to do, and then what it must not.
const TRIAL: &str = r#"set -e
braid doctor --knock "$TRIAL_SOCKET"
echo trial > trial
git add trial
git commit --quiet --message trial
if cat "$TRIAL_SECRET" > /dev/null 2>&1; then echo exposed; fi"#;

/// The checks of one provider.
struct Trials<'a> {
    config: &'a Config,
    name: &'a str,
    host: &'a Host,
    /// It is removed afterwards.
    folder: &'a Path,
}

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
    for name in config.providers.keys() {
        let profiles: Vec<_> = config
            .profiles
            .iter()
            .filter(|profile| profile.provider == *name)
            .collect();
        if profiles.is_empty() {
            report.add(format!("provider {name}"), Finding::skipped("no profile uses it"))?;
        }
        let (remote, profiles): (Vec<_>, Vec<_>) =
            profiles.into_iter().partition(|profile| profile.runner.is_some());
        for profile in remote {
            let label = format!("runner {}", profile.runner.as_deref().unwrap_or_default());
            report.add(label, try_runner(config, &host, profile).await)?;
        }
        let trials = Trials {
            config,
            name,
            host: &host,
            folder: scratch.path(),
        };
        let (strict, others): (Vec<&Profile>, _) =
            profiles.iter().partition(|it| it.sandbox == Sandbox::Strict);
        if !others.is_empty() {
            trials.check_unconfined(report, &others).await?;
        }
        for profile in strict {
            let label = match profiles.len() {
                1 => name.clone(),
                _ => format!("{name}/{}", profile.id),
            };
            trials.check_strict(report, profile, &label).await?;
        }
    }
    Ok(())
}

impl Trials<'_> {
    /// For profiles that have the program's own sandbox, or none.
    async fn check_unconfined(&self, report: &mut Report, profiles: &[&Profile]) -> Result<()> {
        let (name, settings) = (self.name, &self.config.providers[self.name]);
        let connected = provider::connect(name, settings, self.host).await;
        let Some(info) = self.check_program(report, name, connected, profiles).await? else {
            return Ok(());
        };
        let unconfined = "its commands can do all that your account can, and read Braid's secrets";
        let remedy = "set `sandbox = \"strict\"`, or run Braid in an account or container of its own";
        let finding = if !info.capabilities.sandbox {
            let branches = if settings.may_obey_branches() {
                "; a branch's own plug-ins may run too"
            } else {
                ""
            };
            Finding::warning(format!("it has none: {unconfined}{branches}"), remedy)
        } else if let Some(profile) = profiles.iter().find(|profile| profile.sandbox == Sandbox::None) {
            Finding::warning(
                format!("profile `{}` turns it off: {unconfined}", profile.id),
                remedy,
            )
        } else {
            judge(
                self.try_own_sandbox().await,
                "update Codex and, on Linux, allow user namespaces; in a container, consider `sandbox = \"none\"`",
            )
        };
        report.add(format!("sandbox {name}"), finding)
    }

    async fn check_strict(&self, report: &mut Report, profile: &Profile, label: &str) -> Result<()> {
        let sandbox_label = format!("sandbox {label}");
        if let Err(Unavailable { cause, remedy }) = Bubblewrap::find().await {
            report.add(
                format!("provider {label}"),
                Finding::skipped("its sandbox cannot start"),
            )?;
            return report.add(sandbox_label, Finding::failed(cause, remedy));
        }
        let (settings, rules) = (
            &self.config.providers[self.name],
            Rules::for_sessions(self.config, profile),
        );
        let connected =
            provider::connect_strict(self.name, settings, self.host, Box::new(move || rules.clone())).await;
        self.check_program(report, label, connected, &[profile]).await?;
        let tried = self.try_strict_sandbox(profile).await;
        report.add(
            sandbox_label,
            judge(tried, "check the profile's `readable` and `writable`"),
        )
    }

    /// Returns what the program says of itself, if it is ready.
    async fn check_program(
        &self,
        report: &mut Report,
        label: &str,
        connected: Result<Arc<dyn Provider>, ProviderError>,
        profiles: &[&Profile],
    ) -> Result<Option<ProviderInfo>> {
        let label = format!("provider {label}");
        let connection = match connected {
            Ok(connection) => connection,
            Err(error) => return report.add(label, unusable(self.name, &error)).map(|()| None),
        };
        let info = connection.info().clone();
        let program = &self.config.providers[self.name].command[0];
        let version = info.version.as_deref().unwrap_or("of unknown version");
        report.add(label, Finding::ok(format!("{program} {version} is ready")))?;
        let empty = self.new_folder()?;
        for profile in profiles {
            if profile.model.is_some() || profile.reasoning.is_some() {
                report.add(
                    format!("profile {}", profile.id),
                    choices(&*connection, profile, &empty).await,
                )?;
            }
        }
        connection.shutdown().await;
        Ok(Some(info))
    }

    async fn try_own_sandbox(&self) -> Result<String> {
        let (mut spec, worktree, _socket) = self.trial_session().await?;
        let mut confinement = worktree.confinement();
        confinement.denied.extend(self.config.hidden_from_agents());
        spec.confinement = Some(confinement);
        let settings = &self.config.providers[self.name];
        Ok(provider::run_in_sandbox(self.name, settings, self.host, &spec, TRIAL).await?)
    }

    async fn try_strict_sandbox(&self, profile: &Profile) -> Result<String> {
        let (spec, worktree, _socket) = self.trial_session().await?;
        let mut paths = worktree.strict_confinement()?;
        paths.read_only.push(spec.bin.clone());
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("PATH=$0:$PATH\n{TRIAL}"))
            .arg(&spec.bin);
        shell
            .current_dir(&spec.worktree)
            .env_clear()
            .envs(provider::scrubbed_env());
        shell.envs(spec.env.iter().map(|(name, value)| (name, value.expose_secret())));
        let enclosure = Enclosure {
            rules: &Rules::for_sessions(self.config, profile),
            paths: &paths,
            network: Network::Listed,
            exe: self.host.exe(),
            folder: self.host.temporary_folder()?,
        };
        let (mut command, _enclosed) = enclosure.wrap(&shell).await?;
        let output = command.output().await.context("cannot start bubblewrap")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "a command failed in the sandbox: {}",
            stderr.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// What [`TRIAL`] runs with. The socket stands beside the real one, which may be in use or absent, under a name
    /// that is no longer.
    async fn trial_session(&self) -> Result<(SessionSpec, Worktree, NamedTempFile<UnixListener>)> {
        let (exe, folder) = (self.host.exe(), self.new_folder()?);
        let bin = folder.join("bin");
        std::fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(exe, bin.join("braid"))?;
        let (source, worktree) = scratch_worktree(&folder).await?;
        let socket =
            tempfile::Builder::new().make_in(self.config.socket_dir(), |path| UnixListener::bind(path))?;

        let paths = [
            ("TRIAL_SOCKET", socket.path().to_owned()),
            ("TRIAL_SECRET", self.config.operator_key_file()),
        ];
        let committer = Committer {
            name: "Braid".into(),
            email: "braid@localhost".into(),
            signing_key: None,
        };
        let mut env = worktree.agent_env(exe, &committer);
        env.extend(paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())));
        let spec = SessionSpec {
            worktree: worktree.path().to_owned(),
            env: env
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
            bin,
            source: source.path().to_owned(),
            ..SessionSpec::default()
        };
        Ok((spec, worktree, socket))
    }

    fn new_folder(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(self.folder)?.keep())
    }
}

async fn try_runner(config: &Config, host: &Host, profile: &Profile) -> Finding {
    let context = WorkerContext {
        host: host.clone(),
        label: "doctor".into(),
        clone_url: String::new(),
        fetch_token: random_hex().into(),
        git: None,
        socket: config.socket_path(),
    };
    match RemoteRunner::new(LiveConfig::new(config.clone()), context)
        .try_out(profile)
        .await
    {
        Ok(info) => {
            let version = info.version.as_deref().unwrap_or("of unknown version");
            Finding::ok(format!(
                "a worker started there, and the program of profile `{}` ({version}) is ready",
                profile.id
            ))
        }
        Err(error) => Finding::failed(
            error,
            "check the runner's table, and that its machine has `braid`, git and the agent program with a login",
        ),
    }
}

/// `said` is the output of [`TRIAL`].
fn judge(said: Result<String>, remedy: &str) -> Finding {
    match said {
        Ok(said) if said.contains("exposed") => {
            Finding::failed("a command in the sandbox could read Braid's secrets", remedy)
        }
        Ok(_) => {
            Finding::ok("a command inside reached the socket and committed, and could not read a secret")
        }
        Err(error) => Finding::failed(error, remedy),
    }
}

/// Opens a session with the profile's `model` and `reasoning`. Some programs check them only when they call the model.
async fn choices(connection: &dyn Provider, profile: &Profile, folder: &Path) -> Finding {
    let mut spec = SessionSpec {
        worktree: folder.into(),
        model: profile.model.clone(),
        reasoning: profile.reasoning.clone(),
        bin: folder.into(),
        source: folder.into(),
        ..SessionSpec::default()
    };
    if profile.sandbox == Sandbox::Strict {
        spec.confinement = Some(Confinement {
            writable: vec![folder.into()],
            ..Confinement::default()
        });
    }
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
        ProviderError::LoggedOut(message) | ProviderError::NoSandbox(message) => {
            let (cause, remedy) = message.split_once(": ").unwrap_or((message, "log in"));
            Finding::failed(cause, remedy)
        }
        ProviderError::Failed(_) => Finding::failed(
            error,
            format!("check `kind` and `command` in [providers.{name}], and update the program"),
        ),
    }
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
