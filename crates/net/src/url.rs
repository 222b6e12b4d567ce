//! URLs of servers. Their paths and queries may hold secrets, so they are never displayed.

use std::fmt;

use hyper::Uri;

use crate::failure::{Cause, ConnectError};

/// The schemes whose messages travel in datagrams.
const UDP_SCHEMES: [&str; 3] = ["udp", "enet", "quake3"];

/// The URL of a WebSocket, of an HTTP request, or of a server over UDP. It displays as its [`origin`].
#[derive(Clone)]
pub struct Url {
    uri: Uri,
    /// Whether it uses TLS.
    pub secure: bool,
    /// The port that it names, or else its scheme's.
    pub port: u16,
}

impl Url {
    /// Reads a URL.
    ///
    /// # Errors
    /// Says what is wrong without repeating the text.
    pub fn parse(text: &str) -> Result<Self, ConnectError> {
        let bad = |why: &str| ConnectError::new(Cause::BadRequest, format!("the URL {why}"));
        let (scheme, _) = text.trim().split_once("://").unwrap_or_default();
        let (secure, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "ws" | "http" => (false, Some(80)),
            "wss" | "https" => (true, Some(443)),
            other if UDP_SCHEMES.contains(&other) => (false, None),
            _ => {
                return Err(bad(
                    "must start with ws://, wss://, udp://, enet://, quake3://, http:// or https://",
                ));
            }
        };
        let uri: Uri =
            (text.trim().parse()).map_err(|error| bad(&format!("is malformed: {error}")))?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(bad("holds a user name; send it in an Authorization header"));
        }
        let host = uri.host().filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| bad("has no host"))?;
        let port = uri
            .port_u16()
            .or(default_port.filter(|_| authority == host));
        let port = port.filter(|&port| port > 0);
        let port = port.ok_or_else(|| bad("needs a port from 1 to 65535"))?;
        if default_port.is_none() && (uri.path() != "/" || uri.query().is_some()) {
            return Err(bad("has a path or a query, which UDP cannot carry"));
        }
        Ok(Self { uri, secure, port })
    }

    /// The host's name or address, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.uri.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Whether its messages travel in datagrams.
    pub fn is_udp(&self) -> bool {
        let scheme = self.uri.scheme_str().unwrap_or_default();
        UDP_SCHEMES.iter().any(|it| scheme.eq_ignore_ascii_case(it))
    }

    /// Whether those datagrams are ENet's.
    pub fn is_enet(&self) -> bool {
        (self.uri.scheme_str()).is_some_and(|scheme| scheme.eq_ignore_ascii_case("enet"))
    }

    pub(crate) fn authority(&self) -> &str {
        self.uri.authority().map_or("", |found| found.as_str())
    }

    pub(crate) fn path_and_query(&self) -> Uri {
        (self.uri.path_and_query().cloned()).map_or_else(Uri::default, Uri::from)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.uri.scheme_str().unwrap_or_default();
        write!(out, "{}://{}", scheme.to_lowercase(), self.authority())
    }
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
            assert_eq!((url.host(), url.port), (host, port));
            assert_eq!(url.path_and_query().to_string(), path);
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
            let error = Url::parse(text).err().unwrap();
            assert_eq!(error.cause, Cause::BadRequest, "{text}");
            assert!(!error.detail.contains("secret"), "{text}");
        }
    }
}
