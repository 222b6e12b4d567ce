//! A client's handshakes: TCP, TLS, and then a WebSocket upgrade or one HTTP request.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hyper::{HeaderMap, Method, Request};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, copy, sink};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::Role;

use super::compression::{DeflateParameters, OFFER, OfferCounts};
use super::connection::{Connection, ConnectionLimits};
use super::socket_set::LINGER;
use crate::failure::{Cause, ConnectError, printable};
use crate::fallback::AddressFallback;
use crate::http::client::{Response, exchange};
use crate::http::request::ClientRequest;
use crate::resolver::Resolver;
use crate::tcp::{self, MaybeTls};
use crate::tls;

/// The most that is read behind a response, while the server closes the connection.
const MAX_TRAILING_BYTES: u64 = 4096;
const EXTENSIONS: &str = "sec-websocket-extensions";

/// Makes connections. Clones share their trusted certificates, and what they know of
/// names and addresses.
#[derive(Clone, Default)]
pub struct Connector {
    tls: Arc<OnceLock<Arc<ClientConfig>>>,
    resolver: Arc<Resolver>,
    fallback: Arc<AddressFallback>,
    /// It is `None` unless compression is offered.
    compression: Option<Arc<OfferCounts>>,
}

impl Connector {
    /// Trusts the PEM certificates in `ca_file`, or without one the system's roots.
    ///
    /// # Errors
    /// The file cannot be read or holds no certificate.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, ConnectError> {
        let mut connector = Self::default();
        if let Some(path) = ca_file {
            connector.tls = Arc::new(tls::trusting_file(path)?.into());
        }
        Ok(connector)
    }

    /// Sets whether [`connect_with_extensions`](Self::connect_with_extensions) offers
    /// permessage-deflate.
    #[must_use]
    pub fn with_compression(mut self, is_offered: bool) -> Self {
        self.compression = is_offered.then(Arc::default);
        self
    }

    /// Opens a WebSocket without extensions.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn connect(
        &self,
        request: &ClientRequest,
        limits: ConnectionLimits,
    ) -> Result<Connection, ConnectError> {
        self.upgrade(request, limits, None).await
    }

    /// Opens a WebSocket that may be compressed, which only a [`SocketSet`](crate::SocketSet) reads.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn connect_with_extensions(
        &self,
        request: &ClientRequest,
        limits: ConnectionLimits,
    ) -> Result<Connection, ConnectError> {
        self.upgrade(request, limits, self.compression.as_deref())
            .await
    }

    async fn upgrade(
        &self,
        request: &ClientRequest,
        limits: ConnectionLimits,
        offers: Option<&OfferCounts>,
    ) -> Result<Connection, ConnectError> {
        let key = generate_key();
        let attempt = async {
            let mut fixed = vec![
                ("connection", "Upgrade"),
                ("upgrade", "websocket"),
                ("sec-websocket-version", "13"),
                ("sec-websocket-key", &key),
            ];
            fixed.extend(offers.map(|_| (EXTENSIONS, OFFER)));
            let headers = request.header_map(&fixed)?;
            let (stream, response, unread) = self.send(request, Method::GET, headers, None).await?;
            check_upgrade(request, &key, &response)?;
            let mut connection = Connection::new(stream, unread, Role::Client, limits);
            connection.compression = agreed_compression(&response, offers.is_some())?;
            offers.inspect(|offers| offers.add(connection.compression.is_some()));
            Ok(connection)
        };
        attempt.await.map_err(|error| name_host(request, error))
    }

    /// Makes one HTTP request on a connection of its own. A response with any status is a success.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn fetch(
        &self,
        request: &ClientRequest,
        method: &str,
        body: &[u8],
    ) -> Result<Response, ConnectError> {
        let attempt = async {
            let bad_method =
                |_| ConnectError::new(Cause::BadRequest, format!("{method:?} is no HTTP method"));
            let method: Method = method.parse().map_err(bad_method)?;
            let length = body.len().to_string();
            let mut fixed = vec![("connection", "close")];
            if method != Method::GET || !body.is_empty() {
                fixed.push(("content-length", &length));
            }
            let headers = request.header_map(&fixed)?;
            let (stream, response, _) = self.send(request, method, headers, Some(body)).await?;
            // The end that closes first keeps its port in TIME_WAIT, and that should be the server.
            let closed = async { copy(&mut stream.take(MAX_TRAILING_BYTES), &mut sink()).await };
            tokio::spawn(tokio::time::timeout(LINGER, closed));
            Ok(response)
        };
        attempt.await.map_err(|error| name_host(request, error))
    }

    /// Finds the address to send datagrams to. Nothing tells whether one answers, so there is no
    /// falling back: clients take turns among a name's IPv4 addresses, if it has any.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn resolve(&self, request: &ClientRequest) -> Result<SocketAddr, ConnectError> {
        let attempt = async {
            let lookup = self.resolver.resolve(request.url.host());
            let late = |_| ConnectError::new(Cause::Dns, "the look-up of its name timed out");
            let mut ips = tokio::time::timeout(request.timeout, lookup)
                .await
                .map_err(late)??;
            let has_ipv4 = ips.iter().any(IpAddr::is_ipv4);
            ips.retain(|ip| ip.is_ipv4() == request.source.map_or(has_ipv4, |it| it.is_ipv4()));
            let why = "it has no address in the family of the source address";
            let turn = request.address_turn.checked_rem(ips.len());
            let turn = turn.ok_or_else(|| ConnectError::new(Cause::SourceAddress, why))?;
            Ok(SocketAddr::new(ips[turn], request.url.port))
        };
        attempt.await.map_err(|error| name_host(request, error))
    }

    /// A line for each address that is being passed over for another of the same name, and one
    /// if compression was declined.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.fallback.warnings();
        warnings.extend(self.compression.as_ref().and_then(|it| it.warning()));
        warnings
    }

    async fn dial(
        &self,
        request: &ClientRequest,
        mut ips: Vec<IpAddr>,
    ) -> Result<TcpStream, ConnectError> {
        let (source, port) = (request.source, request.url.port);
        ips.retain(|ip| source.is_none_or(|source| source.is_ipv4() == ip.is_ipv4()));
        let addresses = ips.iter().map(|&ip| SocketAddr::new(ip, port)).collect();
        let (turn, timeout) = (request.address_turn, request.timeout);
        let dial = |address| tcp::connect(address, source);
        self.fallback.connect(addresses, turn, timeout, dial).await
    }

    /// Returns the connection, the response, and the bytes behind it. A handshake has no `body`,
    /// and the body of its response is not read.
    async fn send(
        &self,
        request: &ClientRequest,
        method: Method,
        headers: HeaderMap,
        body: Option<&[u8]>,
    ) -> Result<(MaybeTls, Response, Vec<u8>), ConnectError> {
        let url = &request.url;
        if url.is_udp() {
            return Err(ConnectError::new(
                Cause::BadRequest,
                "this needs TCP, not UDP",
            ));
        }
        let mut message = Request::new(body.unwrap_or_default().to_vec().into());
        (*message.method_mut(), *message.headers_mut()) = (method, headers);
        *message.uri_mut() = url.path_and_query();
        // A time-out names its step, because a full listen queue and a slow handler differ in cure.
        let mut step = (Cause::Dns, "the look-up of its name");
        let attempt = async {
            let ips = self.resolver.resolve(url.host()).await?;
            step = (Cause::Timeout, "the TCP handshake");
            let socket = Box::pin(self.dial(request, ips)).await?;
            let mut stream = if url.secure {
                step.1 = "the TLS handshake";
                let name = ServerName::try_from(url.host().to_owned())
                    .map_err(|error| ConnectError::new(Cause::BadRequest, error.to_string()))?;
                let config = self.tls.get_or_init(tls::trusting_system).clone();
                // Without the box, every waiting plain connection would have room for a TLS session.
                let handshake = Box::pin(TlsConnector::from(config).connect(name, socket));
                MaybeTls::Right(Box::new(handshake.await?))
            } else {
                MaybeTls::Left(socket)
            };
            step.1 = "the request";
            let (response, unread) = Box::pin(exchange(
                &mut stream,
                message,
                body.map(|_| request.max_body_bytes),
            ))
            .await?;
            Ok((stream, response, unread))
        };
        let outcome = tokio::time::timeout(request.timeout, attempt).await;
        outcome.unwrap_or_else(|_| {
            let detail = format!("no answer within {:?} to {}", request.timeout, step.1);
            Err(ConnectError::new(step.0, detail))
        })
    }
}

