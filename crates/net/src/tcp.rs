//! Opens TCP sockets, for servers and for clients.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

#[cfg(target_os = "linux")]
use nix::sys::socket::{setsockopt, sockopt::IpBindAddressNoPort};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::failure::{Cause, ConnectError};

/// Room for a reconnect storm. The kernel may lower it. Windows grants over 200 only to a negative
/// number, which is its `SOMAXCONN_HINT`.
const LISTEN_BACKLOG: i32 = if cfg!(windows) { -8192 } else { 8192 };
/// Left alone, the kernel would hold megabytes for each client that does not read.
const SEND_BUFFER_BYTES: usize = 64 << 10;

/// A TCP connection, plain on the left and with TLS on the right.
pub(crate) type MaybeTls = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Listens on `address`, within a tokio runtime.
///
/// # Errors
/// The address is taken, or is not this machine's.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = listening_socket(address)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    TcpListener::from_std(socket.into())
}

/// Listens on `address`, with a socket that never blocks.
///
/// # Errors
/// The address is taken, or is not this machine's.
pub fn listening_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    // Windows needs no leave to listen again at once, and would let two servers share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(LISTEN_BACKLOG)?;
    Ok(socket)
}

pub(crate) async fn connect(
    address: SocketAddr,
    source: Option<IpAddr>,
) -> Result<TcpStream, ConnectError> {
    let failed = |error| explain(error, address, source);
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    };
    let socket = socket.map_err(failed)?;
    if let Some(source) = source {
        bind_source(&socket, source)?;
    }
    let stream = socket.connect(address).await.map_err(failed)?;
    // When nothing listens on a local port, TCP may pick that very port and connect to itself.
    if stream.local_addr()? == address {
        return Err(io::Error::from(ErrorKind::ConnectionRefused).into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn bind_source(socket: &TcpSocket, source: IpAddr) -> Result<(), ConnectError> {
    // A port that `bind` picks serves one connection, but one that `connect` picks serves one to
    // each target. A kernel without the option only has fewer ports.
    #[cfg(target_os = "linux")]
    let _ = setsockopt(socket, IpBindAddressNoPort, &true);
    socket.bind(SocketAddr::new(source, 0)).map_err(|error| {
        if error.kind() == ErrorKind::AddrInUse {
            return error.into();
        }
        let detail = format!("cannot send from {source}: {error}");
        ConnectError::new(Cause::SourceAddress, detail)
    })
}

/// Recognises the errors which mean that no local address suits `address`.
pub(crate) fn explain(
    error: io::Error,
    address: SocketAddr,
    source: Option<IpAddr>,
) -> ConnectError {
    let (ip, family, any): (_, _, IpAddr) = match address.ip() {
        ip @ IpAddr::V4(_) => (ip, "IPv4", Ipv4Addr::UNSPECIFIED.into()),
        ip @ IpAddr::V6(_) => (ip, "IPv6", Ipv6Addr::UNSPECIFIED.into()),
    };
    // TCP has one error for a lack of ports and a lack of addresses. UDP has ports of its own, and
    // connecting it sends nothing.
    let lacks_address = || {
        let routed = UdpSocket::bind((any, 0)).and_then(|probe| probe.connect(address));
        routed.is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
    };
    let why = match (Errno::from_io_error(&error), source) {
        (Some(Errno::AFNOSUPPORT), _) => format!("{family} is turned off on this machine"),
        (Some(Errno::ADDRNOTAVAIL), None) if lacks_address() => {
            format!("this machine has no {family} address to reach {ip} from; is {family} off?")
        }
        (Some(Errno::INVAL), Some(source)) => format!("cannot reach {ip} from {source}: {error}"),
        (Some(Errno::INVAL), None) => format!("no local address can reach {ip}: {error}"),
        _ => return error.into(),
    };
    ConnectError::new(Cause::SourceAddress, why)
}

/// Loopback has no congestion to control, and some algorithms, such as BBR, slow every packet.
#[cfg(target_os = "linux")]
pub(crate) fn use_reno_on_loopback(socket: &TcpStream) {
    if socket.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // Where it is not allowed, the system's choice works too.
        let _ = socket2::SockRef::from(socket).set_tcp_congestion(b"reno");
    }
}

/// Asks for the socket's next event, after a read or a write that has left nothing to do. On
/// Windows, mio sends one only after a call of its own would have blocked. Elsewhere this is free.
#[inline]
pub(crate) fn rearm(stream: &mio::net::TcpStream) {
    let _ = stream.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn a_source_address_takes_no_port_until_it_connects() {
        let socket = TcpSocket::new_v4().unwrap();
        bind_source(&socket, Ipv4Addr::LOCALHOST.into()).unwrap();
        assert_eq!(socket.local_addr().unwrap().to_string(), "127.0.0.1:0");
    }

    #[test]
    fn errors_of_this_machine_get_their_true_cause() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        for (errno, cause, text) in [
            (
                Errno::AFNOSUPPORT,
                Cause::SourceAddress,
                "IPv4 is turned off",
            ),
            (Errno::INVAL, Cause::SourceAddress, "no local address"),
            (Errno::ADDRNOTAVAIL, Cause::Ports, "no local port"),
            #[cfg(unix)]
            (Errno::MFILE, Cause::OpenFiles, "ulimit"),
            #[cfg(windows)]
            (Errno::NOBUFS, Cause::Ports, "no local port"),
        ] {
            let error = explain(errno.into(), address, None);
            assert_eq!(error.cause, cause);
            assert!(error.detail.contains(text), "{error}");
        }
    }
}
