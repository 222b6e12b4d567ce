//! A client's handshakes: TCP, TLS, and then a WebSocket upgrade or one HTTP request.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use hyper::{HeaderMap, Method, Request};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::Role;

use super::connection::{Connection, ConnectionLimits};
use crate::failure::{Cause, ConnectError};
use crate::http::client::{Response, exchange};
use crate::http::request::ClientRequest;
use crate::resolver::Resolver;
use crate::tcp::{self, MaybeTls};
use crate::tls;

/// Makes connections. Clones share their trusted certificates and resolved names.
#[derive(Clone, Default)]
pub struct Connector {
    tls: Arc<OnceLock<Arc<ClientConfig>>>,
    resolver: Arc<Resolver>,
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

    /// Opens a WebSocket.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn connect(
        &self,
        request: &ClientRequest,
        limits: ConnectionLimits,
    ) -> Result<Connection, ConnectError> {
        let key = generate_key();
        let attempt = async {
            let headers = request.header_map(&[
                ("connection", "Upgrade"),
                ("upgrade", "websocket"),
                ("sec-websocket-version", "13"),
                ("sec-websocket-key", &key),
            ])?;
            let (stream, response, unread) = self.send(request, Method::GET, headers, None).await?;
            check_upgrade(request, &key, &response)?;
            Ok(Connection::new(stream, unread, Role::Client, limits))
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
            Ok(self.send(request, method, headers, Some(body)).await?.1)
        };
        attempt.await.map_err(|error| name_host(request, error))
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
        let mut message = Request::new(body.unwrap_or_default().to_vec().into());
        (*message.method_mut(), *message.headers_mut()) = (method, headers);
        *message.uri_mut() = url.path_and_query();
        // A time-out names its step, because a full listen queue and a slow handler differ in cure.
        let mut step = (Cause::Dns, "the look-up of its name");
        let attempt = async {
            let ips = self.resolver.resolve(url.host()).await?;
            step = (Cause::Timeout, "the TCP handshake");
            let socket = tcp::connect(&ips, url.port, request.source).await?;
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
            let (response, unread) =
                Box::pin(exchange(&mut stream, message, body.is_some())).await?;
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
    let (offered, chosen) = (
        &request.subprotocols,
        response.header("sec-websocket-protocol"),
    );
    let why = if response.header("sec-websocket-accept") != derive_accept_key(key.as_bytes()) {
        "the handshake's Sec-WebSocket-Accept is wrong"
    } else if !offered.is_empty() && !offered.iter().any(|name| name == chosen) {
        "the server chose none of the subprotocols offered"
    } else if !response.header("sec-websocket-extensions").is_empty() {
        "the server chose a WebSocket extension, and none is supported"
    } else {
        return Ok(());
    };
    Err(ConnectError::new(Cause::Handshake, why))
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

    #[test]
    fn a_handshake_is_answered_as_it_was_asked() {
        let mut request = ClientRequest::new("ws://localhost").unwrap();
        request.subprotocols = vec!["a".into(), "b".into()];
        let accept = derive_accept_key(b"key");
        for (answer, refusal) in [
            ([&*accept, "b", ""], None),
            (["other", "b", ""], Some("Sec-WebSocket-Accept is wrong")),
            ([&*accept, "c", ""], Some("none of the subprotocols")),
            ([&*accept, "a", "permessage-deflate"], Some("extension")),
        ] {
            let names =
                ["accept", "protocol", "extensions"].map(|it| format!("sec-websocket-{it}"));
            let response = Response {
                status: 101,
                headers: names.into_iter().zip(answer.map(String::from)).collect(),
                body: Vec::new(),
            };
            match (check_upgrade(&request, "key", &response).err(), refusal) {
                (Some(error), Some(why)) => assert!(error.detail.contains(why), "{error}"),
                (error, why) => assert_eq!((error, why), (None, None)),
            }
        }
    }
}
