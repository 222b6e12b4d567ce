//! The request that a client sends for a handshake or a login.

use std::net::IpAddr;
use std::time::Duration;

use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use super::client::MAX_BODY_BYTES;
use crate::failure::{Cause, ConnectError};
use crate::url::Url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A WebSocket handshake or an HTTP request to make.
#[derive(Clone)]
pub struct ClientRequest {
    /// Where to send it.
    pub url: Url,
    /// Further headers. One named `Host` or `User-Agent` replaces the usual one.
    pub headers: Vec<(String, String)>,
    /// The WebSocket subprotocols to offer; the server must choose one of them.
    pub subprotocols: Vec<String>,
    /// The local address to connect from.
    pub source: Option<IpAddr>,
    /// Which of the host's addresses to try first, counted round and round.
    pub address_turn: usize,
    /// The time for everything, from resolving the name to the end of the answer.
    pub timeout: Duration,
    /// The size of the largest answer.
    pub max_body_bytes: usize,
}

impl ClientRequest {
    /// A plain request with ten seconds to finish.
    ///
    /// # Errors
    /// The URL is malformed.
    pub fn new(url: &str) -> Result<Self, ConnectError> {
        Ok(Self {
            url: Url::parse(url)?,
            headers: Vec::new(),
            subprotocols: Vec::new(),
            source: None,
            address_turn: 0,
            timeout: DEFAULT_TIMEOUT,
            max_body_bytes: MAX_BODY_BYTES,
        })
    }

    /// Checks the headers and subprotocols without connecting.
    ///
    /// # Errors
    /// Names the header that cannot be sent.
    pub fn validate(&self) -> Result<(), ConnectError> {
        self.header_map(&[]).map(drop)
    }

    /// All headers to send. Those in `fixed` belong to the protocol, and override the user's.
    pub(crate) fn header_map(&self, fixed: &[(&str, &str)]) -> Result<HeaderMap, ConnectError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = header(name, value)?;
            let too_many = |_| ConnectError::new(Cause::BadRequest, "there are too many headers");
            headers.try_append(name, value).map_err(too_many)?;
        }
        let agent = concat!("lagswarm/", env!("CARGO_PKG_VERSION"));
        for (name, value) in [("host", self.url.authority()), ("user-agent", agent)] {
            let (name, value) = header(name, value)?;
            headers.entry(name).or_insert(value);
        }
        let offered = self.subprotocols.join(", ");
        let offer = (!offered.is_empty()).then_some(("sec-websocket-protocol", offered.as_str()));
        for (name, value) in fixed.iter().copied().chain(offer) {
            let (name, value) = header(name, value)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ConnectError> {
    let bad = |why| ConnectError::new(Cause::BadRequest, format!("the header {name:?} {why}"));
    let bad_name = |_| bad("has a name that HTTP does not allow");
    let bad_value = |_| bad("has a line break or a control character in its value");
    Ok((
        name.parse().map_err(bad_name)?,
        value.parse().map_err(bad_value)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_cannot_add_lines() {
        let mut request = ClientRequest::new("ws://localhost").unwrap();
        request
            .headers
            .push(("X-Token".into(), "secret\r\nOther: 1".into()));
        let detail = request.validate().unwrap_err().detail;
        assert!(detail.contains("X-Token") && !detail.contains("secret"));
    }
}
