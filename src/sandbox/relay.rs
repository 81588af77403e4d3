//! The first program in a sandbox. It leads loopback ports to Unix sockets, and runs the real program.
//!
//! The sandbox has a network of its own with nothing in it, so these ports are its only way out. The relay decides
//! nothing: whoever serves a socket does.

use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::str::FromStr;
use std::time::Duration;
use std::{io, thread};

use anyhow::Context;

/// Accepting fails while the process has too many open files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Written as `PORT=SOCKET`.
#[derive(Clone, Debug, PartialEq)]
pub struct Forward {
    pub port: u16,
    pub socket: PathBuf,
}

impl FromStr for Forward {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (port, socket) = text.split_once('=').context("expected PORT=SOCKET")?;
        Ok(Self {
            port: port.parse()?,
            socket: socket.into(),
        })
    }
}

/// Returns how `program` ended.
pub fn run(forwards: Vec<Forward>, mut program: Command) -> anyhow::Result<ExitStatus> {
    for Forward { port, socket } in forwards {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot offer port {port} in the sandbox; use one from 1024 up"))?;
        // A machine may have no IPv6.
        let second_listener = TcpListener::bind((Ipv6Addr::LOCALHOST, port)).ok();
        for listener in second_listener.into_iter().chain([listener]) {
            let socket = socket.clone();
            thread::spawn(move || accept(&listener, socket));
        }
    }
    program.status().with_context(|| {
        format!(
            "cannot start {} in the sandbox; if it needs more files, add them to the profile's `readable`",
            program.get_program().display()
        )
    })
}

fn accept(listener: &TcpListener, socket: PathBuf) {
    for client in listener.incoming() {
        let socket = socket.clone();
        // A connection that fails is closed, which is how its client learns of it.
        let started = client.and_then(|client| thread::Builder::new().spawn(move || relay(&client, socket)));
        if started.is_err() {
            thread::sleep(ACCEPT_PAUSE);
        }
    }
}

fn relay(mut client: &TcpStream, socket: PathBuf) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut server = &UnixStream::connect(socket)?;
    thread::scope(|scope| {
        let sending = move || match io::copy(&mut client, &mut server) {
            Ok(_) => server.shutdown(Shutdown::Write),
            Err(_) => server.shutdown(Shutdown::Both),
        };
        thread::Builder::new().spawn_scoped(scope, sending)?;
        match io::copy(&mut server, &mut client) {
            Ok(_) => client.shutdown(Shutdown::Write),
            Err(_) => client.shutdown(Shutdown::Both),
        }
    })
}
