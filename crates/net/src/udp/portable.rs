//! One datagram for each system call, and one address for each socket.

use std::io;

use mio::net::UdpSocket;
use socket2::Socket;

use super::batch::{AddressPair, ReceiveBatch, SendBatch};

/// Whether a socket can tell its local addresses apart, and a port can have several sockets.
pub(super) const SHARES_SOCKETS: bool = false;

/// Readies a new socket. The kernel's drops stay uncounted.
pub(super) fn prepare(socket: &Socket) -> io::Result<()> {
    // macOS sends no datagram that is longer than this buffer, which starts at 9 KiB.
    socket.set_send_buffer_size(u16::MAX.into())
}

pub(super) fn report_local_addresses(_: &Socket, _is_ipv4: bool) -> io::Result<()> {
    Ok(())
}

pub(super) fn queue_errors(_: &Socket, _is_ipv4: bool) -> io::Result<()> {
    Ok(())
}

pub(super) fn never_split(_: &Socket) -> io::Result<()> {
    Ok(())
}

pub(super) fn share_port(_: &Socket) -> io::Result<()> {
    Ok(())
}

pub(super) fn steer_by_byte(_: &Socket, _offset: u32) -> io::Result<()> {
    Ok(())
}

pub(super) fn send(socket: &UdpSocket, batch: &SendBatch, first: usize) -> io::Result<usize> {
    let (addresses, datagram) = batch.get(first);
    socket.send_to(datagram, addresses.peer).map(|_| 1)
}

pub(super) fn receive(
    socket: &UdpSocket,
    batch: &mut ReceiveBatch,
    most: usize,
    _drops: &mut u32,
) -> io::Result<()> {
    for slot in batch.bytes.chunks_mut(batch.slot_bytes).take(most) {
        let (length, peer) = socket.recv_from(slot)?;
        batch
            .datagrams
            .push((AddressPair { peer, local: None }, length));
    }
    Ok(())
}

pub(super) fn next_error(_: &UdpSocket) -> Option<(Option<std::net::IpAddr>, io::Error)> {
    None
}
