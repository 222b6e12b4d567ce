//! What reading a WebSocket can give.

use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Bytes, Error, Utf8Bytes};

use crate::failure::printable;

/// What happened on a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SocketEvent {
    /// A text message.
    Text(Utf8Bytes),
    /// A binary message.
    Binary(Bytes),
    /// A frame that completes no message: a ping (already answered), a pong, or a fragment.
    Control,
    /// The last event. The id stays in use until it is removed or dismissed.
    Ended(ConnectionEnd),
}

/// How a connection ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConnectionEnd {
    /// The peer sent a Close frame, of its own accord or in answer to ours.
    Closed {
        /// The status code, if it gave one.
        code: Option<u16>,
        /// Its reason, made printable.
        reason: String,
    },
    /// The connection broke, or the peer closed it without a Close frame.
    Lost(String),
    /// The peer announced a message over the limit.
    Oversized,
    /// The peer broke the WebSocket protocol.
    Malformed {
        /// The code for the Close frame that tells it so.
        code: CloseCode,
        /// What it did.
        why: String,
    },
    /// The peer has not read what it was sent, and the backlog is at its limit.
    Backlog,
}

impl ConnectionEnd {
    /// The code to close with, or `None` if no Close frame would reach the peer.
    pub fn close_code(&self) -> Option<CloseCode> {
        match self {
            Self::Closed { .. } => Some(CloseCode::Normal),
            Self::Oversized => Some(CloseCode::Size),
            Self::Malformed { code, .. } => Some(*code),
            Self::Lost(_) | Self::Backlog => None,
        }
    }
}

impl From<Error> for ConnectionEnd {
    fn from(error: Error) -> Self {
        let why = printable(&error.to_string());
        let code = match error {
            Error::Capacity(_) => return Self::Oversized,
            Error::Utf8(_) => CloseCode::Invalid,
            Error::Protocol(_) => CloseCode::Protocol,
            _ => return Self::Lost(why),
        };
        Self::Malformed { code, why }
    }
}
