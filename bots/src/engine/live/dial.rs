//! Logins and handshakes.

use std::net::IpAddr;
use std::time::Duration;

use lagswarm_net::{Cause, ConnectError, Connection, Connector, Limits, Request, origin};

use crate::driver::{Handshake, HttpRequest, HttpResponse};
use crate::engine::failure::{Failure, Fault};
use crate::engine::{Error, Network};

/// The size of the largest message that a bot takes.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// What may wait for a server that does not read, beyond what the kernel holds.
const MAX_BACKLOG_BYTES: usize = 256 << 10;

pub(super) enum Dialed {
    LoggedIn(HttpResponse),
    Open(Box<Connection>),
    Failed(Failure),
}

/// How one attempt is made.
#[derive(Clone)]
pub(super) struct Dial {
    pub(super) connector: Connector,
    pub(super) source: Option<IpAddr>,
    pub(super) timeout: Duration,
}

/// Checks everything about the network that can be checked without connecting.
pub(super) fn connector(network: &Network) -> Result<Connector, Error> {
    if network.targets.is_empty() {
        return Err(Error::Plan("a live run needs a target".into()));
    }
    for target in &network.targets {
        // A bot may still change the rest of the URL.
        let checked = Request::new(origin(target)).and_then(|mut request| {
            request.headers.clone_from(&network.headers);
            request.subprotocols.clone_from(&network.subprotocols);
            request.validate()
        });
        checked.map_err(|error| Error::Plan(format!("target: {error}")))?;
    }
    for &source in &network.source_addresses {
        let bound = std::net::TcpListener::bind((source, 0));
        bound.map_err(|error| Error::Plan(format!("cannot send from {source}: {error}")))?;
    }
    Connector::new(network.ca_file.as_deref()).map_err(|error| Error::Plan(error.detail))
}

impl Dial {
    fn request(&self, url: &str, headers: Vec<(String, String)>) -> Result<Request, ConnectError> {
        Ok(Request {
            headers,
            source: self.source,
            timeout: self.timeout,
            ..Request::new(url)?
        })
    }

    pub(super) async fn log_in(self, login: HttpRequest) -> Dialed {
        let attempt = async {
            let request = self.request(&login.url, login.headers)?;
            let response = self
                .connector
                .fetch(&request, &login.method, &login.body)
                .await?;
            Ok::<_, ConnectError>((request.url, response))
        };
        match attempt.await {
            Ok((_, response)) if (200..300).contains(&response.status) => {
                let lower = |(name, value): (String, _)| (name.to_ascii_lowercase(), value);
                Dialed::LoggedIn(HttpResponse {
                    status: response.status,
                    headers: response.headers.into_iter().map(lower).collect(),
                    body: response.body,
                })
            }
            Ok((url, response)) => {
                let detail = format!(
                    "{url}: the login was refused with {}",
                    response.status_line()
                );
                Dialed::Failed(Fault::LoginRefused.because(detail))
            }
            Err(error) => failed(error.cause, format!("logging in at {error}")),
        }
    }

    pub(super) async fn connect(self, handshake: Handshake) -> Dialed {
        let limits = Limits {
            max_message_bytes: MAX_MESSAGE_BYTES,
            max_backlog_bytes: MAX_BACKLOG_BYTES,
        };
        let attempt = async {
            let mut request = self.request(&handshake.url, handshake.headers)?;
            request.subprotocols = handshake.subprotocols;
            self.connector.connect(&request, limits).await
        };
        match attempt.await {
            Ok(connection) => Dialed::Open(Box::new(connection)),
            Err(error) => failed(error.cause, error.detail),
        }
    }
}

fn failed(cause: Cause, detail: String) -> Dialed {
    Dialed::Failed(Failure::to_connect(cause, detail))
}