fn name_host(request: &ClientRequest, error: ConnectError) -> ConnectError {
    ConnectError::new(error.cause, format!("{}: {error}", request.url))
}

fn check_upgrade(
    request: &ClientRequest,
    key: &str,
    response: &Response,
) -> Result<(), ConnectError> {
    if response.status != 101 {
        let cause = match response.status {
            ..400 => Cause::Handshake,
            _ => Cause::Rejected,
        };
        let status = response.status_line();
        let detail = format!("the WebSocket handshake was answered with {status}");
        return Err(ConnectError::new(cause, detail));
    }
    let has = |name, token| {
        let is_token = |item: &&str| item.eq_ignore_ascii_case(token);
        response.items(name).iter().any(is_token)
    };
    // A subprotocol may also be offered in a header of the user's own.
    let sent = request.header_map(&[])?;
    let offers = sent.get_all("sec-websocket-protocol").iter();
    let mut offered = offers.flat_map(|line| line.to_str().unwrap_or_default().split(','));
    let chosen = response.items("sec-websocket-protocol").join(",");
    let why = if !has("upgrade", "websocket") {
        "the handshake's answer lacks `Upgrade: websocket`"
    } else if !has("connection", "upgrade") {
        "the handshake's answer lacks `Connection: Upgrade`"
    } else if response.items("sec-websocket-accept") != [derive_accept_key(key.as_bytes())] {
        "the handshake's Sec-WebSocket-Accept is wrong"
    } else if chosen.is_empty() && !request.subprotocols.is_empty() {
        "the server chose none of the subprotocols offered"
    } else if !chosen.is_empty() && !offered.any(|name| name.trim() == chosen) {
        "the server chose a subprotocol that was not offered"
    } else {
        return Ok(());
    };
    Err(ConnectError::new(Cause::Handshake, why))
}

