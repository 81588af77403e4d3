//! Starts `codex app-server`, logged in.

use serde::de::IgnoredAny;
use tokio::process::Command;

use super::CodexDialect;
use super::messages::{AccountStatus, ClientCapabilities, ClientInfo, Login, Request, ServerInfo};
use crate::agent_session::ProviderError;
use crate::config::logins;
use crate::provider::launcher::Launcher;
use crate::provider::rpc::{Link, Message};

/// Codex needs these to read a login from a Linux keyring.
const KEYRING_VARIABLES: [&str; 2] = ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];

/// A server that has answered `initialize`.
pub struct Server {
    pub link: Link,
    pub info: ServerInfo,
}

impl Server {
    /// Uses Codex's own login if it has one, and otherwise an API key from the provider's environment.
    pub async fn start_logged_in(launcher: &Launcher) -> Result<Self, ProviderError> {
        let mut server = Self::start(launcher, command(launcher)).await?;
        if server.has_login().await? {
            return Ok(server);
        }
        server.link.program.kill().await;

        let api_key = logins::OPENAI
            .iter()
            .find_map(|name| launcher.environment.get(name)?.to_str());
        let Some(api_key) = api_key else {
            let name = &launcher.name;
            return Err(ProviderError::LoggedOut(format!(
                "provider `{name}` is not logged in: run `codex login` as the user that runs Braid, or set \
                 OPENAI_API_KEY and name it in `providers.{name}.pass_env`"
            )));
        };
        Self::start_with_api_key(launcher, api_key).await
    }

    async fn has_login(&mut self) -> Result<bool, ProviderError> {
        match self
            .link
            .call::<AccountStatus>(&Request::ReadAccount { refresh_token: false })
            .await
        {
            Ok(status) => Ok(status.account.is_some() || !status.requires_openai_auth),
            // It has a ChatGPT login, and cannot reach ChatGPT just now. A spare program never can.
            Err(ProviderError::Failed(why)) if why.contains("workspace routing discovery") => Ok(true),
            Err(error) => Err(error),
        }
    }

    pub async fn start(launcher: &Launcher, command: Command) -> Result<Self, ProviderError> {
        let mut link = launcher.launch::<CodexDialect>(command)?;
        let initialize = Request::Initialize {
            client_info: ClientInfo {
                name: "braid",
                version: env!("CARGO_PKG_VERSION"),
            },
            // Ending a thread's background commands is an experimental method.
            capabilities: ClientCapabilities {
                experimental_api: true,
            },
        };
        let info = link.call(&initialize).await?;
        link.send(Message::notification(&Request::Initialized));
        Ok(Self { link, info })
    }

    /// The server does not look for a key in its environment, so it is sent one. It keeps the key in memory only:
    /// neither the user's files nor the agent's commands get it.
    async fn start_with_api_key(launcher: &Launcher, api_key: &str) -> Result<Self, ProviderError> {
        let mut command = command(launcher);
        command.args(["-c", r#"cli_auth_credentials_store="ephemeral""#]);
        for name in logins::OPENAI {
            command.env_remove(name);
        }
        let mut server = Self::start(launcher, command).await?;
        server
            .link
            .call::<IgnoredAny>(&Request::LogIn(Login::ApiKey { api_key }))
            .await?;
        Ok(server)
    }

    pub fn version(&self) -> Option<String> {
        let (_client, rest) = self.info.user_agent.split_once('/')?;
        rest.split_whitespace().next().map(str::to_owned)
    }
}

/// Has Codex trade its refresh token for new tokens, and save them.
pub async fn renew_login(launcher: &Launcher) -> Result<(), ProviderError> {
    let mut server = Server::start(launcher, command(launcher)).await?;
    let renewed = server
        .link
        .call::<IgnoredAny>(&Request::ReadAccount { refresh_token: true })
        .await;
    server.link.program.stop().await;
    renewed.map(drop)
}

pub fn command(launcher: &Launcher) -> Command {
    let mut command = launcher.command();
    command.arg("app-server");
    for name in own_variables(launcher) {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    command
}

/// The variables that the server is given for itself, and that its commands must not inherit.
pub fn own_variables(launcher: &Launcher) -> impl Iterator<Item = &'static str> {
    KEYRING_VARIABLES.into_iter().filter(|name| {
        let is_given_to_commands = launcher.environment.get(name).is_some();
        std::env::var_os(name).is_some() && !is_given_to_commands
    })
}
