//! Answers each request: health, metrics, telemetry, or a player's WebSocket.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_metrics::DisconnectReason;
use lagswarm_net::tungstenite::http::{Request, StatusCode};
use lagswarm_net::{Connection, ConnectionLimits, LINGER, PendingRequest};
use lagswarm_shared::protocol::MAX_CLIENT_MESSAGE_BYTES;
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::disconnect::{close, close_code};
use super::handle::ServerWorkerHandle;
use super::metrics_aggregator::MetricsAggregator;
use super::options::ServeOptions;
use super::{exposition, telemetry};
use crate::connection_limits::disconnect_counter;
use crate::placement::rank;

const MAX_SUBSCRIBERS: u32 = 32;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";
const PLAYER_LIMITS: ConnectionLimits = ConnectionLimits {
    max_message_bytes: MAX_CLIENT_MESSAGE_BYTES,
    max_backlog_bytes: 256 << 10,
};

pub(super) struct Router {
    pub(super) metrics: MetricsAggregator,
    pub(super) options: ServeOptions,
    /// Closes when the server is to stop.
    pub(super) stop: watch::Receiver<()>,
    subscribers: Arc<Semaphore>,
    /// So many of the first workers take datagrams, and no WebSocket.
    udp_workers: usize,
}

impl Router {
    pub(super) fn new(
        workers: Vec<ServerWorkerHandle>,
        udp_workers: usize,
        options: ServeOptions,
        stop: watch::Receiver<()>,
    ) -> Self {
        Self {
            metrics: MetricsAggregator::new(workers, options.tick_budget),
            options,
            stop,
            udp_workers,
            subscribers: Arc::new(Semaphore::new(MAX_SUBSCRIBERS as usize)),
        }
    }

    pub(super) async fn route(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let pending = PendingRequest::read(stream).await?;
        let (status, text) = match pending.request.uri().path() {
            "/telemetry" | "/metrics" if let Some(refusal) = self.refusal(&pending.request) => {
                refusal
            }
            "/health" => match timeout(HEALTH_TIMEOUT, self.metrics.is_healthy()).await {
                Ok(true) => (StatusCode::OK, "ok"),
                _ => (StatusCode::SERVICE_UNAVAILABLE, "a worker does not answer"),
            },
            "/metrics" => {
                let (media_type, page) = (exposition::CONTENT_TYPE, self.metrics.page().await);
                return pending.respond(StatusCode::OK, media_type, page).await;
            }
            "/telemetry" if !pending.wants_websocket() => {
                (StatusCode::BAD_REQUEST, "this is a WebSocket endpoint")
            }
            "/telemetry" if let Ok(permit) = Arc::clone(&self.subscribers).try_acquire_owned() => {
                let stream = pending.upgrade(telemetry::LIMITS).await?.into_stream();
                let router = Arc::clone(self);
                tokio::spawn(async move {
                    // An error ends only this subscription.
                    let _ =
                        telemetry::serve(stream.await, &router.metrics, router.stop.clone()).await;
                    drop(permit);
                });
                return Ok(());
            }
            "/telemetry" => (StatusCode::SERVICE_UNAVAILABLE, "too many subscribers"),
            _ if !pending.wants_websocket() => (
                StatusCode::NOT_FOUND,
                "the pages are /health and /metrics; players connect with a WebSocket",
            ),
            _ => {
                self.admit(pending.upgrade(PLAYER_LIMITS).await?).await;
                return Ok(());
            }
        };
        pending.respond(status, TEXT, format!("{text}\n")).await
    }

    /// The answer to a request that may not read telemetry or metrics.
    fn refusal(&self, request: &Request<()>) -> Option<(StatusCode, &'static str)> {
        let Some(token) = &self.options.token else {
            let text = "a server that listens beyond loopback needs a token to serve telemetry and metrics";
            let is_exposed = !self.options.listen.ip().is_loopback();
            return is_exposed.then_some((StatusCode::FORBIDDEN, text));
        };
        let header = request.headers().get("authorization");
        let offered = header.and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
        let accepted = offered.is_some_and(|offered| offered.ct_eq(token.as_bytes()).into());
        let text = "send the server's token as `Authorization: Bearer TOKEN`";
        (!accepted).then_some((StatusCode::UNAUTHORIZED, text))
    }

    async fn admit(&self, connection: Connection) {
        if self.metrics.connections() >= self.options.max_connections {
            let reason = DisconnectReason::ServerFull;
            self.count_disconnect(reason);
            return close(connection.into_stream().await, close_code(reason), reason).await;
        }
        let per_match = self.options.clients_per_match.max(1);
        let workers = self.metrics.workers.iter().skip(self.udp_workers);
        if let Some(worker) = workers.min_by_key(|worker| rank(worker.connections(), per_match)) {
            worker.admit(connection);
        }
    }

    pub(super) fn count_disconnect(&self, reason: DisconnectReason) {
        self.metrics.count(&disconnect_counter(reason));
    }

    /// Gives the subscribers of a stopping server time to take their last record.
    pub(super) async fn wait_for_subscribers(&self) {
        let _ = timeout(LINGER, self.subscribers.acquire_many(MAX_SUBSCRIBERS)).await;
    }
}
