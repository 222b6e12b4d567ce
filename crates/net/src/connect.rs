//! A client's handshakes: TCP, TLS, then WebSocket or one HTTP request.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::http::Method;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::connection::Transport;
use crate::http::Reader;
use crate::{Cause, ConnectError, Connection, Limits, Request, Response, Url, tls};

/// How long a resolved name is kept, so that a ramp does not load the resolver.
const NAME_LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 1024;

/// Makes connections. Clones share their roots of trust and resolved names.
#[derive(Clone, Default)]
pub struct Connector(Arc<Shared>);

#[derive(Default)]
struct Shared {
    tls: OnceLock<Arc<ClientConfig>>,
    names: Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

/// What an attempt is waiting for. A full listen queue and a slow handler need different cures.
#[derive(Clone, Copy)]
enum Stage {
    Name,
    Tcp,
    Tls,
    Request,
}

impl Connector {
    /// Trusts the PEM certificates in `ca_file`, or without one the system's roots.
    ///
    /// # Errors
    /// The file cannot be read or holds no certificate.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, ConnectError> {
        let mut shared = Shared::default();
        if let Some(path) = ca_file {
            shared.tls = tls::trusting_file(path)?.into();
        }
        Ok(Self(Arc::new(shared)))
    }

    /// Opens a WebSocket.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn connect(
        &self,
        request: &Request,
        limits: Limits,
    ) -> Result<Connection, ConnectError> {
        let mut stage = Stage::Name;
        let attempt = async {
            let key = generate_key();
            let upgrade = [
                ("connection", "Upgrade"),
                ("upgrade", "websocket"),
                ("sec-websocket-version", "13"),
                ("sec-websocket-key", &key),
            ];
            let head = request.head("GET", &upgrade)?;
            let mut reader = self.send(request, &head, &mut stage).await?;
            check_upgrade(request, &key, &reader.read_response().await?)?;
            Ok(Connection {
                reader,
                role: Role::Client,
                limits,
                guard: None,
            })
        };
        let outcome = timeout(request.timeout, attempt).await;
        conclude(request, stage, outcome)
    }

    /// Makes one HTTP request on a connection of its own. Any status is an answer.
    ///
    /// # Errors
    /// Gives the cause, and a line that names the host.
    pub async fn fetch(
        &self,
        request: &Request,
        method: &str,
        body: &[u8],
    ) -> Result<Response, ConnectError> {
        let mut stage = Stage::Name;
        let attempt = async {
            let bad_method =
                |_| ConnectError::new(Cause::BadRequest, format!("{method:?} is no HTTP method"));
            let method: Method = method.parse().map_err(bad_method)?;
            let length = body.len().to_string();
            let mut fixed = vec![("connection", "close")];
            if method != Method::GET || !body.is_empty() {
                fixed.push(("content-length", &length));
            }
            let message = [&request.head(method.as_str(), &fixed)?, body].concat();
            let mut reader = self.send(request, &message, &mut stage).await?;
            let mut response = reader.read_response().await?;
            if method != Method::HEAD {
                response.body = reader.read_body(&response).await?;
            }
            Ok(response)
        };
        let outcome = timeout(request.timeout, attempt).await;
        conclude(request, stage, outcome)
    }

    async fn send(
        &self,
        request: &Request,
        message: &[u8],
        stage: &mut Stage,
    ) -> Result<Reader<Transport>, ConnectError> {
        let ips = self.resolve(&request.url).await?;
        *stage = Stage::Tcp;
        let tcp = dial(request, ips).await?;
        let mut transport = if request.url.secure {
            *stage = Stage::Tls;
            let name = ServerName::try_from(request.url.host.clone());
            let name =
                name.map_err(|error| ConnectError::new(Cause::BadRequest, error.to_string()))?;
            let config = self.0.tls.get_or_init(tls::trusting_system).clone();
            // Boxed, or every waiting plain connection would carry room for a TLS session.
            let handshake = Box::pin(TlsConnector::from(config).connect(name, tcp));
            Transport::Tls(Box::new(handshake.await?))
        } else {
            Transport::Plain(tcp)
        };
        *stage = Stage::Request;
        transport.write_all(message).await?;
        transport.flush().await?;
        Ok(Reader::new(transport))
    }

    async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, ConnectError> {
        if let Ok(ip) = url.host.parse() {
            return Ok(vec![ip]);
        }
        // Held across the look-up, so that a crowd asks once.
        let mut names = self.0.names.lock().await;
        if let Some((since, ips)) = names.get(&url.host)
            && since.elapsed() < NAME_LIFETIME
        {
            return Ok(ips.clone());
        }
        let found = tokio::net::lookup_host((url.host(), url.port)).await;
        let found = found.map_err(|error| match Cause::of(&error) {
            cause if cause.is_local() => error.into(),
            _ => ConnectError::new(Cause::Dns, error.to_string()),
        })?;
        let ips: Vec<_> = found.map(|address| address.ip()).collect();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(url.host.clone(), (Instant::now(), ips.clone()));
        Ok(ips)
    }
}

