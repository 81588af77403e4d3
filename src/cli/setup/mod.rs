//! `braid setup`, and the part of it that `braid serve --repo` shares.

mod app;
mod discover;
mod instance;
mod page;

use std::os::unix::net::UnixStream;

use anyhow::Result;
pub use discover::Agent;
use discover::Repository;
use instance::{Instance, Request};
use url::Url;

use super::output::{self, GOOD, STRONG};
use super::{Failure, Locator, strict_advice};
use crate::actors::service::CredentialsHandle;
use crate::config::{self, Config, ProviderKind};
use crate::github::{Client, Credentials, Identity};
use crate::model::snapshot::Role;
use crate::tunnel;

#[derive(clap::Args)]
pub struct Args {
    /// The repository to serve [default: the current folder's origin]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Register a GitHub App, so that Braid has a name of its own and can receive webhooks
    #[arg(long)]
    app: bool,
    /// GitHub's API; on Enterprise Server, https://HOST/api/v3
    #[arg(long, value_name = "URL", value_parser = api_url)]
    api_url: Option<Url>,
    /// The agent program of a new instance [default: the first of these that is installed]
    #[arg(long, value_enum, ignore_case = true)]
    agent: Option<Agent>,
    /// The name that people mention to call the agent [default: braid]
    #[arg(long, value_name = "NAME", value_parser = handle)]
    handle: Option<String>,
}

pub async fn run(locator: &Locator, args: Args) -> Result<()> {
    let repository = match &args.repo {
        Some(text) => Repository::parse(text, args.api_url)?,
        None => Repository::implied(locator, args.api_url).await?,
    };
    let request = Request {
        repository,
        agent: args.agent,
        handle: args.handle,
        app: args.app,
    };
    let mut instance = instance::find_or_create(locator, &request).await?;
    if let Some(handle) = request
        .handle
        .filter(|handle| *handle != instance.config.github.handle)
    {
        instance.set("handle", toml_edit::value(handle))?;
    }
    if instance.config.github.app.is_some() {
        app::await_installation(&instance.config, None).await?;
    } else if args.app {
        app::register(&mut instance).await?;
    }

    let identity = identify(&instance.config).await?;
    print_summary(&instance, &identity).await?;
    let flags = instance.flags()?;
    let handle = &instance.config.github.handle;
    let tunnel = tunnel_flag(&instance.config);
    let is_running = UnixStream::connect(instance.config.socket_path()).is_ok();
    let serve = format!("braid serve{flags}{tunnel}");
    let (step, command) = match (is_running, args.app) {
        (false, _) => ("Start Braid", serve),
        (true, true) => (
            "Braid is running, and takes on a new App only when it starts. Restart it",
            serve,
        ),
        (true, false) => (
            "Braid is running. Have it take on any change",
            format!("braid reload{flags}"),
        ),
    };
    output::line(format_args!(
        "{step} with `{STRONG}{command}{STRONG:#}`, then write {STRONG}@{handle}{STRONG:#} and a request on an Issue \
         at {}/issues",
        identity.html_url
    ))
}

/// The flag to suggest for `braid serve`, if a tunnel would be of use and its program is there.
fn tunnel_flag(config: &Config) -> &'static str {
    if config.github.app.is_none() {
        return "";
    }
    if let Err(error) = tunnel::Program::find(&config.tunnel) {
        output::warn(format!(
            "Braid polls until webhooks arrive. For `braid serve --tunnel`, {error}."
        ));
        return "";
    }
    " --tunnel"
}

/// The instance that serves `repo`. If there is none, one is written, in token mode.
pub async fn ensure_instance(
    locator: &Locator,
    repo: &str,
    api_url: Option<Url>,
    agent: Option<Agent>,
) -> Result<Config> {
    let request = Request {
        repository: Repository::parse(repo, api_url)?,
        agent,
        handle: None,
        app: false,
    };
    let instance = instance::find_or_create(locator, &request).await?;
    if let Some(identity) = &instance.created_as {
        print_summary(&instance, identity).await?;
    }
    Ok(Config::load(&instance.file).map_err(Failure::from)?)
}

