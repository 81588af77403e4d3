//! Carries a trace from one actor to another through the database.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde::{Deserialize, Serialize};
use tracing_opentelemetry::{OpenTelemetrySpanExt, SetParentError};

const HEADER: &str = "traceparent";

/// A span's identity and its trace's sampling decision, in the W3C `traceparent` form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceParent(pub String);

impl TraceParent {
    /// Nothing outside a span, or while export is off.
    pub fn current() -> Option<Self> {
        let mut carrier = HashMap::new();
        TraceContextPropagator::new().inject_context(&Context::current(), &mut carrier);
        carrier.remove(HEADER).map(Self)
    }

    /// Makes `span` a child of this one. It must not have been entered yet.
    pub fn adopt(&self, span: &tracing::Span) {
        let carrier = HashMap::from([(HEADER.to_owned(), self.0.clone())]);
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        // The other errors only mean that export has been turned off since this was stored.
        if let Err(error @ SetParentError::AlreadyStarted) = span.set_parent(parent) {
            tracing::debug!(%error, "the span stays in its own trace");
        }
    }
}