async fn dial(request: &Request, ips: Vec<IpAddr>) -> Result<TcpStream, ConnectError> {
    let mut failure: Option<ConnectError> = None;
    for ip in ips {
        if request
            .source
            .is_some_and(|source| source.is_ipv4() != ip.is_ipv4())
        {
            continue;
        }
        match dial_address(SocketAddr::new(ip, request.url.port), request.source).await {
            Ok(stream) => return Ok(stream),
            // IPv6 is often not set up, and its error would hide the one that matters.
            Err(_) if failure.is_some() && ip.is_ipv6() => {}
            Err(error) => failure = Some(error),
        }
    }
    let mismatch = "the source address and the host are not both IPv4 or both IPv6";
    Err(failure.unwrap_or_else(|| ConnectError::new(Cause::SourceAddress, mismatch)))
}

async fn dial_address(
    address: SocketAddr,
    source: Option<IpAddr>,
) -> Result<TcpStream, ConnectError> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    if let Some(source) = source {
        socket.bind(SocketAddr::new(source, 0)).map_err(|error| {
            if error.kind() == ErrorKind::AddrInUse {
                return error.into();
            }
            ConnectError::new(
                Cause::SourceAddress,
                format!("cannot send from {source}: {error}"),
            )
        })?;
    }
    let stream = socket.connect(address).await?;
    // When nothing listens on a local port, TCP may pick that very port and connect to itself.
    if stream.local_addr()? == address {
        return Err(io::Error::from(ErrorKind::ConnectionRefused).into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Names the host in a failure, and the stage in a time-out.
fn conclude<T>(
    request: &Request,
    stage: Stage,
    outcome: Result<Result<T, ConnectError>, Elapsed>,
) -> Result<T, ConnectError> {
    let outcome = outcome.unwrap_or_else(|_| {
        let (cause, asked) = match stage {
            Stage::Name => (Cause::Dns, "the look-up of its name"),
            Stage::Tcp => (Cause::Timeout, "the TCP handshake"),
            Stage::Tls => (Cause::Timeout, "the TLS handshake"),
            Stage::Request => (Cause::Timeout, "the request"),
        };
        let detail = format!("no answer within {:?} to {asked}", request.timeout);
        Err(ConnectError::new(cause, detail))
    });
    outcome.map_err(|error| ConnectError::new(error.cause, format!("{}: {error}", request.url)))
}

fn check_upgrade(request: &Request, key: &str, response: &Response) -> Result<(), ConnectError> {
    if response.status != 101 {
        let cause = if response.status < 400 {
            Cause::Handshake
        } else {
            Cause::Rejected
        };
        let detail = format!(
            "the WebSocket handshake was answered with {}",
            response.status_line()
        );
        return Err(ConnectError::new(cause, detail));
    }
    let offered = &request.subprotocols;
    let chosen = response.header("sec-websocket-protocol");
    let why = if response.header("sec-websocket-accept") != Some(&derive_accept_key(key.as_bytes()))
    {
        "the handshake's Sec-WebSocket-Accept is wrong"
    } else if !offered.is_empty() && !offered.iter().any(|name| Some(name.as_str()) == chosen) {
        "the server chose none of the subprotocols offered"
    } else if response
        .header("sec-websocket-extensions")
        .is_some_and(|names| !names.is_empty())
    {
        "the server chose a WebSocket extension, and none is supported"
    } else {
        return Ok(());
    };
    Err(ConnectError::new(Cause::Handshake, why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_time_out_says_what_was_awaited() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (connector, port) = (Connector::default(), mute.local_addr().unwrap().port());
        let _stuck_look_up = connector.0.names.lock().await;
        for (origin, cause, awaited) in [
            ("ws://localhost", Cause::Dns, "the look-up of its name"),
            ("wss://127.0.0.1", Cause::Timeout, "the TLS handshake"),
            ("ws://127.0.0.1", Cause::Timeout, "the request"),
        ] {
            let mut request = Request::new(&format!("{origin}:{port}")).unwrap();
            request.timeout = Duration::from_millis(100);
            let error = (connector.connect(&request, Limits::default()).await).unwrap_err();
            assert!(
                error.cause == cause && error.detail.ends_with(awaited),
                "{error}"
            );
        }
    }

    #[test]
    fn a_handshake_is_answered_as_it_was_asked() {
        let mut request = Request::new("ws://localhost").unwrap();
        request.subprotocols = vec!["a".into(), "b".into()];
        let accept = derive_accept_key(b"key");
        for (answer, refusal) in [
            ([&*accept, "b", ""], None),
            (["other", "b", ""], Some("Sec-WebSocket-Accept is wrong")),
            ([&*accept, "c", ""], Some("none of the subprotocols")),
            ([&*accept, "a", "permessage-deflate"], Some("extension")),
        ] {
            let names =
                ["Accept", "Protocol", "Extensions"].map(|it| format!("Sec-WebSocket-{it}"));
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
