//! OTLP over HTTP. Each signal is batched on a thread of its own, and dropped when its queue is full.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_appender_tracing::layer::OpenTelemetryTracingBridge;
use opentelemetry_otlp::{
    LogExporter, MetricExporter, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use tokio::sync::oneshot;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_opentelemetry::MetricsLayer;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;
use url::Url;

use super::{METRIC, PAYLOAD};
use crate::model::ids::random_hex;
use crate::{config, http};

const ENDPOINT_VARIABLE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const LAST_FLUSH: Duration = Duration::from_secs(2);

pub struct Exporters {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
    logs: SdkLoggerProvider,
}

/// The collector's base address, if export is on.
pub fn endpoint(settings: &config::Telemetry) -> Result<Option<Url>> {
    let variable = std::env::var(ENDPOINT_VARIABLE)
        .ok()
        .filter(|value| !value.is_empty());
    let (None, Some(text)) = (&settings.endpoint, variable) else {
        return Ok(settings.endpoint.clone());
    };
    let url = text.parse().ok().filter(|url| config::check_web_url(url).is_ok());
    url.map(Some)
        .with_context(|| format!("{ENDPOINT_VARIABLE} must be an address such as http://127.0.0.1:4318"))
}

/// Sends the collector an empty batch the way that real ones go, with the same headers.
pub async fn probe(endpoint: &Url) -> Result<()> {
    use opentelemetry_sdk::trace::SpanExporter as _;
    let endpoint = endpoint.clone();
    let send = move || {
        let exporter = aim(
            SpanExporter::builder().with_http(),
            &client(&endpoint)?,
            &endpoint,
            "traces",
        )
        .build()?;
        Ok(futures::executor::block_on(exporter.export(Vec::new()))?)
    };
    detached(send).await.context("the exporter panicked")?
}

impl Exporters {
    pub fn new(endpoint: &Url, settings: &config::Telemetry) -> Result<Self> {
        // A blocking client cannot be built on a thread of the runtime.
        let client = std::thread::scope(|scope| scope.spawn(|| client(endpoint)).join())
            .map_err(|_| anyhow!("the telemetry client panicked"))??;
        let spans = aim(SpanExporter::builder().with_http(), &client, endpoint, "traces").build()?;
        let metrics = aim(
            MetricExporter::builder().with_http(),
            &client,
            endpoint,
            "metrics",
        )
        .build()?;
        let logs = aim(LogExporter::builder().with_http(), &client, endpoint, "logs").build()?;

        let chosen_name = std::env::var("OTEL_SERVICE_NAME")
            .ok()
            .filter(|name| !name.is_empty());
        let resource = Resource::builder_empty()
            .with_service_name("braid")
            // Without it, two instances would write the same series. `OTEL_RESOURCE_ATTRIBUTES` can replace it.
            .with_attribute(KeyValue::new("service.instance.id", random_hex()))
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_detector(Box::new(EnvResourceDetector::new()))
            .with_attributes(chosen_name.map(|name| KeyValue::new("service.name", name)))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .build();
        let at_the_root = Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(settings.sample_ratio)));
        Ok(Self {
            traces: SdkTracerProvider::builder()
                .with_resource(resource.clone())
                .with_sampler(at_the_root)
                .with_batch_exporter(spans)
                .build(),
            metrics: SdkMeterProvider::builder()
                .with_resource(resource.clone())
                .with_periodic_exporter(metrics)
                .build(),
            logs: SdkLoggerProvider::builder()
                .with_resource(resource)
                .with_batch_exporter(logs)
                .build(),
        })
    }

    /// Only Braid's own events are exported: those of the HTTP stack would report each export in the next.
    pub fn layer<S>(&self, settings: &config::Telemetry) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let own = |payloads| {
            Targets::new().with_targets([
                ("braid", LevelFilter::INFO),
                (METRIC, LevelFilter::OFF),
                (PAYLOAD, payloads),
            ])
        };
        let payloads = if settings.payloads {
            LevelFilter::TRACE
        } else {
            LevelFilter::OFF
        };
        let traces = tracing_opentelemetry::layer()
            .with_tracer(self.traces.tracer("braid"))
            .with_location(false)
            .with_threads(false);
        let metrics = MetricsLayer::new(self.metrics.clone());
        traces
            .with_filter(own(LevelFilter::OFF))
            .and_then(metrics.with_filter(Targets::new().with_target(METRIC, LevelFilter::TRACE)))
            .and_then(OpenTelemetryTracingBridge::new(&self.logs).with_filter(own(payloads)))
    }

    pub async fn shutdown(self) {
        let Self {
            traces,
            metrics,
            logs,
        } = self;
        let flushes: [oneshot::Receiver<OTelSdkResult>; 3] = [
            detached(move || traces.shutdown()),
            detached(move || metrics.shutdown()),
            detached(move || logs.shutdown()),
        ];
        let flushed = tokio::time::timeout(LAST_FLUSH, futures::future::join_all(flushes)).await;
        if !flushed.is_ok_and(|results| results.iter().all(|result| matches!(result, Ok(Ok(()))))) {
            tracing::warn!("the collector did not take the last telemetry");
        }
    }
}

fn client(endpoint: &Url) -> Result<reqwest::blocking::Client> {
    let builder = reqwest::blocking::ClientBuilder::from(http::client(endpoint));
    builder
        .timeout(REQUEST_TIMEOUT)
        .build()
        .context("cannot build the telemetry client")
}

fn aim<B>(builder: B, client: &reqwest::blocking::Client, endpoint: &Url, signal: &str) -> B
where
    B: WithExportConfig + WithHttpConfig,
{
    builder
        .with_http_client(client.clone())
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(format!("{}/v1/{signal}", endpoint.as_str().trim_end_matches('/')))
        // Waiting to retry would hold up a stop, and the next batch is another try.
        .with_retry_policy(RetryPolicy::disabled())
}

/// Runs `work` on a thread that neither the runtime nor the process waits for.
fn detached<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (done, result) = oneshot::channel();
    std::thread::spawn(move || done.send(work()).is_ok());
    result
}
