//! A WebSocket between its handshake and its use.

use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::compression::DeflateParameters;
use crate::tcp::MaybeTls;

/// tungstenite zero-fills this much on every read, and keeps it for each connection.
const PARSE_BUFFER_BYTES: usize = 1024;

/// The bounds on one connection's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionLimits {
    /// The size of the largest message that is accepted.
    pub max_message_bytes: usize,
    /// The most that may wait to be sent once the kernel's buffer is full.
    pub max_backlog_bytes: usize,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self {
            max_message_bytes: 1 << 20,
            max_backlog_bytes: 256 << 10,
        }
    }
}

impl ConnectionLimits {
    pub(crate) fn config(self) -> WebSocketConfig {
        WebSocketConfig::default()
            .read_buffer_size(PARSE_BUFFER_BYTES)
            .write_buffer_size(0)
            .max_write_buffer_size(self.max_backlog_bytes.max(1))
            .max_message_size(Some(self.max_message_bytes))
            .max_frame_size(Some(self.max_message_bytes))
    }
}

/// An open WebSocket that no loop reads yet. Move it into [`SocketSet`](crate::SocketSet) on any
/// thread, while the runtime that made it still runs.
pub struct Connection {
    pub(crate) stream: MaybeTls,
    /// The bytes that arrived right behind the handshake.
    pub(crate) unread: Vec<u8>,
    pub(crate) role: Role,
    pub(crate) limits: ConnectionLimits,
    pub(crate) compression: Option<DeflateParameters>,
    pub(crate) guard: Option<Box<dyn Send>>,
}

/// A WebSocket for a task of its own, where messages are few.
pub type AsyncWebSocket = WebSocketStream<MaybeTls>;

impl Connection {
    pub(crate) fn new(
        stream: MaybeTls,
        unread: Vec<u8>,
        role: Role,
        limits: ConnectionLimits,
    ) -> Self {
        Self {
            stream,
            unread,
            role,
            limits,
            compression: None,
            guard: None,
        }
    }

    /// Keeps `guard`, such as a permit, for as long as a socket set holds the socket.
    #[must_use]
    pub fn holding(mut self, guard: impl Send + 'static) -> Self {
        self.guard = Some(Box::new(guard));
        self
    }

    /// Wraps the connection for use in a tokio task.
    pub async fn into_stream(self) -> AsyncWebSocket {
        let config = Some(self.limits.config());
        WebSocketStream::from_partially_read(self.stream, self.unread, self.role, config).await
    }
}
