//! The Tunnel owns the tunnel program and, while that works, the App's webhook URL.
//!
//! Its tasks call the Store and GitHub. The former URL is stored before the App is pointed at the tunnel, and
//! every life begins by putting it back, so a crash at any point loses nothing. While the tunnel is down no
//! webhooks arrive, and the poller finds the changes instead.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::directory::Directory;
use super::scout::ScoutHandle;
use crate::actors::kit::address::tell;
use crate::actors::kit::tasks::Task;
use crate::actors::repository::{RepositoryHandle, StoreHandle};
use crate::config::Config;
use crate::github::{Client, manifest};
use crate::model::health::TunnelStatus;
use crate::model::time::{Time, back_off};
use crate::provider::Host;
use crate::store::{Database, Lease};
use crate::tunnel::Program;

/// The name under which the Store keeps the [`SavedWebhookUrl`].
const SAVED_URL_SETTING: &str = "tunnel_loan";
const RESTORE_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A tunnel that lasted this long was stable, so its successor starts without a long wait.
const STABLE_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Tunnel {
    pub config: Arc<Config>,
    /// The instance's own.
    pub store: StoreHandle,
    pub directory: Directory,
    pub scout: ScoutHandle,
    pub github: Client,
    pub host: Host,
    /// What `braid status` shows of it.
    pub status: watch::Sender<TunnelStatus>,
    pub webhook_secret: SecretString,
    pub ingress: SocketAddr,
    /// If not, the actor only puts back a URL that a crash left behind.
    pub enabled: bool,
}

pub enum Message {
    Start,
    Up(String),
    Ended(Result<()>),
}

pub struct State {
    work: Option<Task>,
    failures: u32,
    up_since: Option<Time>,
}

/// The App's webhook URL before and during the tunnel.
#[derive(Serialize, Deserialize)]
struct SavedWebhookUrl {
    former: String,
    tunnel: String,
}

/// The first release kept the saved URL in its repository's database.
pub async fn take_over_saved_url(
    database: &mut Database,
    lease: &Lease,
    instance: &StoreHandle,
) -> Result<()> {
    if let Some(saved) = database.read(|tx| tx.setting::<SavedWebhookUrl>(SAVED_URL_SETTING))? {
        instance
            .write(move |tx| tx.set(SAVED_URL_SETTING, Some(saved)))
            .await?;
        database.write(lease, |tx| tx.set(SAVED_URL_SETTING, None::<SavedWebhookUrl>))?;
    }
    Ok(())
}

impl Actor for Tunnel {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        tell(&myself, Message::Start);
        Ok(State {
            work: None,
            failures: 0,
            up_since: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let status = match message {
            Message::Start => {
                let (tunnel, owner) = (self.clone(), myself.clone());
                state.work = Some(Task::report(&myself, async move {
                    Message::Ended(tunnel.run(&owner).await)
                }));
                if self.enabled {
                    TunnelStatus::Starting
                } else {
                    TunnelStatus::Off
                }
            }
            Message::Up(url) => {
                tracing::info!(%url, "webhooks now arrive through the tunnel");
                state.up_since = Some(Time::now());
                TunnelStatus::Up { url }
            }
            Message::Ended(Ok(())) => TunnelStatus::Off,
            Message::Ended(Err(error)) => {
                let now = Time::now();
                let reason = format!("{error:#}");
                let was_stable = state
                    .up_since
                    .take()
                    .is_some_and(|since| now.since(since) > STABLE_AFTER);
                state.failures = if was_stable {
                    1
                } else {
                    state.failures.saturating_add(1)
                };
                let wait = back_off(self.config.runtime.retry_seconds.0, state.failures);
                let retry_at = now + wait.min(LONGEST_WAIT);
                tracing::warn!(%reason, %retry_at, "the tunnel is down; polling meanwhile");
                state.work = Some(Task::alarm(&myself, retry_at, Message::Start));
                TunnelStatus::Down { reason, retry_at }
            }
        };
        self.status.send_replace(status);
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Message>, state: &mut State) -> Result<(), ActorProcessingErr> {
        state.work = None;
        let restored = tokio::time::timeout(RESTORE_DEADLINE, self.restore()).await;
        if let Err(error) = restored.context("GitHub did not answer").flatten() {
            tracing::warn!("the App's webhook URL will be put back at the next start: {error:#}");
        }
        self.status.send_replace(TunnelStatus::Off);
        Ok(())
    }
}

impl Tunnel {
    async fn run(&self, owner: &ActorRef<Message>) -> Result<()> {
        self.restore().await?;
        if !self.enabled {
            return Ok(());
        }
        let Err(failure) = self.serve(owner).await;
        self.scout.webhooks_have_stopped();
        self.directory
            .handles()
            .iter()
            .for_each(RepositoryHandle::webhooks_have_stopped);
        if let Err(error) = self.restore().await {
            tracing::warn!("the App's webhook URL will be put back at the next try: {error:#}");
        }
        Err(failure)
    }

    async fn serve(&self, owner: &ActorRef<Message>) -> Result<Infallible> {
        let config = &self.config;
        let github = &self.github;
        let retry = config.runtime.retry_seconds.0;
        let mut tunnel = Program::find(&config.tunnel)?
            .open(&self.host, self.ingress)
            .await?;
        tunnel.wait_until_reachable(&self.webhook_secret, retry).await?;

        let former = github.hook_url().await?;
        let former = former.unwrap_or_else(|| manifest::parked_hook_url(&config.github));
        let saved = SavedWebhookUrl {
            former,
            tunnel: tunnel.url.to_string(),
        };
        self.store
            .write(move |tx| tx.set(SAVED_URL_SETTING, Some(saved)))
            .await?;
        github
            .set_hook_url(tunnel.url.as_str())
            .await
            .context("cannot point the App's webhook at the tunnel")?;
        tell(owner, Message::Up(tunnel.url.to_string()));
        Err(tunnel.wait_until_broken(&self.webhook_secret, retry).await)
    }

    async fn restore(&self) -> Result<()> {
        let Some(SavedWebhookUrl { former, tunnel }) =
            self.store.read(|tx| tx.setting(SAVED_URL_SETTING)).await?
        else {
            return Ok(());
        };
        let github = &self.github;
        match github.hook_url().await? {
            Some(current) if current == tunnel => {
                github
                    .set_hook_url(&former)
                    .await
                    .context("cannot put the App's webhook URL back")?;
                tracing::info!("the App's webhook URL is back to what it was");
            }
            // The request that points it at the tunnel may still be on its way, so the saved URL is kept.
            Some(current) if current == former => return Ok(()),
            // Someone has chosen another URL since, and theirs stands.
            _ => {}
        }
        Ok(self
            .store
            .write(|tx| tx.set(SAVED_URL_SETTING, None::<SavedWebhookUrl>))
            .await?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_saved_webhook_url_keeps_its_stored_form() {
        assert_eq!(super::SAVED_URL_SETTING, "tunnel_loan");
        crate::store::format::pin::<super::SavedWebhookUrl>(r#"{"former":"a","tunnel":"b"}"#);
    }
}
