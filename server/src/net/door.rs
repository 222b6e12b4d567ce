//! Accepts connections, and sends each where its request belongs.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::telemetry::{FLUSH, MAX_RECORD_BYTES};
use lagswarm_net::tungstenite::http::StatusCode;
use lagswarm_net::tungstenite::protocol::CloseFrame;
use lagswarm_net::tungstenite::{self, Message};
use lagswarm_net::{Connection, LINGER, Limits, Stream, Visitor};
use lagswarm_shared::protocol::MAX_CLIENT_MESSAGE_BYTES;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::hub::Hub;
use super::worker::close_code;
use super::{Options, drop_counter, exposition};

/// When this many handshakes are unfinished the oldest makes way, so that stalled ones cannot
/// lock players out.
const MAX_HANDSHAKES: usize = 1024;
const MAX_SUBSCRIBERS: u32 = 32;
/// A subscriber that neither asks for a record nor takes one for this long is dropped.
const SUBSCRIBER_TIMEOUT: Duration = Duration::from_secs(3600);
/// Each record interrupts the workers, so a subscriber gets no more than one in this.
const RECORD_PAUSE: Duration = Duration::from_millis(20);
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(50);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";
const PLAYER_LIMITS: Limits = Limits {
    max_message_bytes: MAX_CLIENT_MESSAGE_BYTES,
    max_backlog_bytes: 256 << 10,
};
const SUBSCRIBER_LIMITS: Limits = Limits {
    max_message_bytes: 256,
    max_backlog_bytes: MAX_RECORD_BYTES,
};

pub(super) struct Door {
    hub: Hub,
    options: Options,
    subscribers: Arc<Semaphore>,
    /// Closes when the server is to stop.
    stop: watch::Receiver<()>,
}

