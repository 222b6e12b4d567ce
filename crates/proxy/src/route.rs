//! Where a proxy listens, and where it sends.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

use lagswarm_net::{origin, printable};
use strum::Display;

/// What a proxy relays. It displays as its URL scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum ProxyProtocol {
    /// Datagrams.
    Udp,
    /// Streams of bytes.
    Tcp,
}

/// A proxy's two addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProxyRoute {
    /// What both speak.
    pub protocol: ProxyProtocol,
    /// Where clients come. Port 0 stands for any free port.
    pub listen: SocketAddr,
    /// The server.
    pub target: SocketAddr,
}

/// Why two URLs make no route.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RouteError {
    /// The address to listen on is at fault.
    #[error("--listen: {0}")]
    Listen(String),
    /// The target is.
    #[error("--target: {0}")]
    Target(String),
}

impl ProxyRoute {
    /// Reads both URLs, and looks their hosts up.
    ///
    /// # Errors
    /// A URL is malformed, a host is unknown, or the two do not go together.
    pub fn resolve(listen: &str, target: &str) -> Result<Self, RouteError> {
        let (protocol, listen) = resolve_url(listen).map_err(RouteError::Listen)?;
        let (of_target, target) = resolve_url(target).map_err(RouteError::Target)?;
        let route = Self {
            protocol,
            listen,
            target,
        };
        let ip = target.ip();
        let fault = if of_target != protocol {
            format!("it speaks {of_target}, but --listen is {protocol}://; use the same for both")
        } else if target.port() == 0 || ip.is_unspecified() || ip.is_multicast() {
            format!("{target} is no server's address; name one, as in {protocol}://127.0.0.1:7777")
        } else if route.is_loop() {
            format!("{target} is the proxy itself; give --listen another port")
        } else {
            return Ok(route);
        };
        Err(RouteError::Target(fault))
    }

    /// Whether other machines may be able to reach the proxy.
    pub fn is_exposed(&self) -> bool {
        !self.listen.ip().is_loopback()
    }

    /// Whether the server runs on this machine.
    pub fn is_target_local(&self) -> bool {
        UdpSocket::bind((self.target.ip(), 0)).is_ok()
    }

    fn is_loop(&self) -> bool {
        let is_any = self.listen.ip().is_unspecified();
        self.listen == self.target
            || is_any && self.listen.port() == self.target.port() && self.is_target_local()
    }
}

/// The swarm's schemes are taken too, so that one scenario can serve both commands.
fn resolve_url(url: &str) -> Result<(ProxyProtocol, SocketAddr), String> {
    let form = "write udp://HOST:PORT or tcp://HOST:PORT";
    let (scheme, authority) = origin(url.trim()).split_once("://").ok_or(form)?;
    let protocol = match scheme.to_ascii_lowercase().as_str() {
        "udp" | "enet" | "quake3" => ProxyProtocol::Udp,
        "tcp" | "ws" | "wss" => ProxyProtocol::Tcp,
        _ => return Err(form.into()),
    };
    let port = authority
        .rsplit_once(':')
        .map(|split| split.1.parse::<u16>());
    if !matches!(port, Some(Ok(_))) || authority.starts_with(':') || authority.contains('@') {
        return Err(format!("{form}, with a port up to 65535"));
    }
    let unknown = |why: String| format!("cannot look up {}: {why}", printable(authority));
    let found = authority.to_socket_addrs();
    let found = found.map_err(|error| unknown(error.to_string()))?;
    // Many game servers listen on IPv4 alone, while `localhost` has both kinds.
    let address = found.min_by_key(SocketAddr::is_ipv6);
    let mut address = address.ok_or_else(|| unknown("it has no address".into()))?;
    address.set_ip(address.ip().to_canonical());
    Ok((protocol, address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_swarm_s_schemes_and_knows_loopback() {
        let route = ProxyRoute::resolve("TCP://0.0.0.0:0", "ws://127.0.0.1:81/play").unwrap();
        assert_eq!(
            (route.protocol, route.target.port()),
            (ProxyProtocol::Tcp, 81)
        );
        assert!(route.is_exposed());
        let route = ProxyRoute::resolve("udp://[::1]:1", "quake3://127.0.0.1:2").unwrap();
        assert!(!route.is_exposed());
    }

    #[test]
    fn names_the_flag_and_the_fault() {
        for (listen, target, expected) in [
            ("127.0.0.1:1", "udp://127.0.0.1:2", "--listen: write udp://"),
            ("udp://:1", "udp://127.0.0.1:2", "--listen: write udp://"),
            ("udp://127.0.0.1:1", "udp://127.0.0.1", "with a port"),
            ("udp://127.0.0.1:1", "udp://127.0.0.1:99999", "with a port"),
            ("udp://127.0.0.1:1", "tcp://127.0.0.1:2", "use the same"),
            (
                "udp://127.0.0.1:1",
                "udp://0.0.0.0:2",
                "no server's address",
            ),
            ("udp://127.0.0.1:1", "udp://127.0.0.1:1", "the proxy itself"),
            ("udp://0.0.0.0:1", "udp://127.0.0.1:1", "the proxy itself"),
            ("udp://127.0.0.1:1", "udp://[::ffff:127.0.0.1]:1", "itself"),
        ] {
            let error = ProxyRoute::resolve(listen, target).unwrap_err().to_string();
            assert!(error.contains(expected), "{listen} {target}: {error}");
        }
    }
}
