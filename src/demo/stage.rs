//! Everything that a demo runs, in a temporary folder: the stand-in, its check, the scripted model and Braid.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::agents::Agent;
use super::daemon::Daemon;
use super::model::ScriptedModel;
use super::standin::StandIn;
use super::{script, shop};
use crate::config::{self, Config, Provider, Seconds};
use crate::{home, status};

pub struct Stage {
    pub github: StandIn,
    pub daemon: Daemon,
    pub director: Director,
    _checks: AbortOnDropHandle<Infallible>,
    folder: TempDir,
}

/// Has the script play the turns that reach the model.
pub struct Director {
    pub model: ScriptedModel,
    beat: Duration,
    playing: JoinSet<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Someone is at the page, and needs time to see each thing happen.
    Person,
    /// The tour checks exact outcomes, so even a real agent program gets the scripted model.
    Tour,
}

impl Stage {
    /// Braid is not started yet.
    pub async fn set(agent: Agent, audience: Audience) -> Result<Self> {
        let exe = std::env::current_exe().context("cannot find the braid binary")?;
        let folder = TempDir::with_prefix("braid-demo-").context("cannot make a temporary folder")?;
        let root = folder.path().canonicalize()?;
        let (github, model) = (StandIn::try_start().await?, ScriptedModel::start().await?);
        github.configure(|settings| settings.rate_limit = 1_000_000);
        let is_scripted = agent == Agent::Scripted || audience == Audience::Tour;
        let provider = match is_scripted {
            true => agent.scripted_provider(&exe, model.url(), &root.join("agent"))?,
            false => agent.own_provider()?,
        };
        let beat = Duration::from_millis(if audience == Audience::Person { 1500 } else { 0 });
        let mut config = configure(&github, agent, provider, &root)?;
        config.scheduler.quiet_seconds = Seconds(beat + Duration::from_millis(200));
        if is_scripted {
            // These brakes guard a bill, and the script runs up none.
            (config.limits.turns_per_item_per_hour, config.limits.turns_per_day) = (1000, 10_000);
        }
        if audience == Audience::Person {
            model.stop_recording();
        }
        let checked = github.clone();
        let checks = tokio::spawn(async move { shop::run_checks(&checked, beat).await });
        Ok(Self {
            _checks: AbortOnDropHandle::new(checks),
            daemon: Daemon::prepare(config, &exe).await?,
            director: Director {
                model,
                beat,
                playing: JoinSet::new(),
            },
            github,
            folder,
        })
    }

    pub async fn start_braid(&mut self) -> Result<status::Service> {
        let service = self.daemon.start().await?;
        self.github
            .set_webhook_url(service.ingress.as_ref().context("Braid takes no webhooks")?);
        Ok(service)
    }

    /// Ends every process, and removes the folder.
    pub async fn strike(mut self) -> Result<()> {
        self.daemon.stop().await?;
        self.folder.close().context("cannot remove the demo's folder")
    }
}

impl Director {
    /// Plays the turns that begin while `future` is awaited.
    pub async fn during<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        loop {
            tokio::select! {
                biased;
                output = &mut future => return output,
                turn = self.model.next_turn() => drop(self.playing.spawn(script::play(turn, self.beat))),
                Some(_) = self.playing.join_next() => {}
            }
        }
    }
}

/// App mode, so that the agent has a name of its own, with GitHub's pacing taken out.
fn configure(github: &StandIn, agent: Agent, provider: Provider, root: &Path) -> Result<Config> {
    let mut config = Config::new(
        &github.repository(),
        &agent.to_string(),
        provider,
        &root.join("braid"),
    );
    let app = config::App {
        id: github.app_id(),
        private_key_file: config.secrets_dir().join("app.pem"),
        webhook_secret_file: config.secrets_dir().join("webhook"),
    };
    home::write_private(&app.private_key_file, github.app_key())?;
    home::write_private(&app.webhook_secret_file, &github.webhook_secret())?;
    config.github.app = Some(app);
    config.github.api_url = github.api_url();
    config.github.write_interval_seconds = Seconds(Duration::ZERO);
    config.runtime.retry_seconds = Seconds(Duration::from_millis(250));
    config.server.health.set_port(0);
    config.server.ingress.set_port(0);
    config.profiles[0].display_name = Some(agent.title().into());
    if agent == Agent::Scripted {
        config.profiles[0].sandbox = config::Sandbox::None;
    }
    Ok(config)
}
