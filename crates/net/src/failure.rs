//! Why a connection or an HTTP request was not made.

use std::io::{self, ErrorKind};

use rustix::io::Errno;
use strum::{AsRefStr, VariantArray};

/// The most characters of a peer's text that go into a message.
const MAX_QUOTED_CHARS: usize = 200;

/// The kinds of failure that are counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// Nothing listens there.
    Refused,
    /// The server did not answer in time.
    Timeout,
    /// The host's name did not resolve.
    Dns,
    /// There is no route to the host.
    Unreachable,
    /// The server closed the connection before it had answered.
    Reset,
    /// The server's certificate was not accepted.
    Certificate,
    /// The TLS handshake failed for another reason.
    Tls,
    /// The server answered with an HTTP status that refuses the client.
    Rejected,
    /// The answer was not the HTTP or WebSocket handshake that was asked for.
    Handshake,
    /// The URL, a header, the CA file or the size of a datagram cannot be used. Local.
    BadRequest,
    /// The process or the machine has no file descriptor left. Local.
    OpenFiles,
    /// The machine has no port left. Local.
    Ports,
    /// The machine has no memory left for sockets. Local.
    Memory,
    /// The source address cannot be used. Local.
    SourceAddress,
    /// This machine's firewall or policy does not allow the connection. Local.
    Forbidden,
}

impl Cause {
    /// Whether the fault lies on this side, and so says nothing about the server.
    pub const fn is_local(self) -> bool {
        matches!(
            self,
            Self::BadRequest
                | Self::OpenFiles
                | Self::Ports
                | Self::Memory
                | Self::SourceAddress
                | Self::Forbidden
        )
    }

    /// The cause behind an error of the system or of TLS.
    pub(crate) fn of(error: &io::Error) -> Self {
        let tls = error.get_ref().and_then(|inner| inner.downcast_ref());
        match (tls, Errno::from_io_error(error), error.kind()) {
            (Some(rustls::Error::InvalidCertificate(_)), ..) => Self::Certificate,
            (Some(_), ..) => Self::Tls,
            (_, Some(Errno::MFILE), _) => Self::OpenFiles,
            #[cfg(unix)]
            (_, Some(Errno::NFILE), _) => Self::OpenFiles,
            #[cfg(unix)]
            (_, Some(Errno::NOBUFS | Errno::NOSPC), _) => Self::Memory,
            // That is how Windows says that its dynamic ports are used up.
            #[cfg(windows)]
            (_, Some(Errno::NOBUFS), _) => Self::Ports,
            (.., ErrorKind::OutOfMemory) => Self::Memory,
            (_, Some(Errno::MSGSIZE), _) => Self::BadRequest,
            (.., ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable) => Self::Ports,
            (.., ErrorKind::PermissionDenied) => Self::Forbidden,
            (.., ErrorKind::ConnectionRefused) => Self::Refused,
            (.., ErrorKind::TimedOut) => Self::Timeout,
            (.., ErrorKind::InvalidData) => Self::Handshake,
            (.., ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted) => Self::Reset,
            (.., ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof) => Self::Reset,
            _ => Self::Unreachable,
        }
    }
}

/// A failure to connect or to fetch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct ConnectError {
    /// The counter that it belongs to.
    pub cause: Cause,
    /// One line for the user. It names the host, and never a path, a query, a header's value or a
    /// body, which may all hold secrets.
    pub detail: String,
}

impl ConnectError {
    /// A failure with this explanation.
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
        }
    }
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&io::Error> for ConnectError {
    fn from(error: &io::Error) -> Self {
        let cause = Cause::of(error);
        let text = printable(&error.to_string());
        let detail = match cause {
            Cause::Certificate if text.contains("UnknownIssuer") => {
                "the certificate's issuer is not trusted (UnknownIssuer); give its CA file".into()
            }
            Cause::Certificate if text.contains("CaUsedAsEndEntity") => {
                "the certificate is itself a CA (CaUsedAsEndEntity); serve one that the CA signed"
                    .into()
            }
            Cause::Tls => format!("the TLS handshake failed: {text}; does this port speak TLS?"),
            Cause::OpenFiles if cfg!(unix) => format!("{text}; raise the limit with `ulimit -n`"),
            Cause::Ports => format!("{text}; no local port is free, so add source addresses"),
            _ => text,
        };
        Self { cause, detail }
    }
}

/// Shortens a peer's text and replaces its control characters, so that a terminal can show it.
pub fn printable(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    let mut shown = start.replace(char::is_control, " ");
    if text.chars().nth(MAX_QUOTED_CHARS).is_some() {
        shown.push('…');
    }
    shown
}
