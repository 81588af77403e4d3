//! A login server whose refresh tokens work once.
//!
//! Codex can be told its address. Pi and Claude Code cannot, so it is also their HTTPS proxy, and answers itself
//! whatever they ask it to connect to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use braid::model::time::Time;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

const LIFETIME: i64 = 8 * 3600;

pub struct TokenServer {
    pub address: SocketAddr,
    pub certificate: PathBuf,
    renewals: Arc<AtomicU32>,
}

impl TokenServer {
    pub fn start(folder: &Path) -> Self {
        let (certificate, key) = (folder.join("login.pem"), folder.join("login.key"));
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=login \
                       -addext subjectAltName=DNS:platform.claude.com,DNS:api.anthropic.com";
        let mut openssl = Command::new("openssl");
        openssl
            .args(request.split_whitespace())
            .arg("-keyout")
            .arg(&key)
            .arg("-out")
            .arg(&certificate);
        assert!(openssl.output().unwrap().status.success());
        braid::http::install_tls();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
        let tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(&certificate).unwrap()],
                PrivateKeyDer::from_pem_file(key).unwrap(),
            );
        let tls = Arc::new(tls.unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            certificate,
            renewals: Arc::default(),
        };
        let renewals = server.renewals.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (tls, renewals) = (tls.clone(), renewals.clone());
                std::thread::spawn(move || serve(client, tls, &renewals));
            }
        });
        server
    }

    pub fn renewals(&self) -> u32 {
        self.renewals.load(Ordering::SeqCst)
    }
}

/// A JWT that ends in `access-NUMBER`, and expires in so many seconds.
pub fn access_token(number: u32, seconds: i64) -> String {
    let account = json!({"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"});
    let claims = json!({"exp": Time::now().0 / 1000 + seconds, "https://api.openai.com/auth": account});
    format!(
        "sk-ant-oat.{}.access-{number}",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    )
}

pub fn refresh_token(number: u32) -> String {
    format!("single-use-refresh-{number}")
}

fn serve(mut client: TcpStream, tls: Arc<ServerConfig>, renewals: &AtomicU32) -> std::io::Result<()> {
    let request = read_request(&mut client)?;
    if !request.starts_with("CONNECT") {
        return client.write_all(answer(&request, renewals).as_bytes());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut client = StreamOwned::new(ServerConnection::new(tls).unwrap(), client);
    let request = read_request(&mut client)?;
    client.write_all(answer(&request, renewals).as_bytes())?;
    client.flush()
}

fn read_request(client: &mut impl Read) -> std::io::Result<String> {
    let (mut client, mut request) = (BufReader::new(client), String::new());
    while client.read_line(&mut request)? > "\r\n".len() {}
    let head = request.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    client.take(length.unwrap_or(0)).read_to_string(&mut request)?;
    Ok(request)
}

fn answer(request: &str, renewals: &AtomicU32) -> String {
    let spend = |number| request.contains(&refresh_token(number)).then_some(number + 1);
    let (status, body) = if request.contains("/accounts/check") {
        let account = json!({"id": "account", "workspace_backend_origin": "https://login.invalid", "account_routing_override": "NO_CONSTRAINT"});
        (200, json!({"accounts": [account]}))
    } else if !request.contains("/oauth/token") {
        (404, json!({}))
    } else if let Ok(spent) = renewals.fetch_update(Ordering::SeqCst, Ordering::SeqCst, spend) {
        let tokens = json!({
            "access_token": access_token(spent + 1, LIFETIME),
            "refresh_token": refresh_token(spent + 1),
            "expires_in": LIFETIME,
            "scope": "user:inference user:profile",
        });
        (200, tokens)
    } else {
        (401, json!({"error": {"code": "refresh_token_reused"}}))
    };
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} Answer\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}
