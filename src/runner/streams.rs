//! Many streams over one worker's standard input and output. Yamux gives each its own flow control, so a large
//! transfer holds up no heartbeat.

use std::io;
use std::task::Poll;

use futures::{Sink, SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::task::AbortOnDropHandle;

/// The same as for a line from an agent program.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// With the window, this bounds what the other side can make this one hold.
const MAX_STREAMS: usize = 128;
const WINDOW_BYTES: usize = 64 << 20;

pub type Stream = Compat<yamux::Stream>;
/// A stream that carries JSON messages.
pub type Messages = Framed<Stream, LengthDelimitedCodec>;

#[derive(Clone)]
pub struct Opener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

/// Dropping it breaks every stream.
pub struct Connection {
    pub opener: Opener,
    /// The streams that the other side opens. It ends when the connection does.
    pub incoming: mpsc::UnboundedReceiver<Stream>,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub fn new(pipe: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, mode: yamux::Mode) -> Self {
        let mut config = yamux::Config::default();
        config
            .set_max_num_streams(MAX_STREAMS)
            .set_max_connection_receive_window(Some(WINDOW_BYTES));
        let mut connection = yamux::Connection::new(pipe.compat(), config, mode);
        let (opener, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<Stream>>();
        let (accepted, incoming) = mpsc::unbounded_channel();
        let mut waiting = None;
        // Yamux moves bytes only while it is polled for streams. A receiver that has gone no longer wants its stream.
        let driver = std::future::poll_fn(move |context| {
            loop {
                if waiting.is_none()
                    && let Poll::Ready(request) = requests.poll_recv(context)
                {
                    waiting = request;
                }
                if waiting.is_some()
                    && let Poll::Ready(opened) = connection.poll_new_outbound(context)
                {
                    if let (Some(caller), Ok(stream)) = (waiting.take(), opened) {
                        caller.send(stream.compat()).ok();
                    }
                    continue;
                }
                let Some(Ok(stream)) = std::task::ready!(connection.poll_next_inbound(context)) else {
                    return Poll::Ready(());
                };
                accepted.send(stream.compat()).ok();
            }
        });
        Self {
            opener: Opener(opener),
            incoming,
            _driver: AbortOnDropHandle::new(tokio::spawn(driver)),
        }
    }
}

impl Opener {
    /// The other side learns of the stream with its first byte.
    pub async fn open(&self) -> io::Result<Stream> {
        let (caller, opened) = oneshot::channel();
        self.0.send(caller).map_err(|_| broken())?;
        opened.await.map_err(|_| broken())
    }
}

pub fn messages(stream: Stream) -> Messages {
    LengthDelimitedCodec::builder()
        .max_frame_length(MAX_MESSAGE_BYTES)
        .new_framed(stream)
}

pub async fn send(
    to: &mut (impl Sink<bytes::Bytes, Error = io::Error> + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    to.send(serde_json::to_vec(message)?.into()).await
}

/// Cancel-safe. The error never quotes the message, which may hold a secret.
pub async fn receive<T: DeserializeOwned>(
    from: &mut (impl futures::Stream<Item = io::Result<bytes::BytesMut>> + Unpin),
) -> io::Result<T> {
    let frame = from.next().await.ok_or_else(broken)??;
    serde_json::from_slice(&frame)
        .map_err(|_| io::Error::other("a message is not of this version's protocol"))
}

pub fn broken() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the stream to the worker broke")
}
