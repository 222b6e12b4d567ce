//! How the server counts and closes a connection that it drops.

use lagswarm_metrics::DisconnectReason;
use lagswarm_net::tungstenite::protocol::CloseFrame;
use lagswarm_net::{AsyncWebSocket, CloseCode, ConnectionEnd, LINGER};
use tokio::io::{AsyncWriteExt, copy, sink};

pub(super) fn close_code(reason: DisconnectReason) -> CloseCode {
    match reason {
        DisconnectReason::Shutdown => CloseCode::Away,
        DisconnectReason::ServerFull => CloseCode::Again,
        DisconnectReason::Oversized => CloseCode::Size,
        _ => CloseCode::Policy,
    }
}

/// The code and the reason to drop a client with, or `None` if it has left.
pub(super) fn offence(end: &ConnectionEnd) -> Option<(CloseCode, DisconnectReason)> {
    let reason = match end {
        ConnectionEnd::Closed { .. } | ConnectionEnd::Lost(_) => return None,
        ConnectionEnd::Malformed { .. } => DisconnectReason::Malformed,
        ConnectionEnd::Oversized => DisconnectReason::Oversized,
        ConnectionEnd::Backlog => DisconnectReason::SlowReader,
    };
    Some((end.close_code().unwrap_or(close_code(reason)), reason))
}

/// Sends a Close frame and reads until the peer hangs up, because closing a socket with unread
/// bytes resets it, and the peer could then lose our frame.
pub(super) async fn close(mut stream: AsyncWebSocket, code: CloseCode, reason: DisconnectReason) {
    let reason = reason.as_ref().into();
    let closing = async {
        stream.close(Some(CloseFrame { code, reason })).await.ok()?;
        stream.get_mut().shutdown().await.ok()?;
        copy(stream.get_mut(), &mut sink()).await.ok()
    };
    let _ = tokio::time::timeout(LINGER, closing).await;
}
