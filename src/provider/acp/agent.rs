//! An ACP agent's process, from its start until it is handed to a session.

use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::process::Command;
use tokio::time::timeout;

use super::dialect::refuse_permission;
use super::messages::{
    AUTH_REQUIRED, AuthStatus, AuthUpdate, ClientInfo, Initialized, Request, SessionState,
};
use super::{AcpDialect, claude};
use crate::agent_session::{ProviderError, SessionSpec};
use crate::provider::launcher::Launcher;
use crate::provider::program::send_if_open;
use crate::provider::rpc::{self, Link, Message};

const PROTOCOL_VERSION: u64 = 1;
/// Claude Code gives up its own look at the login after five seconds, and then says nothing.
const LOGIN_STATUS_DEADLINE: Duration = Duration::from_secs(6);

/// A process that has answered `initialize`.
pub struct Agent {
    pub link: Link,
    pub info: Initialized,
    provider_name: String,
    login: Login,
}

/// Claude Code opens sessions while logged out, and says so in a notification whenever it has found out. Of two
/// reports, the greater holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Login {
    Unknown,
    Missing,
    Present,
}

impl Agent {
    pub async fn start(launcher: &Launcher, mut command: Command) -> Result<Self, ProviderError> {
        command.envs(claude::SWITCHES);
        // This covers OpenCode's settings. It has no switch for a repository's plug-ins.
        command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let mut agent = Self {
            link: launcher.launch::<AcpDialect>(command)?,
            info: Initialized::default(),
            provider_name: launcher.name.clone(),
            login: if claude::has_token(&launcher.environment) {
                Login::Present
            } else {
                Login::Unknown
            },
        };
        let initialize = Request::Initialize {
            protocol_version: PROTOCOL_VERSION,
            // With no file or terminal capability on offer, the agent runs its commands itself.
            client_capabilities: json!({"session": {"compaction": {}}}),
            client_info: ClientInfo {
                name: "braid",
                version: env!("CARGO_PKG_VERSION"),
            },
        };
        agent.info = agent.call(&initialize).await?;
        let mismatch = match agent.info.protocol_version {
            Some(PROTOCOL_VERSION) => return Ok(agent),
            Some(version) => format!("speaks ACP version {version}, not {PROTOCOL_VERSION}"),
            None => "does not speak ACP, so its `kind` may be wrong".to_owned(),
        };
        Err(agent.link.program.error(mismatch))
    }

    pub fn can_steer(&self) -> bool {
        self.info
            .extensions
            .as_ref()
            .is_some_and(|extensions| extensions.steering.supported)
    }

    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request<'_>) -> Result<T, ProviderError> {
        let outgoing = self.link.outgoing.clone();
        let login = &mut self.login;
        let on_other = |message: Message| {
            if let Some(reported) = login_report(&message) {
                *login = reported.max(*login);
            }
            // Only a request for permission gets this far, and no turn is running.
            if let Message::Request { id, .. } = &message {
                send_if_open(&outgoing, refuse_permission(id));
            }
        };
        let outcome = self.link.try_call(request, on_other).await?;
        let needs_login = outcome.as_ref().is_err_and(|error| error.code == AUTH_REQUIRED);
        if needs_login || self.login == Login::Missing {
            return Err(self.logged_out());
        }
        self.link.read_result(request, outcome)
    }

    /// For a request whose result describes the session. Some agents answer `null`.
    pub async fn call_for_state(&mut self, request: &Request<'_>) -> Result<SessionState, ProviderError> {
        let state: Option<SessionState> = self.call(request).await?;
        Ok(state.unwrap_or_default())
    }

    /// Sets the session's mode, and the profile's model and reasoning.
    pub async fn configure(
        &mut self,
        session_id: &str,
        mut state: SessionState,
        spec: &SessionSpec,
    ) -> Result<(), ProviderError> {
        // Claude Code starts in a mode where a model judges each command. In this one it asks, and Braid agrees.
        let mode_id = "default";
        let mut modes = state.modes.iter().flat_map(|modes| &modes.available_modes);
        if modes.any(|mode| mode.id == mode_id) {
            self.call::<IgnoredAny>(&Request::SetMode { session_id, mode_id })
                .await?;
        }
        if let Some(model) = &spec.model {
            let request = match option_id(&state, "model") {
                Some(config_id) => Request::SetOption {
                    session_id,
                    config_id,
                    value: model,
                },
                None if state.models.is_some() => Request::SetModel {
                    session_id,
                    model_id: model,
                },
                None => return Err(self.no_choice_of("model")),
            };
            // The answer lists the options anew, since the choice of model changes the others.
            state = self.call_for_state(&request).await?;
        }
        if let Some(reasoning) = &spec.reasoning {
            let Some(config_id) = option_id(&state, "thought_level") else {
                return Err(self.no_choice_of("reasoning"));
            };
            self.call::<IgnoredAny>(&Request::SetOption {
                session_id,
                config_id,
                value: reasoning,
            })
            .await?;
        }
        Ok(())
    }

    /// An agent that does not report on its login is taken to have one. Its first turn will show.
    pub async fn wait_for_login_report(&mut self) -> Result<(), ProviderError> {
        let extensions = self.info.agent_capabilities.extensions.as_ref();
        let will_report = extensions.is_some_and(|extensions| extensions.auth_status.is_offered());
        if self.login == Login::Unknown && will_report {
            let report = self.link.wait_for(|message| login_report(&message));
            if let Ok(Some(login)) = timeout(LOGIN_STATUS_DEADLINE, report).await {
                self.login = login;
            }
        }
        if self.login == Login::Missing {
            Err(self.logged_out())
        } else {
            Ok(())
        }
    }

    fn no_choice_of(&self, key: &str) -> ProviderError {
        let name = &self.provider_name;
        ProviderError::Failed(format!(
            "provider `{name}` offers no choice of {key}: remove `{key}` from the profile"
        ))
    }

    fn logged_out(&self) -> ProviderError {
        let name = &self.provider_name;
        ProviderError::LoggedOut(format!(
            "provider `{name}` is not logged in: log in with the agent's own command (for Claude Code, \
             `claude auth login`), or name the variable that holds its key or token in `providers.{name}.pass_env`"
        ))
    }
}

fn option_id<'a>(state: &'a SessionState, category: &str) -> Option<&'a str> {
    let options = state.config_options.as_ref()?;
    let option = options
        .iter()
        .find(|option| option.category.as_deref() == Some(category))?;
    Some(&option.id)
}

fn login_report(message: &Message) -> Option<Login> {
    let Message::Notification { method, params } = message else {
        return None;
    };
    if method != "_auth/status_update" {
        return None;
    }
    let update: AuthUpdate = rpc::parse(method, params)?;
    match update.auth_status {
        AuthStatus::None => Some(Login::Missing),
        AuthStatus::LoggedIn => Some(Login::Present),
    }
}
