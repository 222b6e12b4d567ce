//! Makes HTTP logins and WebSocket handshakes, and finds the addresses of UDP targets.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lagswarm_net::{
    Cause, ClientRequest, ConnectError, Connection, ConnectionLimits, Connector, origin,
};

use crate::driver::{Handshake, HttpRequest, HttpResponse, Transport};
use crate::engine::failure::{BotFailure, Fault};
use crate::engine::outcome::EngineError;
use crate::engine::plan::Network;

/// The size of the largest message that a bot takes.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The bytes that may wait for a server that does not read, beyond what the kernel holds.
const MAX_BACKLOG_BYTES: usize = 256 << 10;

/// What a successful attempt gives.
pub(super) enum Established {
    LoggedIn(HttpResponse),
    Open(Destination),
}

/// What a bot is to send to.
pub(super) enum Destination {
    WebSocket(Box<Connection>),
    /// The server's address, and the source address if the plan gives any.
    Udp(SocketAddr, Option<IpAddr>),
}

pub(super) type AttemptResult = Result<Established, BotFailure>;

/// The settings of one login or handshake.
pub(super) struct ConnectAttempt {
    pub(super) connector: Connector,
    pub(super) source: Option<IpAddr>,
    pub(super) address_turn: usize,
    pub(super) timeout: Duration,
}

/// Checks everything about the network that can be checked without connecting.
pub(super) fn connector(network: &Network) -> Result<Connector, EngineError> {
    if network.targets.is_empty() {
        return Err(EngineError::Plan("a live run needs a target".into()));
    }
    for target in &network.targets {
        // A bot may still change the rest of the URL.
        let checked = ClientRequest::new(origin(target)).and_then(|mut request| {
            request.headers.clone_from(&network.headers);
            request.subprotocols.clone_from(&network.subprotocols);
            request.validate()
        });
        checked.map_err(|error| EngineError::Plan(format!("target: {error}")))?;
    }
    for &source in &network.source_addresses {
        let bound = std::net::TcpListener::bind((source, 0));
        bound.map_err(|error| EngineError::Plan(format!("cannot send from {source}: {error}")))?;
    }
    Connector::new(network.ca_file.as_deref())
        .map(|connector| connector.with_compression(network.compression))
        .map_err(|error| EngineError::Plan(error.detail))
}

impl ConnectAttempt {
    fn request(
        &self,
        url: &str,
        headers: Vec<(String, String)>,
    ) -> Result<ClientRequest, ConnectError> {
        Ok(ClientRequest {
            headers,
            source: self.source,
            address_turn: self.address_turn,
            timeout: self.timeout,
            ..ClientRequest::new(url)?
        })
    }

    pub(super) async fn log_in(self, login: HttpRequest) -> AttemptResult {
        let failed = |error: ConnectError| {
            BotFailure::to_connect(error.cause, format!("logging in at {error}"))
        };
        let request = self.request(&login.url, login.headers).map_err(failed)?;
        let fetch = self.connector.fetch(&request, &login.method, &login.body);
        let mut response = fetch.await.map_err(failed)?;
        let refusal = match response.status {
            200..=299 => None,
            302 | 303 if login.accepts_redirect => None,
            302 | 303 => Some(", a redirect; if that means success, capture its cookie"),
            301 | 307 | 308 => Some(", a redirect; give the URL that it leads to"),
            _ => Some(""),
        };
        if let Some(advice) = refusal {
            let (url, status) = (request.url, response.status_line());
            let detail = format!("{url}: the login was refused with {status}{advice}");
            return Err(Fault::LoginRefused.because(detail));
        }
        if login.inflates_gzip {
            response = response.inflated().map_err(|error| {
                Fault::LoginAnswer.because(format!("{}: {}", request.url, error.detail))
            })?;
        }
        let response = HttpResponse::new(response.status, response.headers, response.body);
        Ok(Established::LoggedIn(response))
    }

    pub(super) async fn connect(self, handshake: Handshake) -> AttemptResult {
        let failed = |error: ConnectError| BotFailure::to_connect(error.cause, error.detail);
        let limits = ConnectionLimits {
            max_message_bytes: MAX_MESSAGE_BYTES,
            max_backlog_bytes: MAX_BACKLOG_BYTES,
        };
        let Handshake { url, headers, .. } = handshake;
        let mut request = self.request(&url, headers).map_err(failed)?;
        request.subprotocols = handshake.subprotocols;
        let connection = self
            .connector
            .connect_with_extensions(&request, limits)
            .await;
        Ok(Established::Open(Destination::WebSocket(
            connection.map_err(failed)?.into(),
        )))
    }

    pub(super) async fn resolve(self, handshake: Handshake, transport: Transport) -> AttemptResult {
        let failed = |error: ConnectError| BotFailure::to_connect(error.cause, error.detail);
        let request = self.request(&handshake.url, Vec::new()).map_err(failed)?;
        let (url, is_enet) = (&request.url, transport == Transport::Enet);
        let problem = if is_enet && !url.is_enet() {
            format!("{url}: this run's bots speak ENet, so the URL must start with enet://")
        } else if !url.is_udp() || url.is_enet() != is_enet {
            format!("{url}: this run's bots speak UDP, so the URL must start with udp://")
        } else if !handshake.headers.is_empty() || !handshake.subprotocols.is_empty() {
            "a bot set headers or subprotocols, which UDP cannot carry".into()
        } else {
            let peer = self.connector.resolve(&request).await.map_err(failed)?;
            return Ok(Established::Open(Destination::Udp(peer, self.source)));
        };
        Err(BotFailure::to_connect(Cause::BadRequest, problem))
    }
}