fn agreed_compression(
    response: &Response,
    was_offered: bool,
) -> Result<Option<DeflateParameters>, ConnectError> {
    let chosen = response.items(EXTENSIONS).join(",");
    let why = match DeflateParameters::parse(&chosen) {
        _ if chosen.is_empty() => return Ok(None),
        Some(agreed) if was_offered => return Ok(Some(agreed)),
        Some(_) => "; to offer it, set `connection.compression`",
        None => "",
    };
    let chosen = printable(&chosen);
    let detail = format!("the server chose an extension that was not offered: {chosen}{why}");
    Err(ConnectError::new(Cause::Handshake, detail))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_time_out_says_what_was_awaited() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (connector, port) = (Connector::default(), mute.local_addr().unwrap().port());
        let _stuck_look_up = connector.resolver.names.lock().await;
        for (origin, cause, awaited) in [
            ("ws://localhost", Cause::Dns, "the look-up of its name"),
            ("wss://127.0.0.1", Cause::Timeout, "the TLS handshake"),
            ("ws://127.0.0.1", Cause::Timeout, "the request"),
        ] {
            let mut request = ClientRequest::new(&format!("{origin}:{port}")).unwrap();
            request.timeout = Duration::from_millis(100);
            let error = (connector
                .connect(&request, ConnectionLimits::default())
                .await)
                .err()
                .unwrap();
            assert_eq!(error.cause, cause, "{error}");
            assert!(error.detail.ends_with(awaited), "{error}");
        }
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn connections_share_the_addresses_of_their_family_that_listen() {
        let first = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = first.local_addr().unwrap().port();
        let _second = std::net::TcpListener::bind(("127.0.0.2", port)).unwrap();
        let refusing = tokio::net::TcpSocket::new_v4().unwrap();
        refusing.bind(([127, 0, 0, 3], port).into()).unwrap();
        let ips = ["::1", "127.0.0.3", "127.0.0.1", "127.0.0.2"].map(|ip| ip.parse().unwrap());
        let mut request = ClientRequest::new(&format!("ws://localhost:{port}")).unwrap();
        request.source = Some(ips[2]);
        let (connector, mut peers) = (Connector::default(), Vec::new());
        for turn in 0..6 {
            request.address_turn = turn;
            let stream = connector.dial(&request, ips.into()).await.unwrap();
            peers.push(stream.peer_addr().unwrap().ip());
        }
        assert!(peers.contains(&ips[2]) && peers.contains(&ips[3]));
        let mismatch = connector.dial(&request, ips[..1].into()).await.unwrap_err();
        assert!(mismatch.detail.contains("not both IPv4"), "{mismatch}");
    }

    /// Why a correct answer is refused once `changes` replace its headers of the same names.
    fn refusal(request: &ClientRequest, changes: &[(&str, &str)]) -> String {
        let accept = derive_accept_key(b"key");
        let mut headers = vec![
            ("upgrade", "WebSocket"),
            ("connection", "keep-alive, upgrade"),
            ("sec-websocket-accept", &accept),
        ];
        headers.retain(|header| changes.iter().all(|change| change.0 != header.0));
        let owned = |&(name, value): &(&str, &str)| (name.into(), value.into());
        let response = Response {
            status: 101,
            headers: headers.iter().chain(changes).map(owned).collect(),
            body: Vec::new(),
        };
        let error = check_upgrade(request, "key", &response)
            .and(agreed_compression(&response, false))
            .err();
        error.map_or("accepted".into(), |error| error.detail)
    }

    #[test]
    fn a_handshake_is_answered_as_it_was_asked() {
        const PROTOCOL: &str = "sec-websocket-protocol";
        let plain = ClientRequest::new("ws://localhost").unwrap();
        let (mut offering, mut by_header) = (plain.clone(), plain.clone());
        offering.subprotocols = vec!["a".into(), "b".into()];
        by_header.headers = vec![("Sec-WebSocket-Protocol".into(), "a, b".into())];
        for (request, changes, expected) in [
            (&plain, &[][..], "accepted"),
            (&plain, &[("upgrade", "")], "lacks `Upgrade"),
            (&plain, &[("upgrade", "h2c")], "lacks `Upgrade"),
            (&plain, &[("connection", "close")], "lacks `Connection"),
            (&plain, &[("sec-websocket-accept", "x")], "Accept is wrong"),
            (&plain, &[(PROTOCOL, "a")], "not offered"),
            (&plain, &[(EXTENSIONS, ""), (EXTENSIONS, "x")], "extension"),
            (
                &plain,
                &[(EXTENSIONS, "permessage-deflate")],
                "connection.compression",
            ),
            (&offering, &[(PROTOCOL, "b")], "accepted"),
            (&offering, &[], "none of the subprotocols"),
            (&offering, &[(PROTOCOL, "c")], "not offered"),
            (
                &offering,
                &[(PROTOCOL, "a"), (PROTOCOL, "b")],
                "not offered",
            ),
            (&by_header, &[(PROTOCOL, "b")], "accepted"),
        ] {
            let outcome = refusal(request, changes);
            assert!(outcome.contains(expected), "{changes:?}: {outcome}");
        }
    }
}
