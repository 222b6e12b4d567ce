//! One worker's share of a server's UDP port.

use std::io;
use std::mem::take;
use std::net::SocketAddr;
use std::time::Instant;

use mio::Token;

use super::batch::{BATCH, ReceiveBatch, SendBatch};
use super::socket::{self, DatagramSocket, is_buffer_full};
use super::system;
use crate::poller::{PollPacing, Poller, Waker};

/// A socket that takes datagrams from anyone, and its poll loop.
pub struct DatagramListener {
    socket: DatagramSocket,
    poller: Poller,
    is_readable: bool,
    kernel_drops: u64,
}

impl DatagramListener {
    /// Binds up to `count` listeners to one port, which must not be 0. The byte at `steering_offset`
    /// of a datagram is the index of the one that gets it. A system that cannot steer gives one.
    /// What they send is never split, so it must fit the network's packets.
    ///
    /// # Errors
    /// The address is taken, or is not this machine's.
    pub fn bind(address: SocketAddr, count: u32, steering_offset: u32) -> io::Result<Vec<Self>> {
        let count = if system::SHARES_SOCKETS { count } else { 1 };
        // A socket that shares its port would silently join another program's.
        drop(std::net::UdpSocket::bind(address)?);
        let bind_one = |_| {
            let socket = socket::unbound(address)?;
            socket::enlarge(&socket);
            system::never_split(&socket)?;
            // An answer must come from the address that was asked, or its client drops it.
            if address.ip().is_unspecified() {
                system::report_local_addresses(&socket, address.is_ipv4())?;
            }
            if count > 1 {
                system::share_port(&socket)?;
            }
            socket.bind(&address.into())?;
            if count > 1 {
                system::steer_by_byte(&socket, steering_offset)?;
            }
            Self::new(DatagramSocket::new(socket))
        };
        (0..count).map(bind_one).collect()
    }

    fn new(socket: DatagramSocket) -> io::Result<Self> {
        let poller = Poller::new(PollPacing::default())?;
        Ok(Self {
            socket,
            poller,
            is_readable: false,
            kernel_drops: 0,
        })
    }

    /// A handle with which other threads end a [`wait`](Self::wait).
    pub fn waker(&self) -> Waker {
        self.poller.waker.clone()
    }

    /// Sleeps until there may be datagrams, a [`Waker`] is used, or `deadline` comes.
    /// With more `clients`, it wakes less often.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Instant, clients: usize) -> io::Result<()> {
        self.poller.pace = PollPacing::for_datagram_clients(clients);
        self.socket
            .watch_unless_busy(clients, self.poller.registry(), Token(0))?;
        if self.is_readable {
            return Ok(());
        }
        if self.socket.is_watched {
            self.poller.wait(Some(deadline))?;
            self.is_readable = self.poller.events().next().is_some();
        } else {
            self.poller.sleep();
            self.is_readable = true;
        }
        Ok(())
    }

    /// Replaces the batch's datagrams with new ones. Returns false if none is waiting.
    pub fn receive(&mut self, batch: &mut ReceiveBatch) -> bool {
        let was_readable = self.is_readable;
        if was_readable {
            // Some systems report a client's closed port here, which concerns no other client.
            let outcome = self.socket.receive(batch, BATCH, &mut self.kernel_drops);
            self.is_readable = outcome.unwrap_or(true);
        }
        was_readable
    }

    /// Sends the batch's datagrams and empties it. A client that cannot be reached times out.
    pub fn send(&mut self, batch: &mut SendBatch) {
        let count = |_, error| self.kernel_drops += u64::from(is_buffer_full(&error));
        self.socket.send(batch, count);
    }

    /// Returns how many datagrams the kernel has had no room for since the last call.
    pub fn take_kernel_drops(&mut self) -> u64 {
        take(&mut self.kernel_drops)
    }
}
