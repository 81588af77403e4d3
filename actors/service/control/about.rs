//! What only a running Braid knows of itself.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::watch;

use crate::actors::repository::RepositoryHandle;
use crate::actors::service::directory::Directory;
use crate::http;
use crate::keys::Keys;
use crate::model::health::{Health, TunnelStatus};
use crate::model::time::Time;
use crate::status::{self, Mode};

#[derive(Clone)]
pub struct About {
    pub directory: Directory,
    pub started_at: Time,
    /// In App mode.
    pub ingress: Option<SocketAddr>,
    pub health: SocketAddr,
    pub keys: Arc<Keys>,

    pub tunnel: watch::Receiver<TunnelStatus>,
}

impl About {
    pub async fn github(&self) -> Health {
        let repositories = self.directory.handles();
        Health::of_all(join_all(repositories.iter().map(RepositoryHandle::health)).await)
    }

    pub fn dashboard_link(&self, key: &str) -> String {
        format!("http://{}/?key={key}", http::reachable(self.health))
    }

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
            login: self
                .directory
                .handles()
                .first()
                .map(|first| first.identity().me.login.clone())
                .unwrap_or_default(),
            ingress: self.ingress.map(|address| format!("http://{address}/webhook")),
            health: format!("http://{}/healthz", self.health),
            dashboard: self.dashboard_link(&self.keys.dashboard_key()),
            github: self.github().await,
            tunnel,
        }
    }
}
