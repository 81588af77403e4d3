//! OpenTelemetry's attributes for generative AI, on a turn's span. They go to the collector, and not to stderr.

use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::agent_session::Usage;
use crate::config::Profile;
use crate::model::ids::SessionId;

pub fn describe_turn(span: &Span, profile: &Profile, session: SessionId) {
    span.set_attribute("gen_ai.operation.name", "invoke_agent");
    span.set_attribute("gen_ai.provider.name", profile.provider.clone());
    span.set_attribute("gen_ai.agent.name", profile.id.clone());
    span.set_attribute("gen_ai.conversation.id", session.to_string());
    if let Some(model) = &profile.model {
        span.set_attribute("gen_ai.request.model", model.clone());
    }
}

/// `model` is the one that the program last reported.
pub fn describe_usage(span: &Span, usage: Usage, model: Option<String>) {
    for (name, count) in [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
    ] {
        span.set_attribute(name, i64::try_from(count).unwrap_or(i64::MAX));
    }
    if let Some(model) = model {
        span.set_attribute("gen_ai.response.model", model);
    }
}
