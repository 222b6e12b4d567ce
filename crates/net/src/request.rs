//! What a client asks for.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use tokio_tungstenite::tungstenite::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::{Cause, ConnectError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A `ws`, `wss`, `http` or `https` URL. It displays without its path and query, which may be secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub(crate) secure: bool,
    /// Without the brackets of an IPv6 address.
    pub(crate) host: String,
    pub(crate) port: u16,
    scheme: String,
    authority: String,
    path_and_query: String,
}

impl Url {
    /// Reads a URL.
    ///
    /// # Errors
    /// Says what is wrong without repeating the text.
    pub fn parse(text: &str) -> Result<Self, ConnectError> {
        let bad = |why: &str| ConnectError::new(Cause::BadRequest, format!("the URL {why}"));
        let (scheme, _) = text.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let secure = match scheme.as_str() {
            "ws" | "http" => false,
            "wss" | "https" => true,
            _ => return Err(bad("must start with ws://, wss://, http:// or https://")),
        };
        let uri: Uri =
            (text.trim().parse()).map_err(|error| bad(&format!("is malformed: {error}")))?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(bad("holds a user name; send it in an Authorization header"));
        }
        let host = uri.host().filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| bad("has no host"))?;
        let port = match uri.port_u16() {
            None if authority == host => {
                if secure {
                    443
                } else {
                    80
                }
            }
            None | Some(0) => return Err(bad("needs a port from 1 to 65535")),
            Some(port) => port,
        };
        let query = uri.query().map(|query| format!("?{query}"));
        Ok(Self {
            secure,
            host: host.trim_matches(['[', ']']).into(),
            port,
            scheme,
            authority: authority.into(),
            path_and_query: format!("{}{}", uri.path(), query.unwrap_or_default()),
        })
    }

    /// The host's name or address.
    pub fn host(&self) -> &str {
        &self.host
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.scheme, self.authority)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// A WebSocket handshake or an HTTP request to make.
#[derive(Clone)]
pub struct Request {
    /// Where to.
    pub url: Url,
    /// Further headers. One named `Host` or `User-Agent` replaces the usual one.
    pub headers: Vec<(String, String)>,
    /// The WebSocket subprotocols to offer; the server must choose one of them.
    pub subprotocols: Vec<String>,
    /// The local address to connect from.
    pub source: Option<IpAddr>,
    /// The time for everything, from resolving the name to the end of the answer.
    pub timeout: Duration,
}

impl Request {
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
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// Checks the headers and subprotocols without connecting.
    ///
    /// # Errors
    /// Names the header that cannot be sent.
    pub fn validate(&self) -> Result<(), ConnectError> {
        self.head("GET", &[]).map(drop)
    }

    /// The request line and headers. Those in `fixed` belong to the protocol, and override the user's.
    pub(crate) fn head(
        &self,
        method: &str,
        fixed: &[(&str, &str)],
    ) -> Result<Vec<u8>, ConnectError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = header(name, value)?;
            let too_many = |_| ConnectError::new(Cause::BadRequest, "there are too many headers");
            headers.try_append(name, value).map_err(too_many)?;
        }
        let agent = concat!("lagswarm/", env!("CARGO_PKG_VERSION"));
        for (name, value) in [("host", self.url.authority.as_str()), ("user-agent", agent)] {
            let (name, value) = header(name, value)?;
            headers.entry(name).or_insert(value);
        }
        let offered = self.subprotocols.join(", ");
        let offer = (!offered.is_empty()).then_some(("sec-websocket-protocol", offered.as_str()));
        for (name, value) in fixed.iter().copied().chain(offer) {
            let (name, value) = header(name, value)?;
            headers.insert(name, value);
        }
        let mut head = format!("{method} {} HTTP/1.1\r\n", self.url.path_and_query).into_bytes();
        for (name, value) in &headers {
            head.extend(title_case(name.as_str()).bytes());
            head.extend([b": ", value.as_bytes(), b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        Ok(head)
    }
}

/// Names are case-insensitive, but small game servers often match the customary spelling only.
fn title_case(name: &str) -> String {
    let capitalised = |word: &str| match word.split_at_checked(1) {
        _ if word == "websocket" => "WebSocket".into(),
        Some((first, rest)) => first.to_ascii_uppercase() + rest,
        None => String::new(),
    };
    name.split('-')
        .map(capitalised)
        .collect::<Vec<_>>()
        .join("-")
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ConnectError> {
    let bad = |why| ConnectError::new(Cause::BadRequest, format!("the header {name:?} {why}"));
    Ok((
        name.parse()
            .map_err(|_| bad("has a name that HTTP does not allow"))?,
        value
            .parse()
            .map_err(|_| bad("has a line break or a control character in its value"))?,
    ))
}

/// A URL's scheme, host and port, which hold no secret. The rest need not be well formed.
pub fn origin(url: &str) -> &str {
    let host_start = url.find("://").map_or(0, |at| at + 3);
    let length = url[host_start..].find(['/', '?', '#']);
    &url[..length.map_or(url.len(), |length| host_start + length)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_urls() {
        for (text, host, port, path) in [
            ("ws://localhost", "localhost", 80, "/"),
            ("WSS://localhost?a=b", "localhost", 443, "/?a=b"),
            ("http://[::1]:81/x/y?z#part", "::1", 81, "/x/y?z"),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!(
                (url.host(), url.port, &*url.path_and_query),
                (host, port, path)
            );
        }
    }

    #[test]
    fn refuses_bad_urls_without_repeating_them() {
        for text in [
            "localhost:80/secret",
            "ws://a:secret@b",
            "ws://a:99999/secret",
            "ws://a/ secret",
            "ws://:1/secret",
        ] {
            let error = Url::parse(text).unwrap_err();
            assert!(
                error.cause == Cause::BadRequest && !error.detail.contains("secret"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_header_cannot_add_lines() {
        let mut request = Request::new("ws://localhost").unwrap();
        request
            .headers
            .push(("X-Token".into(), "secret\r\nOther: 1".into()));
        let detail = request.validate().unwrap_err().detail;
        assert!(detail.contains("X-Token") && !detail.contains("secret"));
    }
}
