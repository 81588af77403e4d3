//! Any agent program under `sandbox = "strict"`: one program for each session, each in a sandbox of its own.
//!
//! The adapters do not know. Each is handed a [`Launcher`] that starts its program inside.

mod folder;
mod login;
mod session;
mod spare;
mod starter;

use std::sync::Arc;

use async_trait::async_trait;
use folder::{PrivateFolder, StrictId};
pub use folder::{delete_kept_history, delete_private_history, has_private_history, remove_unused_folders};
use session::StrictSession;
use spare::{Spare, Spares};
use starter::{Given, Site, Starter};

use super::acp::Acp;
use super::codex::Codex;
use super::launcher::{Launcher, check_worktree};
use super::pi::Pi;
use crate::agent_session::{
    AgentSession, Confinement, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};
use crate::config::{self, Network, ProviderKind};
use crate::sandbox::CurrentRules;

pub struct Strict {
    kind: ProviderKind,
    starter: Arc<Starter>,
    info: ProviderInfo,
    /// Only Codex can start before it knows its worktree and its variables.
    spares: Option<Spares>,
}

impl Strict {
    /// Checks the program, and its login, inside a sandbox.
    pub async fn connect(
        launcher: Launcher,
        config: &config::Provider,
        rules: CurrentRules,
    ) -> Result<Self, ProviderError> {
        let starter = Arc::new(Starter::new(launcher, config, rules).await?);
        let given = starter.given().await?;
        let (launcher, site) = starter.build(&given, starter.new_folder()?, &Confinement::default())?;
        let _network = site.connect(Network::Listed)?;
        let info = match super::adapt(config.kind, launcher).await {
            Ok(trial) => trial.info().clone(),
            Err(error) => return Err(starter.explain(error).await),
        };
        Ok(Self {
            kind: config.kind,
            spares: (config.kind == ProviderKind::Codex).then(|| Spares::keep(starter.clone())),
            starter,
            info,
        })
    }

    async fn open_spare(&self, spare: Spare, opening: Opening<'_>) -> Result<StrictSession, ProviderError> {
        let Spare { codex, site, .. } = spare;
        site.extend(opening.paths).await?;
        let network = site.connect(opening.spec.network)?;
        let inner = codex.open(opening.spec, None).await?;
        StrictSession::new(inner, Arc::new(codex), site, network)
    }

    async fn open_cold(
        &self,
        opening: Opening<'_>,
        resume: Option<StrictId<'_>>,
    ) -> Result<StrictSession, ProviderError> {
        let folder = match &resume {
            Some(id) => PrivateFolder::reopen(&self.starter.launcher.host, id)?,
            None => self.starter.new_folder()?,
        };
        let (launcher, site) = self.starter.build(opening.given, folder, opening.paths)?;
        let network = site.connect(opening.spec.network)?;
        let adapter: Arc<dyn Provider> = match self.kind {
            ProviderKind::Codex => Arc::new(Codex::connect(launcher).await?),
            ProviderKind::Pi => Arc::new(Pi::unchecked(launcher, self.info.clone())),
            ProviderKind::Acp => Arc::new(Acp::unchecked(launcher, self.info.clone())),
        };
        let resume = resume.map(|id| ProviderSessionId(id.of_program.to_owned()));
        let inner = adapter.open(opening.spec, resume.as_ref()).await?;
        StrictSession::new(inner, adapter, site, network)
    }
}

#[derive(Clone, Copy)]
struct Opening<'a> {
    /// As the adapter gets it.
    spec: &'a SessionSpec,
    paths: &'a Confinement,
    given: &'a Given,
}

#[async_trait]
impl Provider for Strict {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        check_worktree(spec)?;
        let not_strict = || ProviderError::Failed("the session began outside the strict sandbox".to_owned());
        let resume = resume
            .map(|id| StrictId::parse(id).ok_or_else(not_strict))
            .transpose()?;
        let mut spec = spec.clone();
        // Braid confines the whole program, so the program's own sandbox stays off.
        let paths = spec.confinement.take().unwrap_or_default();
        spec.env.insert("TMPDIR".to_owned(), "/tmp".into());
        let opening = Opening {
            spec: &spec,
            paths: &paths,
            given: &self.starter.given().await?,
        };

        if resume.is_none()
            && let Some(spares) = &self.spares
            && let Some(spare) = spares.take(opening.given)
        {
            match self.open_spare(spare, opening).await {
                Ok(session) => return Ok(Box::new(session)),
                Err(error) => {
                    tracing::info!("the spare agent program is of no use, so another starts: {error}")
                }
            }
        }
        match self.open_cold(opening, resume).await {
            Ok(session) => Ok(Box::new(session)),
            Err(error) => Err(self.starter.explain(error).await),
        }
    }

    async fn delete_histories(&self, sessions: &[ProviderSessionId]) -> Result<(), ProviderError> {
        for session in sessions {
            delete_private_history(&self.starter.launcher.host, session).await?;
        }
        Ok(())
    }

    async fn closed(&self) {
        self.starter.launcher.closed().await;
    }

    async fn shutdown(&self) {
        self.starter.launcher.shutdown().await;
    }
}

fn failed(what: &str, error: impl std::fmt::Display) -> ProviderError {
    ProviderError::Failed(format!("{what}: {error:#}"))
}
