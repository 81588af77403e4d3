//! HTTP plumbing shared by every server and client in Braid.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// A request that makes no progress for this long is dropped.
pub const STALL: Duration = Duration::from_secs(10);
/// Connections past this many wait in the listener's backlog.
pub const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 64 << 10;

pub type Response = hyper::Response<Full<Bytes>>;
pub type StreamedResponse = hyper::Response<UnsyncBoxBody<Bytes, BoxError>>;
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Serves until the future is dropped, which also ends its connections.
pub async fn serve<H, F, B>(listener: &TcpListener, handler: H) -> Infallible
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = hyper::Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let accept = || async {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    };
    each_connection(accept, move |stream| serve_connection(stream, handler.clone())).await
}

/// Runs `converse` on each connection until the future is dropped, which also ends them.
pub async fn each_connection<S, A, C>(accept: impl Fn() -> A, converse: impl Fn(S) -> C) -> Infallible
where
    A: Future<Output = io::Result<S>>,
    C: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        match accepted {
            Ok(stream) => drop(connections.spawn(converse(stream))),
            Err(error) => {
                // Usually the process is out of file descriptors, which passes as connections close.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Answers requests until the stream is closed, or upgraded to another protocol.
pub async fn serve_connection<H, F, B>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    handler: H,
) where
    H: Fn(Request<Incoming>) -> F + Send + 'static,
    F: Future<Output = hyper::Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let service = service_fn(move |request| {
        let response = handler(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(STALL)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.with_upgrades().await {
        tracing::trace!(%error, "connection ended");
    }
}

/// Gives a response made here and one passed on from another server the same type.
pub fn streamed<B>(response: hyper::Response<B>) -> StreamedResponse
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    response.map(|body| body.map_err(Into::into).boxed_unsync())
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body)
}

pub fn html(status: StatusCode, page: maud::Markup) -> Response {
    respond(status, "text/html; charset=utf-8", page.into_string())
}

pub fn json(status: StatusCode, value: &serde_json::Value) -> Response {
    respond(status, "application/json", value.to_string())
}

/// Chooses ring for TLS. It must precede any client or exporter, and is safe to repeat.
pub fn install_tls() {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // The only failure is that a provider is installed already.
    provider.install_default().ok();
}

/// A client for `url`'s host. A loopback host is reached without a proxy or the system's certificates.
pub fn client(url: &url::Url) -> reqwest::ClientBuilder {
    install_tls();
    let builder = reqwest::Client::builder().user_agent(concat!("braid/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" && is_loopback(url) {
        builder.no_proxy().tls_certs_only([])
    } else {
        builder
    }
}

/// A server that listens on every interface is reached through loopback.
pub fn reachable(listening: SocketAddr) -> SocketAddr {
    match listening {
        SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
        _ => listening,
    }
}

pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
