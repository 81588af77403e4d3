//! Opens a connection that the rules allow, directly or through the user's own proxy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::{FutureExt, select_ok};
use hyper::Uri;
use hyper::http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tower_service::Service;

use super::rules::{Policy, Verdict, is_public};
use crate::config::Destination;

/// How long each of a host's addresses has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) struct Dialer {
    pub policy: Policy,
    users_proxies: Matcher,
}

/// An allowed way to a destination.
pub(super) enum Route {
    /// The addresses that were checked. Looking the name up again could give others.
    Direct(Vec<SocketAddr>, Verdict),
    Through(Intercept),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it is not allowed")]
    Refused,
    #[error("{0}")]
    Unreachable(#[from] io::Error),
}

impl Dialer {
    pub fn new(policy: Policy, variables: &BTreeMap<OsString, OsString>) -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_uppercase(), name.to_owned()];
            let mut values = spellings
                .iter()
                .filter_map(|name| variables.get(OsStr::new(name))?.to_str());
            values
                .find(|value| !value.is_empty())
                .unwrap_or_default()
                .to_owned()
        };
        let users_proxies = Matcher::builder()
            .all(variable("all_proxy"))
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"))
            .build();
        Self {
            policy,
            users_proxies,
        }
    }

    /// `scheme` chooses among the user's proxies.
    pub async fn route(&self, destination: &Destination, scheme: &Scheme) -> Result<Route, Failure> {
        let verdict = self.policy.judge(destination);
        if verdict == Verdict::Refused {
            return Err(Failure::Refused);
        }
        let users_proxy = if destination.is_loopback() {
            None
        } else {
            self.users_proxies.intercept(&uri(scheme, destination)?)
        };
        if let (Some(proxy), Verdict::Allowed) = (&users_proxy, verdict) {
            return Ok(Route::Through(proxy.clone()));
        }
        let found = tokio::net::lookup_host(destination.to_string()).await;
        choose_route(verdict, found.map(Vec::from_iter), users_proxy)
    }
}

/// `found` is what looking the destination up gave.
fn choose_route(
    verdict: Verdict,
    found: io::Result<Vec<SocketAddr>>,
    users_proxy: Option<Intercept>,
) -> Result<Route, Failure> {
    let all_public = found.iter().flatten().all(|address| is_public(address.ip()));
    if verdict != Verdict::Allowed && !all_public {
        return Err(Failure::Refused);
    }
    match users_proxy {
        // Behind a company's proxy, often only the proxy can look a public name up.
        Some(proxy) => Ok(Route::Through(proxy)),
        None => Ok(Route::Direct(found?, verdict)),
    }
}

impl Route {
    /// A stream whose other end is the destination.
    pub async fn connect(self, destination: &Destination) -> Result<TcpStream, Failure> {
        let stream = match self {
            Self::Direct(addresses, verdict) => {
                let stream = first_to_answer(&addresses).await?;
                // A server's own public address leads, from inside, to ports that its firewall keeps from the world.
                let is_this_machine = stream.local_addr()?.ip() == stream.peer_addr()?.ip();
                if is_this_machine && verdict != Verdict::Allowed {
                    return Err(Failure::Refused);
                }
                stream
            }
            Self::Through(proxy) => tunnel(&proxy, destination).await?,
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// A stream whose other end is the user's HTTP proxy.
pub(super) async fn connect_to_proxy(proxy: &Intercept) -> io::Result<TcpStream> {
    let stream = HttpConnector::new().call(proxy.uri().clone()).await;
    Ok(stream.map_err(proxy_failed)?.into_inner())
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::Error::other("the name has no address"));
    }
    let attempts = (0..).zip(addresses).map(|(position, address)| {
        let attempt = async move {
            if position > 0 {
                tokio::time::sleep(HEAD_START * position).await;
            }
            TcpStream::connect(address).await
        };
        attempt.boxed()
    });
    let attempts: Vec<_> = attempts.collect();
    let (stream, _) = select_ok(attempts).await?;
    Ok(stream)
}

async fn tunnel(proxy: &Intercept, destination: &Destination) -> io::Result<TcpStream> {
    let target = uri(&Scheme::HTTPS, destination)?;
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    let stream = match proxy.uri().scheme_str() {
        Some("http") => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.call(target).await.map_err(proxy_failed)?
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.call(target).await.map_err(proxy_failed)?
        }
        _ => {
            return Err(proxy_failed(
                "its address must start with http://, socks5:// or socks5h://",
            ));
        }
    };
    Ok(stream.into_inner())
}

fn uri(scheme: &Scheme, destination: &Destination) -> io::Result<Uri> {
    format!("{scheme}://{destination}/")
        .parse()
        .map_err(io::Error::other)
}

fn proxy_failed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the operator's own proxy cannot be used ({cause})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The route to a name that is found at these addresses, or is not found.
    fn route(verdict: Verdict, found: Option<&[&str]>, users_proxy: &str) -> String {
        let found = found.map(|all| all.iter().map(|address| address.parse().unwrap()).collect());
        let proxies = Matcher::builder().all(users_proxy).build();
        let proxy = proxies.intercept(&Uri::from_static("https://name.example"));
        match choose_route(verdict, found.ok_or(io::ErrorKind::NotFound.into()), proxy) {
            Ok(Route::Direct(addresses, _)) => format!("{addresses:?}"),
            Ok(Route::Through(_)) => "proxy".into(),
            Err(Failure::Refused) => "refused".into(),
            Err(Failure::Unreachable(_)) => "unreachable".into(),
        }
    }

    #[test]
    fn a_name_is_reached_only_at_addresses_that_were_checked() {
        use Verdict::{Allowed, IfPublic};
        let (public, private) = ("11.0.0.1:443", "10.0.0.1:443");
        for (verdict, found, directly, with_a_proxy) in [
            (IfPublic, Some(&[public][..]), "[11.0.0.1:443]", "proxy"),
            (IfPublic, Some(&[private]), "refused", "refused"),
            (IfPublic, Some(&[public, private]), "refused", "refused"),
            (IfPublic, Some(&["[::ffff:127.0.0.1]:443"]), "refused", "refused"),
            (IfPublic, None, "unreachable", "proxy"),
            (Allowed, Some(&[private]), "[10.0.0.1:443]", "proxy"),
        ] {
            assert_eq!(route(verdict, found, ""), directly, "{found:?}");
            assert_eq!(
                route(verdict, found, "http://proxy.example"),
                with_a_proxy,
                "{found:?}"
            );
        }
    }
}
