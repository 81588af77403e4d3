//! A strict session's proxy, between a client on its socket and the test's own servers on loopback.

use std::collections::BTreeMap;
use std::path::PathBuf;

use braid::config::Network;
use braid::sandbox::proxy::{Policy, Proxy};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::world::patiently;

struct Rig {
    proxy: Proxy,
    folder: TempDir,
    refused: mpsc::UnboundedReceiver<String>,
    serving: AbortOnDropHandle<()>,
}

/// A server whose side of each conversation the test plays.
struct Server(TcpListener);

impl Rig {
    fn start(network: Network, hosts: &[&str], variables: &[(&str, &str)]) -> Self {
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        let variables: BTreeMap<_, _> = variables
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let (report, refused) = mpsc::unbounded_channel();
        let on_refusal = move |destination| report.send(format!("{destination}")).unwrap();
        let proxy = Proxy::new(Policy { network, hosts }, &variables, on_refusal);
        let folder = tempfile::tempdir().unwrap();
        let (listener, served) = (
            UnixListener::bind(folder.path().join("proxy")).unwrap(),
            proxy.clone(),
        );
        let serving = AbortOnDropHandle::new(tokio::spawn(
            async move { match served.serve(&listener).await {} },
        ));
        Self {
            proxy,
            folder,
            refused,
            serving,
        }
    }

