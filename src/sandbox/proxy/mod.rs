//! The HTTP proxy that is a strict session's only way to the network. Each session has its own.
//!
//! It takes `CONNECT`, which it turns into a tunnel, and plain HTTP requests for a whole URL, which it passes on.

mod dial;
mod rules;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::uri::Scheme;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::mpsc;

use self::dial::{Dialer, Failure, Route};
pub use self::rules::{Code, Policy};
pub use crate::config::Destination;
use crate::http::{self, StreamedResponse};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// Headers that are about one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

#[derive(Clone)]
pub struct Proxy {
    dialer: Arc<Dialer>,
    on_refusal: Arc<dyn Fn(Destination) + Send + Sync>,
}

/// The two ends of a `CONNECT` that has been granted.
struct Tunnel {
    client: OnUpgrade,
    server: TcpStream,
}

impl Proxy {
    /// `variables` is the environment that names the user's own proxy, if there is one.
    pub fn new(
        policy: Policy,
        variables: &BTreeMap<OsString, OsString>,
        on_refusal: impl Fn(Destination) + Send + Sync + 'static,
    ) -> Self {
        Self {
            dialer: Arc::new(Dialer::new(policy, variables)),
            on_refusal: Arc::new(on_refusal),
        }
    }

    /// Serves until the future is dropped, which also ends its connections and tunnels.
    pub async fn serve(&self, listener: &UnixListener) -> Infallible {
        http::each_connection(|| listener.accept(), |(client, _)| self.clone().converse(client)).await
    }

    /// Leads each connection to one of [`Policy::loopback_ports`], until the future is dropped.
    pub async fn forward(&self, listener: &UnixListener, port: u16) -> Infallible {
        let forward = |(client, _)| self.clone().forward_one(client, port);
        http::each_connection(|| listener.accept(), forward).await
    }

    async fn converse(self, client: UnixStream) {
        let (granted, mut tunnels) = mpsc::unbounded_channel();
        http::serve_connection(client, move |request| {
            self.clone().answer(request, granted.clone())
        })
        .await;
        // A `CONNECT` ends the connection's HTTP. Its tunnel runs here, so that it ends with the proxy.
        let Ok(Tunnel { client, server }) = tunnels.try_recv() else {
            return;
        };
        match client.await {
            Ok(client) => join(TokioIo::new(client), server).await,
            Err(error) => tracing::trace!(%error, "a client left before its tunnel began"),
        }
    }

    async fn forward_one(self, client: UnixStream, port: u16) {
        let listed = self
            .dialer
            .policy
            .loopback_servers()
            .find(|server| server.port == port);
        let Some(destination) = listed else { return };
        match self.connect(&destination, &Scheme::HTTP).await {
            Ok(server) => join(client, server).await,
            Err(error) => tracing::debug!(%error, %destination, "a listed server cannot be reached"),
        }
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        granted: mpsc::UnboundedSender<Tunnel>,
    ) -> StreamedResponse {
        let Some(destination) = destination(&request) else {
            let usage = "Braid's proxy takes CONNECT HOST:PORT, or a request for a whole http:// URL.\n";
            return http::streamed(http::text(StatusCode::BAD_REQUEST, usage));
        };
        let outcome = if request.method() == Method::CONNECT {
            self.open_tunnel(request, &destination, &granted).await
        } else {
            self.pass_on(request, &destination).await
        };
        let (status, text) = match outcome {
            Ok(response) => return response,
            Err(Failure::Refused) => {
                let text = format!(
                    "Braid's sandbox does not allow {destination}. The operator can add it to `allow_hosts`.\n"
                );
                (self.on_refusal)(destination);
                (StatusCode::FORBIDDEN, text)
            }
            Err(Failure::Unreachable(cause)) => (
                StatusCode::BAD_GATEWAY,
                format!("Braid's proxy cannot reach {destination}: {cause}.\n"),
            ),
        };
        http::streamed(http::text(status, text))
    }

    async fn open_tunnel(
        &self,
        request: Request<Incoming>,
        destination: &Destination,
        granted: &mpsc::UnboundedSender<Tunnel>,
    ) -> Result<StreamedResponse, Failure> {
        // Some programs tunnel plain HTTP too.
        let scheme = if destination.port == 80 {
            Scheme::HTTP
        } else {
            Scheme::HTTPS
        };
        let server = self.connect(destination, &scheme).await?;
        let tunnel = Tunnel {
            client: hyper::upgrade::on(request),
            server,
        };
        granted
            .send(tunnel)
            .map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))?;
        Ok(http::streamed(http::Response::default()))
    }

    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        destination: &Destination,
    ) -> Result<StreamedResponse, Failure> {
        // The server is told the host that was judged, whatever the client put in the URL and in `Host`.
        let host = match destination.port {
            80 => destination.host().to_string(),
            _ => destination.to_string(),
        };
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let mut target = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        let headers = request.headers_mut();
        remove_hop_by_hop(headers);
        headers.insert(HOST, HeaderValue::from_str(&host).map_err(io::Error::other)?);

        let server = in_time(async {
            match self.dialer.route(destination, &Scheme::HTTP).await? {
                // Many proxies tunnel only to port 443, so this one is asked as Braid was.
                Route::Through(proxy) if proxy.uri().scheme() == Some(&Scheme::HTTP) => {
                    target = format!("http://{host}{target}");
                    headers.extend(
                        proxy
                            .basic_auth()
                            .map(|login| (PROXY_AUTHORIZATION, login.clone())),
                    );
                    Ok(dial::connect_to_proxy(&proxy).await?)
                }
                route => route.connect(destination).await,
            }
        });
        let server = server.await?;
        *request.uri_mut() = Uri::try_from(target).map_err(io::Error::other)?;
        let mut response = exchange(server, request).await.map_err(io::Error::other)?;
        remove_hop_by_hop(response.headers_mut());
        Ok(http::streamed(response))
    }

    async fn connect(&self, destination: &Destination, scheme: &Scheme) -> Result<TcpStream, Failure> {
        in_time(async {
            self.dialer
                .route(destination, scheme)
                .await?
                .connect(destination)
                .await
        })
        .await
    }
}

fn destination(request: &Request<Incoming>) -> Option<Destination> {
    let uri = request.uri();
    let port = if request.method() == Method::CONNECT {
        uri.port_u16()?
    } else if uri.scheme() == Some(&Scheme::HTTP) {
        uri.port_u16().unwrap_or(80)
    } else {
        return None;
    };
    Destination::new(uri.host()?, port)
}

async fn in_time(connecting: impl Future<Output = Result<TcpStream, Failure>>) -> Result<TcpStream, Failure> {
    tokio::time::timeout(CONNECT_DEADLINE, connecting)
        .await
        .map_err(io::Error::from)?
}

async fn exchange(server: TcpStream, request: Request<Incoming>) -> hyper::Result<hyper::Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
    // It ends once the response has been read or dropped, and its errors show in the response.
    tokio::spawn(connection);
    sender.send_request(request).await
}

async fn join(mut client: impl AsyncRead + AsyncWrite + Unpin, mut server: TcpStream) {
    if let Err(error) = tokio::io::copy_bidirectional(&mut client, &mut server).await {
        tracing::trace!(%error, "a tunnel ended");
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers
        .get_all(CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let named: Vec<String> = lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_owned())
        .collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
