//! The Agent Client Protocol: one process for each session, since agents hand their own environment to commands.

mod agent;
mod calls;
mod claude;
mod dialect;
mod messages;
mod outcome;

use std::path::Path;

use agent::Agent;
use async_trait::async_trait;
pub use dialect::AcpDialect;
use messages::{Block, Request, SessionParams, SystemPrompt};

use super::launcher::Launcher;
use super::rpc::Link;
use super::session::{History, Session};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

pub struct Acp {
    launcher: Launcher,
    info: ProviderInfo,
    can_delete_sessions: bool,
}

impl Acp {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        let mut agent = Agent::start(&launcher, launcher.command()).await?;
        let login = check_login(&mut agent, &launcher.folder).await;
        agent.link.program.kill().await;
        login?;

        let capabilities = Capabilities {
            steer: agent.can_steer(),
            sandbox: false,
        };
        let can_delete_sessions = agent
            .info
            .agent_capabilities
            .session_capabilities
            .delete
            .is_offered();
        let version = agent.info.agent_info.and_then(|info| info.version);
        Ok(Self {
            launcher,
            info: ProviderInfo {
                version,
                capabilities,
            },
            can_delete_sessions,
        })
    }

    /// For a program that has passed [`Self::connect`] before, and whose history goes with its sandbox.
    pub fn unchecked(launcher: Launcher, info: ProviderInfo) -> Self {
        Self {
            launcher,
            info,
            can_delete_sessions: false,
        }
    }
}

#[async_trait]
impl Provider for Acp {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        let mut agent = Agent::start(&self.launcher, self.launcher.session_command(spec)?).await?;
        let capabilities = &agent.info.agent_capabilities;

        let mut params = session_params(&spec.worktree);
        params.session_id = resume.map(|id| id.0.as_str());
        let mut preamble = None;
        if capabilities.session_capabilities.system_prompt.is_offered() {
            let content = vec![Block::Text {
                text: spec.instructions.clone(),
            }];
            params.system_prompt = Some(SystemPrompt::Append { content });
        } else if resume.is_none() {
            preamble = Some(spec.instructions.clone());
        }
        let request = if resume.is_none() {
            Request::NewSession(params)
        } else if capabilities.session_capabilities.resume.is_offered() {
            Request::ResumeSession(params)
        } else if capabilities.load_session.is_offered() {
            Request::LoadSession(params)
        } else {
            return Err(ProviderError::Failed(
                "this agent cannot resume sessions".to_owned(),
            ));
        };

        let state = agent.call_for_state(&request).await?;
        let id = match (resume, &state.session_id) {
            (Some(ProviderSessionId(id)), _) | (None, Some(id)) => id.clone(),
            (None, None) => return Err(agent.link.program.error("opened a session without an id")),
        };
        agent.configure(&id, state, spec).await?;

        let dialect =
            AcpDialect::new(&id, preamble).offering(&agent.info.agent_capabilities.prompt_capabilities);
        let clean_up = |link: Link| async move { link.program.stop().await };
        Ok(Session::spawn(
            id,
            History::of(resume),
            agent.link,
            dialect,
            clean_up,
        ))
    }

    async fn delete_histories(&self, sessions: &[ProviderSessionId]) -> Result<(), ProviderError> {
        if !self.can_delete_sessions {
            return Ok(());
        }
        let mut agent = Agent::start(&self.launcher, self.launcher.command()).await?;
        for ProviderSessionId(session_id) in sessions {
            if let Err(refusal) = agent
                .link
                .try_call(&Request::DeleteSession { session_id }, |_| ())
                .await?
            {
                tracing::debug!(reason = refusal.message, "the agent had no session to delete");
            }
        }
        agent.link.program.stop().await;
        Ok(())
    }

    async fn closed(&self) {
        self.launcher.closed().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
    }
}

/// Only opening a session shows whether an agent is logged in.
async fn check_login(agent: &mut Agent, folder: &Path) -> Result<(), ProviderError> {
    agent
        .call_for_state(&Request::NewSession(session_params(folder)))
        .await?;
    agent.wait_for_login_report().await
}

fn session_params(folder: &Path) -> SessionParams<'static> {
    SessionParams {
        session_id: None,
        cwd: folder.to_string_lossy().into_owned(),
        mcp_servers: [],
        system_prompt: None,
        meta: claude::session_options(),
    }
}
