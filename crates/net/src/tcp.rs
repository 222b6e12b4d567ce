//! Opens TCP sockets, for servers and for clients.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::failure::{Cause, ConnectError};

/// Room for a reconnect storm. The kernel may lower it.
const LISTEN_BACKLOG: u32 = 8192;
/// Left alone, the kernel would hold megabytes for each client that does not read.
const SEND_BUFFER_BYTES: u32 = 64 << 10;

/// A TCP connection, plain on the left and with TLS on the right.
pub(crate) type MaybeTls = Either<TcpStream, Box<TlsStream<TcpStream>>>;

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }
}

/// Listens on `address`, within a tokio runtime.
///
/// # Errors
/// The address is taken, or is not this machine's.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseaddr(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Tries each address that `source` can reach, until one accepts.
pub(crate) async fn connect(
    ips: &[IpAddr],
    port: u16,
    source: Option<IpAddr>,
) -> Result<TcpStream, ConnectError> {
    let is_reachable = |ip: &&IpAddr| source.is_none_or(|source| source.is_ipv4() == ip.is_ipv4());
    let mut failure = None;
    for &ip in ips.iter().filter(is_reachable) {
        match connect_to(SocketAddr::new(ip, port), source).await {
            Ok(stream) => return Ok(stream),
            // IPv6 is often not set up, and its error would hide the one that matters.
            Err(_) if failure.is_some() && ip.is_ipv6() => {}
            Err(error) => failure = Some(error),
        }
    }
    let mismatch = "the source address and the host are not both IPv4 or both IPv6";
    Err(failure.unwrap_or_else(|| ConnectError::new(Cause::SourceAddress, mismatch)))
}

async fn connect_to(
    address: SocketAddr,
    source: Option<IpAddr>,
) -> Result<TcpStream, ConnectError> {
    let socket = socket_for(address)?;
    if let Some(source) = source {
        socket.bind(SocketAddr::new(source, 0)).map_err(|error| {
            if error.kind() == ErrorKind::AddrInUse {
                return error.into();
            }
            let detail = format!("cannot send from {source}: {error}");
            ConnectError::new(Cause::SourceAddress, detail)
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

/// Loopback has no congestion to control, and some algorithms, such as BBR, slow every packet.
pub(crate) fn use_reno_on_loopback(socket: &TcpStream) {
    #[cfg(target_os = "linux")]
    if socket.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // Where it is not allowed, the system's choice works too.
        let _ = socket2::SockRef::from(socket).set_tcp_congestion(b"reno");
    }
}
