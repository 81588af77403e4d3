//! Logs for people on stderr, and traces, metrics and logs for an OTLP collector.
//!
//! The rest of Braid only uses `tracing`. Two targets are special, and neither reaches stderr:
//!
//! - [`METRIC`]: fields named `monotonic_counter.*`, `counter.*`, `gauge.*` or `histogram.*` are measurements,
//!   and the event's other fields are their attributes.
//! - [`PAYLOAD`]: people's and agents' text, which is exported as logs only if the operator opted in.

mod console;
mod export;
pub mod gen_ai;
mod label;
mod parent;

use anyhow::{Context, Result};
use export::Exporters;
pub use export::{endpoint, probe};
pub use label::LogLabel;
pub use parent::TraceParent;
use tracing::Dispatch;
use tracing_subscriber::layer::SubscriberExt;

use crate::config;

pub const METRIC: &str = "braid::metric";
pub const PAYLOAD: &str = "braid::payload";

#[must_use = "`shutdown` sends what is still buffered"]
pub struct Telemetry {
    dispatch: Dispatch,
    exporters: Option<Exporters>,
}

/// Makes these settings the process's own. It can succeed only once.
pub fn start(settings: &config::Telemetry) -> Result<Telemetry> {
    let telemetry = Telemetry::new(settings)?;
    tracing::dispatcher::set_global_default(telemetry.dispatch.clone())
        .context("logging has started already")?;
    Ok(telemetry)
}

impl Telemetry {
    /// Builds the pipeline without installing it. With no endpoint it starts no thread.
    pub fn new(settings: &config::Telemetry) -> Result<Self> {
        let exporters = endpoint(settings)?
            .map(|url| Exporters::new(&url, settings))
            .transpose()?;
        let export = exporters.as_ref().map(|exporters| exporters.layer(settings));
        let dispatch = Dispatch::new(
            tracing_subscriber::registry()
                .with(console::layer()?)
                .with(export),
        );
        Ok(Self { dispatch, exporters })
    }

    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    /// Sends what is buffered, giving up shortly if the collector does not answer.
    pub async fn shutdown(self) {
        if let Some(exporters) = self.exporters {
            exporters.shutdown().await;
        }
    }
}
