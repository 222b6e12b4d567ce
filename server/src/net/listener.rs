//! Accepts connections, and bounds the number and the time of their handshakes.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_metrics::{DisconnectReason, names};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::routes::Router;

/// When this many handshakes are unfinished the oldest is dropped, so that stalled ones cannot
/// lock players out.
const MAX_HANDSHAKES: usize = 1024;
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn run(listener: TcpListener, router: Arc<Router>) {
    let mut handshakes = VecDeque::<JoinHandle<()>>::new();
    let mut stop = router.stop.clone();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => break,
        };
        let Ok((stream, _)) = accepted else {
            router.metrics.count(names::SERVER_ACCEPT_ERRORS);
            sleep(ACCEPT_ERROR_PAUSE).await;
            continue;
        };
        if handshakes.len() == MAX_HANDSHAKES {
            handshakes.retain(|handshake| !handshake.is_finished());
        }
        if handshakes.len() == MAX_HANDSHAKES
            && let Some(oldest) = handshakes.pop_front()
        {
            oldest.abort();
            router.count_disconnect(DisconnectReason::HandshakeTimeout);
        }
        handshakes.push_back(tokio::spawn(handshake(stream, Arc::clone(&router))));
        // Without this, a storm would be accepted faster than its handshakes run.
        tokio::task::yield_now().await;
    }
    drop(listener);
    router.wait_for_subscribers().await;
}

async fn handshake(stream: TcpStream, router: Arc<Router>) {
    let reason = match timeout(router.options.handshake_timeout, router.route(stream)).await {
        Err(_) => DisconnectReason::HandshakeTimeout,
        Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => DisconnectReason::Malformed,
        // Any other error means that the client has left.
        Ok(_) => return,
    };
    router.count_disconnect(reason);
}
