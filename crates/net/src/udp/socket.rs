//! One UDP socket, which counts what its kernel drops.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::net::UdpSocket;
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use super::batch::{AddressPair, ReceiveBatch, SendBatch};
use super::system;

/// The size that a socket of many clients asks for. The kernel may grant less.
const SHARED_BUFFER_BYTES: usize = 4 << 20;

pub(super) struct DatagramSocket {
    pub(super) socket: UdpSocket,
    /// The kernel's running count of the arrivals that it dropped.
    dropped: u32,
}

/// Makes a socket that is not bound yet.
pub(super) fn unbound(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    system::count_drops(&socket)?;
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

impl DatagramSocket {
    pub(super) fn new(socket: Socket) -> Self {
        let socket = UdpSocket::from_std(socket.into());
        Self { socket, dropped: 0 }
    }

    /// Empties the batch. `on_error` gets each datagram that could not be sent.
    pub(super) fn send(
        &self,
        batch: &mut SendBatch,
        mut on_error: impl FnMut(AddressPair, io::Error),
    ) {
        let mut next = 0;
        while next < batch.len() {
            // The first failure may only report an earlier datagram's error.
            let send = || system::send(&self.socket, batch, next);
            next += send().or_else(|_| send()).unwrap_or_else(|error| {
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
            Err(error) => Err(error),
        }
    }
}
