//! The sockets of a UDP relay: a port that takes datagrams from anyone, and a way on for each sender.

use std::io;
use std::mem::take;
use std::net::SocketAddr;
use std::time::Instant;

use mio::Token;

use super::batch::{AddressPair, BATCH, ReceiveBatch, SendBatch};
use super::client_set::DatagramSet;
use super::socket::{self, DatagramSocket};
use super::system;
use crate::poller::PollPacing;

/// No socket of the set has this token, so the set passes over its events.
const PORT: Token = Token(usize::MAX - 1);
/// A datagram waits for its batch, so a relay's batches are short.
const SEND_BATCH: usize = 16;

/// A port and a [`DatagramSet`] that share one wait.
pub struct RelaySockets {
    /// The sockets toward the target.
    pub upstream: DatagramSet,
    port: DatagramSocket,
    is_readable: bool,
    unsent: SendBatch,
    kernel_drops: u64,
}

impl RelaySockets {
    /// Binds the port, and makes a set for so many clients.
    ///
    /// # Errors
    /// The address is taken, or is not this machine's.
    pub fn bind(address: SocketAddr, clients: usize) -> io::Result<Self> {
        let socket = socket::unbound(address)?;
        socket::enlarge(&socket);
        if address.ip().is_unspecified() {
            system::report_local_addresses(&socket, address.is_ipv4())?;
        }
        socket.bind(&address.into())?;
        let (mut port, upstream) = (DatagramSocket::new(socket), DatagramSet::new(clients)?);
        port.watch_unless_busy(0, upstream.poller.registry(), PORT)?;
        Ok(Self {
            upstream,
            port,
            is_readable: false,
            unsent: SendBatch::default(),
            kernel_drops: 0,
        })
    }

    /// The port's address.
    ///
    /// # Errors
    /// The system does not tell.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.port.socket.local_addr()
    }

    /// Sleeps until either side may have datagrams, or `deadline` comes. Datagrams that were left
    /// unread do not end the wait.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Instant, pace: PollPacing) -> io::Result<()> {
        self.upstream.poller.pace = pace;
        self.upstream.wait(deadline)?;
        // The set may have used up the port's event, so the port is tried in every round.
        self.is_readable = true;
        Ok(())
    }

    /// Replaces the batch's datagrams with new ones from the port. Returns false if none is waiting.
    pub fn receive(&mut self, batch: &mut ReceiveBatch) -> bool {
        let was_readable = self.is_readable;
        if was_readable {
            // Some systems report a client's closed port here, which concerns no other client.
            let outcome = self.port.receive(batch, BATCH, &mut self.kernel_drops);
            self.is_readable = outcome.unwrap_or(true);
        }
        was_readable
    }

    /// Sends a datagram from the port, once its batch is full or is flushed.
    pub fn send(&mut self, addresses: AddressPair, datagram: &[u8]) {
        self.unsent.push(addresses, datagram);
        if self.unsent.len() == SEND_BATCH {
            self.flush();
        }
    }

    /// Sends what waits at the port.
    pub fn flush(&mut self) {
        (self.port).send(&mut self.unsent, |_, _| self.kernel_drops += 1);
    }

    /// Returns how many datagrams the kernel has dropped or refused since the last call.
    pub fn take_kernel_drops(&mut self) -> u64 {
        take(&mut self.kernel_drops) + self.upstream.take_kernel_drops()
    }
}
