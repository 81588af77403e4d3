//! A network between Braid and its workers. The workers are the test's children, so Braid cannot kill them.

use std::process::Stdio;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::operator::BRAID;

pub struct Network {
    port: u16,
    /// A fault strikes the connections that are open. New ones work.
    faults: broadcast::Sender<Fault>,
    sent_to_workers: Arc<watch::Sender<Vec<u8>>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Cut,
    HangUpOnBraid,
}

impl Network {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (faults, sent_to_workers) = (broadcast::Sender::new(1), Arc::<watch::Sender<_>>::default());
        let (strikes, record) = (faults.clone(), sent_to_workers.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((braid, _)) = listener.accept().await {
                connections.spawn(serve(braid, strikes.subscribe(), record.clone()));
            }
        });
        Self {
            port,
            faults,
            sent_to_workers,
            _server: AbortOnDropHandle::new(server),
        }
    }

    /// A Bash script that stands where `ssh` would. It exits with 0 however its connection ends.
    pub fn client(&self) -> String {
        format!(
            "exec 3<>/dev/tcp/127.0.0.1/{} 4<&0; cat <&4 >&3 & cat <&3; exit 0",
            self.port
        )
    }

    /// Nothing passes either way, and neither side is told.
    pub fn cut(&self) {
        self.faults.send(Fault::Cut).unwrap();
    }

    /// Braid's side ends as if all were well. The worker is not told.
    pub fn hang_up_on_braid(&self) {
        self.faults.send(Fault::HangUpOnBraid).unwrap();
    }

    pub fn has_carried(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.sent_to_workers.borrow()).contains(text)
    }
}

async fn serve(
    mut braid: TcpStream,
    mut faults: broadcast::Receiver<Fault>,
    record: Arc<watch::Sender<Vec<u8>>>,
) {
    braid.set_nodelay(true).unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(BRAID);
    command
        .arg("worker")
        .env_clear()
        .env("HOME", home.path())
        .env("PATH", std::env::var("PATH").unwrap());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut worker = command.spawn().unwrap();
    let (mut to_worker, mut from_worker) = (worker.stdin.take().unwrap(), worker.stdout.take().unwrap());
    let (mut from_braid, mut to_braid) = braid.split();
    let fault = tokio::select! {
        () = copy_and_record(&mut from_braid, &mut to_worker, &record) => return,
        _ = tokio::io::copy(&mut from_worker, &mut to_braid) => return,
        fault = faults.recv() => fault,
    };
    if fault == Ok(Fault::HangUpOnBraid) {
        to_braid.shutdown().await.unwrap();
    }
    std::future::pending().await
}

async fn copy_and_record(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    record: &watch::Sender<Vec<u8>>,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        record.send_modify(|all| all.extend(&buffer[..count]));
        if to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
