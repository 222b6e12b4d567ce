//! A WebSocket between its handshake and its use.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::http::Reader;

/// tungstenite zero-fills this much on every read, and keeps it for each connection.
const PARSE_BUFFER_BYTES: usize = 1024;

/// What one connection may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of the largest message that is taken in.
    pub max_message_bytes: usize,
    /// The most that may wait to be sent once the kernel's buffer is full.
    pub max_backlog_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: 1 << 20,
            max_backlog_bytes: 256 << 10,
        }
    }
}

impl Limits {
    pub(crate) fn config(self) -> WebSocketConfig {
        WebSocketConfig::default()
            .read_buffer_size(PARSE_BUFFER_BYTES)
            .write_buffer_size(0)
            .max_write_buffer_size(self.max_backlog_bytes.max(1))
            .max_message_size(Some(self.max_message_bytes))
            .max_frame_size(Some(self.max_message_bytes))
    }
}

/// An open WebSocket that nobody drives yet. Move it into [`Sockets`](crate::Sockets) on any
/// thread, while the runtime that made it still runs.
pub struct Connection {
    pub(crate) reader: Reader<Transport>,
    pub(crate) role: Role,
    pub(crate) limits: Limits,
    pub(crate) guard: Option<Box<dyn Send>>,
}

/// A WebSocket for a task of its own, where messages are few.
pub type Stream = WebSocketStream<Transport>;

impl Connection {
    /// Keeps `guard`, such as a permit, for as long as a [`Sockets`](crate::Sockets) holds the socket.
    #[must_use]
    pub fn holding(mut self, guard: impl Send + 'static) -> Self {
        self.guard = Some(Box::new(guard));
        self
    }

    /// Leaves the connection with tokio.
    pub async fn into_stream(self) -> Stream {
        let Reader { stream, unread } = self.reader;
        let config = Some(self.limits.config());
        WebSocketStream::from_partially_read(stream, unread, self.role, config).await
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Connection")
            .field("role", &self.role)
            .finish_non_exhaustive()
    }
}

/// TCP, with or without TLS.
pub enum Transport {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

impl Transport {
    fn inner(self: Pin<&mut Self>) -> Pin<&mut dyn Duplex> {
        Pin::new(match self.get_mut() {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => stream,
        })
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.inner().poll_read(cx, into)
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_shutdown(cx)
    }
}
