//! How the server counts and closes a connection that it drops.

use futures::StreamExt;
use lagswarm_metrics::{DisconnectReason, catalogue, names};
use lagswarm_net::tungstenite::protocol::CloseFrame;
use lagswarm_net::{AsyncWebSocket, CloseCode, LINGER};

pub(super) fn disconnect_counter(reason: DisconnectReason) -> String {
    catalogue::member(names::SERVER_DISCONNECTS, reason.as_ref())
}

pub(super) fn close_code(reason: DisconnectReason) -> CloseCode {
    match reason {
        DisconnectReason::Shutdown => CloseCode::Away,
        DisconnectReason::ServerFull => CloseCode::Again,
        DisconnectReason::Oversized => CloseCode::Size,
        _ => CloseCode::Policy,
    }
}

/// Sends a Close frame and reads until the peer's, because closing a socket with unread bytes
/// resets it, and the peer could then lose our frame.
pub(super) async fn close(mut stream: AsyncWebSocket, reason: DisconnectReason) {
    let frame = CloseFrame {
        code: close_code(reason),
        reason: reason.as_ref().into(),
    };
    let closing = async {
        if stream.close(Some(frame)).await.is_ok() {
            while let Some(Ok(_)) = stream.next().await {}
        }
    };
    let _ = tokio::time::timeout(LINGER, closing).await;
}
