//! An OTLP/HTTP receiver that decodes all three signals.

use std::time::Duration;

use braid::http;
use http_body_util::BodyExt;
use hyper::StatusCode;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

pub struct Collector {
    pub url: Url,
    received: watch::Receiver<Received>,
    _server: AbortOnDropHandle<std::convert::Infallible>,
}

#[derive(Clone, Debug, Default)]
pub struct Received {
    pub spans: Vec<Span>,
    pub metrics: Vec<Metric>,
    pub logs: Vec<LogRecord>,
    /// Every byte of every request's body.
    raw: Vec<u8>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        let (sender, received) = watch::channel(Received::default());
        let handler = move |request: hyper::Request<hyper::body::Incoming>| {
            let sender = sender.clone();
            async move {
                let path = request.uri().path().to_owned();
                let body = request.into_body().collect().await.unwrap().to_bytes();
                let known = sender.send_if_modified(|received| received.add(&path, &body));
                let status = if known {
                    StatusCode::OK
                } else {
                    StatusCode::NOT_FOUND
                };
                http::respond(status, "application/x-protobuf", "")
            }
        };
        let server = tokio::spawn(async move { http::serve(&listener, handler).await });
        Self {
            url,
            received,
            _server: AbortOnDropHandle::new(server),
        }
    }

    /// Waits until what has arrived satisfies `enough`. Metrics arrive once a minute and at a clean stop.
    pub async fn until(&self, enough: impl FnMut(&Received) -> bool) -> Received {
        let mut received = self.received.clone();
        let arrived = tokio::time::timeout(Duration::from_secs(90), received.wait_for(enough)).await;
        arrived
            .unwrap_or_else(|_| panic!("not enough arrived: {:?}", self.received.borrow().spans))
            .unwrap()
            .clone()
    }
}

impl Received {
    /// Whether `text` is anywhere in any signal.
    pub fn mentions(&self, text: &str) -> bool {
        self.raw
            .windows(text.len())
            .any(|window| window == text.as_bytes())
    }

    fn add(&mut self, path: &str, body: &[u8]) -> bool {
        match path {
            "/v1/traces" => {
                let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
                self.spans.extend(
                    resources
                        .into_iter()
                        .flat_map(|r| r.scope_spans)
                        .flat_map(|s| s.spans),
                );
            }
            "/v1/metrics" => {
                let resources = ExportMetricsServiceRequest::decode(body)
                    .unwrap()
                    .resource_metrics;
                self.metrics.extend(
                    resources
                        .into_iter()
                        .flat_map(|r| r.scope_metrics)
                        .flat_map(|s| s.metrics),
                );
            }
            "/v1/logs" => {
                let resources = ExportLogsServiceRequest::decode(body).unwrap().resource_logs;
                self.logs.extend(
                    resources
                        .into_iter()
                        .flat_map(|r| r.scope_logs)
                        .flat_map(|s| s.log_records),
                );
            }
            _ => return false,
        }
        self.raw.extend(body);
        true
    }
}
