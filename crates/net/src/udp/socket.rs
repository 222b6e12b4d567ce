//! One UDP socket, which counts what its kernel drops.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use mio::net::UdpSocket;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use super::batch::{AddressPair, BATCH, ReceiveBatch, SendBatch};
use super::system;

/// The size that a socket of many clients asks for. The kernel may grant less.
const SHARED_BUFFER_BYTES: usize = 4 << 20;

/// A socket with so many clients is read in every round and not watched, since the kernel tells a
/// watcher of each single datagram.
const BUSY_CLIENTS: usize = 100;

pub(super) struct DatagramSocket {
    pub(super) socket: UdpSocket,
    pub(super) is_watched: bool,
    /// A send or a read has stopped short, which is how the kernel reports queued errors.
    may_have_errors: bool,
    /// The kernel's running count of the arrivals that it dropped.
    dropped: u32,
}

/// Makes a socket that is not bound yet.
pub(super) fn unbound(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    system::prepare(&socket)?;
    Ok(socket)
}

/// Prepares a socket for the traffic of many clients.
pub(super) fn enlarge(socket: &Socket) {
    // Some systems refuse a size that others lower, and the default works too.
    let _ = socket.set_recv_buffer_size(SHARED_BUFFER_BYTES);
    let _ = socket.set_send_buffer_size(SHARED_BUFFER_BYTES);
}

/// Whether a send failed only because the kernel had no room for the datagram.
pub(super) fn is_buffer_full(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock || Errno::from_io_error(error) == Some(Errno::NOBUFS)
}

/// Windows reports a peer's closed port as a reset, which UDP does not have.
pub(super) fn refusal_for_reset(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::ConnectionReset => ErrorKind::ConnectionRefused.into(),
        _ => error,
    }
}

impl DatagramSocket {
    pub(super) fn new(socket: Socket) -> Self {
        let socket = UdpSocket::from_std(socket.into());
        Self {
            socket,
            is_watched: false,
            may_have_errors: false,
            dropped: 0,
        }
    }

    /// Watches the socket, unless it has so many clients that it is always busy.
    pub(super) fn watch_unless_busy(
        &mut self,
        clients: usize,
        registry: &Registry,
        token: Token,
    ) -> io::Result<()> {
        match (self.is_watched, clients < BUSY_CLIENTS) {
            (false, true) => registry.register(&mut self.socket, token, Interest::READABLE)?,
            (true, false) => registry.deregister(&mut self.socket)?,
            _ => return Ok(()),
        }
        self.is_watched = !self.is_watched;
        Ok(())
    }

    /// Empties the batch. `on_error` gets each datagram that could not be sent.
    pub(super) fn send(
        &mut self,
        batch: &mut SendBatch,
        mut on_error: impl FnMut(AddressPair, io::Error),
    ) {
        let mut next = 0;
        while next < batch.len() {
            let send = || system::send(&self.socket, batch, next);
            let sent = send();
            let whole = BATCH.min(batch.len() - next);
            self.may_have_errors |= !sent.as_ref().is_ok_and(|&sent| sent == whole);
            // The first failure may only report an earlier datagram's error.
            next += sent.or_else(|_| send()).unwrap_or_else(|error| {
                on_error(batch.get(next).0, error);
                1
            });
        }
        batch.clear();
    }

    /// Replaces the batch's datagrams with up to `most` new ones, and adds to `drops`. Returns
    /// whether more may be waiting.
    pub(super) fn receive(
        &mut self,
        batch: &mut ReceiveBatch,
        most: usize,
        drops: &mut u64,
    ) -> io::Result<bool> {
        batch.datagrams.clear();
        let before = self.dropped;
        let outcome = system::receive(&self.socket, batch, most, &mut self.dropped);
        *drops += u64::from(self.dropped.wrapping_sub(before));
        match outcome {
            Ok(()) => Ok(batch.datagrams.len() == most),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => {
                self.may_have_errors = true;
                Err(refusal_for_reset(error))
            }
        }
    }

    /// Takes one queued error, with the local address whose datagram caused it, if that is known.
    #[inline]
    pub(super) fn next_error(&mut self) -> Option<(Option<IpAddr>, io::Error)> {
        let error = self
            .may_have_errors
            .then(|| system::next_error(&self.socket))?;
        self.may_have_errors = error.is_some();
        error
    }
}