    fn socket(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn send(&self, request: &str) -> UnixStream {
        let mut client = UnixStream::connect(self.socket("proxy")).await.unwrap();
        say(&mut client, request).await;
        client
    }

    /// The whole answer to a request with this first line.
    async fn answer(&self, line: &str) -> String {
        rest(
            &mut self
                .send(&format!("{line} HTTP/1.1\r\nconnection: close\r\n\r\n"))
                .await,
        )
        .await
    }
}

impl Server {
    async fn start() -> (Self, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        (Self(listener), address)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    async fn accept(&self) -> TcpStream {
        patiently("a connection", self.0.accept()).await.unwrap().0
    }

    fn assert_untouched(self) {
        assert!(
            self.0.into_std().unwrap().accept().is_err(),
            "the server was reached"
        );
    }
}

async fn say(stream: &mut (impl AsyncWrite + Unpin), text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
}

/// Reads up to and including `end`.
async fn until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut read = Vec::new();
    while !read.ends_with(end.as_bytes()) {
        read.push(patiently(end, stream.read_u8()).await.unwrap());
    }
    String::from_utf8_lossy(&read).into_owned()
}

async fn rest(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = String::new();
    patiently("the stream to end", stream.read_to_string(&mut text))
        .await
        .unwrap();
    text
}

#[tokio::test]
async fn a_tunnel_carries_both_ways_and_ends_with_the_proxy() {
    let (server, address) = Server::start().await;
    let rig = Rig::start(Network::Listed, &[&address], &[]);
    // Some clients do not wait for the proxy's answer.
    let mut client = rig.send(&format!("CONNECT {address} HTTP/1.1\r\n\r\nping")).await;
    let mut served = server.accept().await;
    assert!(until(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    assert_eq!(until(&mut served, "ping").await, "ping");
    say(&mut served, "pong").await;
    assert_eq!(until(&mut client, "pong").await, "pong");

    drop(rig.serving);
    assert_eq!(
        (rest(&mut client).await, rest(&mut served).await),
        ("".into(), "".into())
    );
}

#[tokio::test]
async fn plain_http_is_streamed_and_each_request_is_judged() {
    let ((server, address), (other, unlisted)) = (Server::start().await, Server::start().await);
    let rig = Rig::start(Network::Listed, &[&address], &[]);
    let mut client = rig
        .send(&format!(
            "POST http://{address}/v1?a=%2F HTTP/1.1\r\nhost: other.example\r\nproxy-connection: keep-alive\r\n\
             connection: x-hop\r\nx-hop: 1\r\ncontent-length: 4\r\n\r\nbody"
        ))
        .await;
    let mut served = server.accept().await;
    let request = until(&mut served, "body").await;
    assert_eq!(
        request,
        format!("POST /v1?a=%2F HTTP/1.1\r\nhost: {address}\r\ncontent-length: 4\r\n\r\nbody")
    );
    say(&mut served, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nfirst").await;
    until(&mut client, "first").await;
    say(&mut served, "last").await;
    until(&mut client, "last").await;

    say(
        &mut client,
        &format!("GET http://{unlisted}/ HTTP/1.1\r\nhost: {address}\r\n\r\n"),
    )
    .await;
    assert!(until(&mut client, "\r\n").await.contains("403"));
    other.assert_untouched();
}

#[tokio::test]
async fn an_unlisted_loopback_server_is_refused_however_it_is_spelled() {
    let (server, _) = Server::start().await;
    let port = server.port();
    for network in [Network::Public, Network::Listed] {
        let mut rig = Rig::start(network, &[], &[]);
        for (spelled, reported) in [
            ("127.0.0.1", "127.0.0.1"),
            ("LocalHost.", "localhost"),
            ("2130706433", "127.0.0.1"),
            ("[::ffff:127.0.0.1]", "[::ffff:7f00:1]"),
        ] {
            for line in [
                format!("CONNECT {spelled}:{port}"),
                format!("GET http://{spelled}:{port}/"),
            ] {
                let answer = rig.answer(&line).await;
                assert!(
                    answer.starts_with("HTTP/1.1 403") && answer.contains("allow_hosts"),
                    "{line}: {answer}"
                );
                assert_eq!(rig.refused.try_recv().unwrap(), format!("{reported}:{port}"));
            }
        }
    }
    server.assert_untouched();
}

#[tokio::test]
async fn a_malformed_request_is_not_reported_as_a_refusal() {
    let mut rig = Rig::start(Network::Listed, &[], &[]);
    for line in [
        "GET /",
        "CONNECT localhost",
        "GET https://localhost/",
        "CONNECT a$b.invalid:443",
    ] {
        assert!(rig.answer(line).await.starts_with("HTTP/1.1 400"), "{line}");
    }
    assert!(rig.refused.try_recv().is_err());
}

#[tokio::test]
async fn the_users_own_proxy_is_asked_with_its_login_but_never_for_loopback() {
    let ((users, address), (model, local)) = (Server::start().await, Server::start().await);
    let url = format!("http://me:secret@{address}");
    let variables = [("https_proxy", &*url), ("HTTP_PROXY", &url)];
    let rig = Rig::start(Network::Listed, &["packages.invalid", &local], &variables);

    let mut client = rig.send("CONNECT packages.invalid:443 HTTP/1.1\r\n\r\n").await;
    let mut chained = users.accept().await;
    let asked = until(&mut chained, "\r\n\r\n").await;
    assert!(
        asked.starts_with("CONNECT packages.invalid:443 ") && asked.contains("Basic bWU6c2VjcmV0"),
        "{asked}"
    );
    say(&mut chained, "HTTP/1.1 200 OK\r\n\r\n").await;
    until(&mut client, "\r\n\r\n").await;
    say(&mut client, "ping").await;
    until(&mut chained, "ping").await;

    let _client = rig
        .send("GET http://packages.invalid/index HTTP/1.1\r\n\r\n")
        .await;
    let asked = until(&mut users.accept().await, "\r\n\r\n").await;
    assert!(
        asked.starts_with("GET http://packages.invalid/index ") && asked.contains("bWU6c2VjcmV0"),
        "{asked}"
    );

    let declined = async {
        let mut chained = users.accept().await;
        until(&mut chained, "\r\n\r\n").await;
        say(&mut chained, "HTTP/1.1 407 Who are you\r\n\r\n").await;
    };
    let (answer, ()) = tokio::join!(rig.answer("CONNECT packages.invalid:443"), declined);
    assert!(answer.starts_with("HTTP/1.1 502") && answer.contains("own proxy") && !answer.contains("secret"));

    assert!(
        rig.answer("CONNECT unlisted.invalid:443")
            .await
            .starts_with("HTTP/1.1 403")
    );
    let _client = rig.send(&format!("CONNECT {local} HTTP/1.1\r\n\r\n")).await;
    model.accept().await;
    users.assert_untouched();
}

#[tokio::test]
async fn the_users_socks_proxy_is_given_the_name() {
    let (users, address) = Server::start().await;
    let rig = Rig::start(
        Network::Listed,
        &["packages.invalid"],
        &[("ALL_PROXY", &format!("socks5h://{address}"))],
    );
    let mut client = rig.send("CONNECT packages.invalid:80 HTTP/1.1\r\n\r\n").await;
    let mut chained = users.accept().await;
    until(&mut chained, "\x05\x01\x00").await;
    say(&mut chained, "\x05\x00").await;
    until(&mut chained, "packages.invalid\x00\x50").await;
    say(&mut chained, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00").await;
    assert!(until(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    say(&mut client, "ping").await;
    until(&mut chained, "ping").await;
}

#[tokio::test]
async fn only_a_listed_loopback_port_is_forwarded() {
    let ((model, address), (other, _)) = (Server::start().await, Server::start().await);
    let rig = Rig::start(Network::Public, &[&address], &[]);
    let forwarded = async |port: u16| {
        let socket = rig.socket(&port.to_string());
        let (listener, proxy) = (UnixListener::bind(&socket).unwrap(), rig.proxy.clone());
        tokio::spawn(async move { proxy.forward(&listener, port).await });
        UnixStream::connect(socket).await.unwrap()
    };
    let mut client = forwarded(model.port()).await;
    say(&mut model.accept().await, "hello").await;
    assert_eq!(rest(&mut client).await, "hello");

    assert_eq!(rest(&mut forwarded(other.port()).await).await, "");
    other.assert_untouched();
}
