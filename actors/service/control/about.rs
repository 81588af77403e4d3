//! What only a running Braid knows of itself.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::watch;

use crate::actors::service::CredentialsHandle;
use crate::github::Identity;
use crate::http;
use crate::model::health::TunnelStatus;
use crate::model::time::Time;
use crate::socket::Keys;
use crate::status::{self, Mode};

#[derive(Clone)]
pub struct About {
    pub identity: Arc<Identity>,
    pub started_at: Time,
    /// In App mode.
    pub ingress: Option<SocketAddr>,
    pub health: SocketAddr,
    pub keys: Arc<Keys>,
    pub credentials: CredentialsHandle,
    pub tunnel: watch::Receiver<TunnelStatus>,
}

impl About {
    pub async fn service(&self) -> status::Service {
        let tunnel = self.tunnel.borrow().clone();
        let mode = match self.ingress {
            Some(_) => Mode::App,
            None => Mode::Token,
        };
        status::Service {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at,
            mode,
            login: self.identity.me.login.clone(),
            ingress: self.ingress.map(|address| format!("http://{address}/webhook")),
            health: format!("http://{}/healthz", self.health),
            dashboard: format!(
                "http://{}/?key={}",
                http::reachable(self.health),
                self.keys.dashboard_key()
            ),
            github: self.credentials.health().await,
            tunnel,
        }
    }
}
