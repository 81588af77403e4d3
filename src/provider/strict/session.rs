//! An adapter's session, together with the sandbox that it runs in.

use std::sync::Arc;

use async_trait::async_trait;
use ractor::ActorCell;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Site, failed};
use crate::agent_session::{
    AgentSession, FailureKind, Provider, ProviderError, ProviderSessionId, TurnEnd, TurnEvent, TurnInput,
};
use crate::provider::program::send_if_open;
use crate::sandbox::Connected;

pub struct StrictSession {
    id: ProviderSessionId,
    inner: Box<dyn AgentSession>,
    site: Site,
    /// Dropping it would end the program.
    _adapter: Arc<dyn Provider>,
    network: Connected,
    _following_login: Option<AbortOnDropHandle<()>>,
}

impl StrictSession {
    pub fn new(
        inner: Box<dyn AgentSession>,
        adapter: Arc<dyn Provider>,
        site: Site,
        network: Connected,
    ) -> Result<Self, ProviderError> {
        let id = site.folder.keep_for(inner.id());
        let following = site
            .login
            .clone()
            .map(|(keeper, copy)| tokio::spawn(keeper.follow(copy)));
        Ok(Self {
            _following_login: following.map(AbortOnDropHandle::new),
            id: id.map_err(|error| failed("cannot keep the session's folder", error))?,
            inner,
            site,
            _adapter: adapter,
            network,
        })
    }
}

#[async_trait]
impl AgentSession for StrictSession {
    fn id(&self) -> &ProviderSessionId {
        &self.id
    }

    fn actor(&self) -> ActorCell {
        self.inner.actor()
    }

    /// Adds the hosts that the sandbox refuses to the turn's events.
    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent> {
        let mut refusals = self.network.refusals();
        let mut events = self.inner.start_turn(input);
        let keeper = self.site.login.clone().map(|(keeper, _)| keeper);
        let (sender, passed_on) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut is_running = false;
            loop {
                let event = tokio::select! {
                    biased;
                    Ok(host) = refusals.recv(), if is_running => TurnEvent::HostRefused(host),
                    event = events.recv() => match event {
                        Some(event) => event,
                        None => return,
                    },
                };
                is_running = !matches!(event, TurnEvent::Ended(_));
                // A program outside would answer a refused token by renewing it. Here the login's keeper must.
                if let (TurnEvent::Ended(TurnEnd::Failed(failure)), Some(keeper)) = (&event, &keeper)
                    && failure.kind == FailureKind::LoggedOut
                {
                    keeper.report_refusal();
                }
                send_if_open(&sender, event);
            }
        });
        passed_on
    }

    fn steer(&self, receipt: u64, input: TurnInput) {
        self.inner.steer(receipt, input);
    }

    fn interrupt(&self) {
        self.inner.interrupt();
    }

    async fn lost(&self) {
        self.inner.lost().await;
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}