impl Door {
    pub(super) fn new(hub: Hub, options: Options, stop: watch::Receiver<()>) -> Self {
        Self {
            hub,
            options,
            subscribers: Arc::new(Semaphore::new(MAX_SUBSCRIBERS as usize)),
            stop,
        }
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut handshakes = VecDeque::<JoinHandle<()>>::new();
        let mut stop = self.stop.clone();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = stop.changed() => break,
            };
            let Ok((stream, _)) = accepted else {
                self.hub.count("server_accept_errors");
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
                self.count(DisconnectReason::HandshakeTimeout);
            }
            handshakes.push_back(tokio::spawn(Arc::clone(&self).greet(stream)));
            // Without this a storm would be accepted faster than it is greeted.
            tokio::task::yield_now().await;
        }
        drop(listener);
        let _ = timeout(LINGER, self.subscribers.acquire_many(MAX_SUBSCRIBERS)).await;
    }

    async fn greet(self: Arc<Self>, stream: TcpStream) {
        match timeout(self.options.handshake_timeout, self.route(stream)).await {
            Err(_) => self.count(DisconnectReason::HandshakeTimeout),
            Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                self.count(DisconnectReason::Malformed)
            }
            // Any other error is a client that left.
            Ok(_) => {}
        }
    }

    async fn route(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let visitor = Visitor::read(stream).await?;
        let path = visitor.request().uri().path();
        if matches!(path, "/telemetry" | "/metrics")
            && let Some((status, text)) = self.refusal(&visitor)
        {
            return visitor.respond(status, TEXT, text).await;
        }
        match path {
            "/health" => match timeout(HEALTH_TIMEOUT, self.hub.is_healthy()).await {
                Ok(true) => visitor.respond(StatusCode::OK, TEXT, "ok\n").await,
                _ => {
                    visitor
                        .respond(
                            StatusCode::SERVICE_UNAVAILABLE,
                            TEXT,
                            "a worker does not answer\n",
                        )
                        .await
                }
            },
            "/metrics" => {
                let page = self.hub.exposition().await;
                visitor
                    .respond(StatusCode::OK, exposition::CONTENT_TYPE, &page)
                    .await
            }
            "/telemetry" => {
                let Ok(permit) = Arc::clone(&self.subscribers).try_acquire_owned() else {
                    return visitor
                        .respond(
                            StatusCode::SERVICE_UNAVAILABLE,
                            TEXT,
                            "too many subscribers\n",
                        )
                        .await;
                };
                let (door, connection) =
                    (Arc::clone(self), visitor.upgrade(SUBSCRIBER_LIMITS).await?);
                tokio::spawn(async move {
                    // An error only ends this subscription.
                    let _ = door.stream_telemetry(connection.into_stream().await).await;
                    drop(permit);
                });
                Ok(())
            }
            _ => {
                self.seat(visitor.upgrade(PLAYER_LIMITS).await?).await;
                Ok(())
            }
        }
    }

    fn refusal(&self, visitor: &Visitor) -> Option<(StatusCode, &'static str)> {
        let Some(token) = &self.options.token else {
            let text =
                "off loopback, telemetry and metrics are shut unless the server has a token\n";
            return (!self.options.listen.ip().is_loopback())
                .then_some((StatusCode::FORBIDDEN, text));
        };
        let header = visitor.request().headers().get("authorization");
        let offered = header.and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
        let accepted = offered.is_some_and(|offered| is_same_secret(offered, token.as_bytes()));
        (!accepted).then_some((
            StatusCode::UNAUTHORIZED,
            "send the server's token as `Authorization: Bearer TOKEN`\n",
        ))
    }

    async fn seat(&self, connection: Connection) {
        if self.hub.connections() >= self.options.max_connections {
            self.count(DisconnectReason::ServerFull);
            return bid_farewell(connection.into_stream().await, DisconnectReason::ServerFull)
                .await;
        }
        let per_match = self.options.clients_per_match.max(1);
        if let Some(worker) = self
            .hub
            .workers()
            .iter()
            .min_by_key(|worker| rank(worker.connections(), per_match))
        {
            worker.admit(connection);
        }
    }

    async fn stream_telemetry(&self, mut stream: Stream) -> Result<(), tungstenite::Error> {
        let (subscription, mut stop) = (self.hub.subscribe().await, self.stop.clone());
        let timed_out = |_| io::Error::from(ErrorKind::TimedOut);
        loop {
            let asked = tokio::select! {
                message = timeout(SUBSCRIBER_TIMEOUT, stream.next()) => match message.map_err(timed_out)?.transpose()? {
                    Some(Message::Text(text)) if text.trim() == FLUSH => true,
                    Some(_) => {
                        sleep(RECORD_PAUSE).await;
                        continue;
                    }
                    None => return Ok(()),
                },
                _ = stop.changed() => false,
            };
            let record = Message::text(self.hub.record(&subscription, asked).await.to_json());
            timeout(SUBSCRIBER_TIMEOUT, stream.send(record))
                .await
                .map_err(timed_out)??;
            if !asked {
                bid_farewell(stream, DisconnectReason::Shutdown).await;
                return Ok(());
            }
            sleep(RECORD_PAUSE).await;
        }
    }

    fn count(&self, reason: DisconnectReason) {
        self.hub.count(&drop_counter(reason));
    }
}

/// The fullest part-filled match comes first, so that churn does not split matches between workers.
/// With none, the next match opens where there is least to do.
fn rank(connections: u32, per_match: u32) -> impl Ord {
    (Reverse(connections % per_match), connections)
}

/// Reads on to the peer's own Close, because closing with bytes unread would reset ours away.
async fn bid_farewell(mut stream: Stream, reason: DisconnectReason) {
    let frame = CloseFrame {
        code: close_code(reason),
        reason: reason.as_ref().into(),
    };
    let farewell = async {
        if stream.close(Some(frame)).await.is_ok() {
            while let Some(Ok(_)) = stream.next().await {}
        }
    };
    let _ = timeout(LINGER, farewell).await;
}

/// Takes as long wherever the first difference is.
fn is_same_secret(offered: &[u8], secret: &[u8]) -> bool {
    let differences = offered
        .iter()
        .zip(secret)
        .fold(0, |all, (a, b)| std::hint::black_box(all | (a ^ b)));
    offered.len() == secret.len() && differences == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_player_goes_to_the_fullest_match_with_room() {
        for (workers, chosen) in [([31, 1], 31), ([2, 62], 62), ([64, 32], 32), ([32, 65], 65)] {
            let best = workers.into_iter().min_by_key(|&n| super::rank(n, 32));
            assert_eq!(best, Some(chosen));
        }
    }
}