/// A client of its own, for a command that runs beside the service or without it.
pub(super) async fn connect(config: &Config) -> Result<Client> {
    let handle = CredentialsHandle::new(&config.github, Credentials::load(&config.github).await?)?;
    handle.spawn(None).await?;
    Ok(handle.client())
}

async fn identify(config: &Config) -> Result<Identity> {
    let identity = connect(config).await?.identify().await?;
    if let Some((cause, remedy)) = identity.obstacle() {
        anyhow::bail!("{cause}: {remedy}");
    }
    Ok(identity)
}

/// Says what was set up, and what the operator should know before relying on it.
async fn print_summary(instance: &Instance, identity: &Identity) -> Result<()> {
    let Instance { config, file, .. } = instance;
    let setup = format!(
        "braid setup --repo {}{}",
        config.github.repository,
        instance.flags()?
    );
    let done = |text: String| output::note(format_args!("{GOOD}ok{GOOD:#}    {text}"));
    done(format!("Braid serves {} as {}", identity.name, identity.me.login));
    for (name, provider) in &config.providers {
        done(format!("The agent is {name}"));
        if !provider.pass_env.is_empty() {
            let variables = provider.pass_env.join(", ");
            done(format!(
                "It is given {variables} from Braid's environment (`pass_env`), as are its commands"
            ));
        }
        if provider.kind != ProviderKind::Codex && !config.is_all_strict() {
            output::warn(format!(
                "{name} has no sandbox: its commands can do all that your account can."
            ));
        }
        if provider.may_obey_branches() {
            output::warn(format!(
                "{name} may run a branch's own plug-ins. Give it no pull request whose code you would not run."
            ));
        }
    }
    if config.is_all_strict() {
        done("Each session runs in the strict sandbox, and gets no GitHub credential".into());
    } else if let Some(advice) = strict_advice::once(config).await {
        output::warn(advice);
    }
    done(format!("The settings are in {}", file.display()));
    let others = Agent::installed()
        .filter(|agent| !agent.is_in(config))
        .map(|agent| agent.to_string());
    if let Some(others) = others.reduce(|a, b| format!("{a}, {b}")) {
        output::warn(format!(
            "Also installed: {others}. To switch, edit [providers] there; a new instance takes --agent."
        ));
    }
    if config.github.handle == config::GitHub::default().handle {
        output::warn(format!(
            "GitHub notifies whoever owns the login @{} of each mention. To use a name that nobody owns, run \
             `{setup} --handle NAME`.",
            config.github.handle
        ));
    }
    if let Some(advice) = personal_repository_advice(config, identity) {
        output::warn(advice);
    }
    if config.github.app.is_none() {
        output::warn("Braid comments as you, and GitHub does not notify you of your own comments.");
    }
    if config.github.app.is_none() && !config.is_all_strict() {
        output::warn(format!(
            "The agent's git gets your own token, which reaches all that you can. With `{setup} --app` it gets one \
             for this repository alone."
        ));
    }
    Ok(())
}

/// A person's own repository has an owner and collaborators who can write, and no role in between.
fn personal_repository_advice(config: &Config, identity: &Identity) -> Option<String> {
    if identity.owned_by_organization {
        return None;
    }
    let owner = identity.owner();
    let invite = format!(
        "add them as collaborators at {}/settings/access",
        identity.html_url
    );
    Some(if config.trust.mention > Role::Write {
        format!(
            "Only {owner} can start Braid, because a personal repository has no maintain role. To let others, \
             {invite} and set `mention = \"write\"` under [trust]."
        )
    } else {
        format!("{owner} and the repository's collaborators can start Braid. To let others, {invite}.")
    })
}

pub(super) fn api_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(Url::has_host)
        .ok_or("give a whole address, such as https://HOST/api/v3")
}

fn handle(text: &str) -> Result<String, Failure> {
    let login = text.strip_prefix('@').unwrap_or(text);
    config::check_login(login)
        .map(|()| login.to_owned())
        .map_err(Failure::usage)
}
