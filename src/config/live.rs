//! A configuration that `braid reload` can replace while Braid serves.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Config;

/// Its clones all see a replacement.
#[derive(Clone, Debug)]
pub struct LiveConfig(Arc<ArcSwap<Config>>);

impl LiveConfig {
    pub fn new(config: Config) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(config)))
    }

    pub fn get(&self) -> Arc<Config> {
        self.0.load_full()
    }

    pub fn set(&self, config: Config) {
        self.0.store(Arc::new(config));
    }
}

impl Config {
    /// As much of `file` as a Braid that is serving with `self` can take on. The rest stays as it is.
    pub fn reloaded(&self, file: &Self) -> Self {
        let mut next = file.clone();
        next.server = self.server.clone();
        next.tunnel = self.tunnel.clone();
        next.telemetry = self.telemetry.clone();
        next.runtime.root = self.runtime.root.clone();
        next.runtime.worktrees = self.runtime.worktrees.clone();
        next.github.api_url = self.github.api_url.clone();
        next.github.app = self.github.app.clone();
        next.github.timeout_seconds = self.github.timeout_seconds;
        // A provider's program may be running, with sessions in it.
        for (name, provider) in &mut next.providers {
            if let Some(running) = self.providers.get(name) {
                provider.clone_from(running);
            }
        }
        next
    }
}
