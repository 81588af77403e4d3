//! The command line's end of the socket.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::{Exit, Failure, Locator};
use crate::home;
use crate::http::STALL;
use crate::socket::{Fault, MAX_REQUEST_BYTES, Operation, Request, SOCKET_VARIABLE, TOKEN_VARIABLE};

pub struct Client {
    stream: UnixStream,
    key: SecretString,
    repository: Option<String>,
}

impl Client {
    pub fn connect(locator: &Locator) -> Result<Self> {
        let not_serving =
            || Failure::failed("Braid is not serving this instance").next("start it with `braid serve`");
        Ok(Self::try_connect(locator)?.ok_or_else(not_serving)?)
    }

    /// As the agent whose token is in the environment, or else as the operator. `None` if Braid is not serving.
    pub fn try_connect(locator: &Locator) -> Result<Option<Self>> {
        let (socket, key): (PathBuf, _) =
            match (std::env::var_os(SOCKET_VARIABLE), std::env::var(TOKEN_VARIABLE)) {
                (Some(socket), token) => (socket.into(), token.unwrap_or_default().into()),
                (None, _) => {
                    let config = locator.load_to_connect()?;
                    if !config.socket_path().exists() {
                        return Ok(None);
                    }
                    (config.socket_path(), home::operator_key(&config)?)
                }
            };
        match UnixStream::connect(&socket) {
            Ok(stream) => Ok(Some(Self {
                stream,
                key,
                repository: None,
            })),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| format!("cannot connect to {}", socket.display())),
        }
    }

    /// Says which repository is meant, where the request names no item that would.
    pub fn about(self, repository: Option<String>) -> Self {
        Self { repository, ..self }
    }

    pub fn ask<T: DeserializeOwned>(self, operation: Operation) -> Result<T> {
        let unanswered = || {
            Failure::failed("Braid stopped before it answered").next(
                "when it is back, see `braid status`; a write with the same --request-id is never doubled",
            )
        };
        self.answers(operation)?
            .next()
            .unwrap_or_else(|| Err(unanswered().into()))
    }

    pub fn answers<T: DeserializeOwned>(
        mut self,
        operation: Operation,
    ) -> Result<impl Iterator<Item = Result<T>>> {
        // The system accepts connections for a suspended process, which would leave the operator waiting for ever.
        if matches!(
            operation,
            Operation::Status { .. }
                | Operation::Summary(_)
                | Operation::Reload
                | Operation::Pause { .. }
                | Operation::Stop { .. }
                | Operation::Settings
                | Operation::Dashboard
        ) {
            self.stream.set_read_timeout(Some(STALL))?;
        }
        let request = serde_json::to_string(&Request {
            key: self.key.expose_secret().to_owned(),
            repository: self.repository,
            operation,
        })? + "\n";
        if request.len() > MAX_REQUEST_BYTES {
            return Err(Failure::from(Fault::too_large()).into());
        }
        self.stream
            .write_all(request.as_bytes())
            .context("cannot reach Braid")?;
        Ok(BufReader::new(self.stream).lines().map(|line| {
            let answer: Result<T, Fault> = serde_json::from_str(&line.map_err(unheard)?)
                .context("cannot read Braid's answer; is this `braid` the version that is serving?")?;
            Ok(answer.map_err(Failure::from)?)
        }))
    }
}

fn unheard(error: std::io::Error) -> Failure {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            Failure::failed("Braid did not answer within 10 seconds")
                .next("if `braid serve` is suspended, resume it with `fg`, or end it and start it again")
        }
        _ => Failure::failed(format!("Braid stopped before it answered: {error}")),
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Failed(why) => Self::failed(why),
            Fault::Usage(why) => Self::usage(why),
            Fault::Fenced(why) => Self::new(Exit::Fenced, why).next("stop now, and publish nothing more"),
            Fault::Unconfirmed(why) => Self::new(Exit::Unconfirmed, why).next("do not repeat it"),
        }
    }
}

/// Whether this command is one of an agent's.
pub fn is_in_session() -> bool {
    std::env::var_os(SOCKET_VARIABLE).is_some()
}

/// For a command that reads the instance's files itself.
pub fn refuse_agents() -> Result<()> {
    if is_in_session() {
        return Err(Failure::from(Fault::only_for_the_operator()).into());
    }
    Ok(())
}
