//! A socket that one or many clients send from.
//!
//! A server knows a client by its address and port. So clients with different local addresses can
//! share a socket, and their datagrams can share a system call.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustc_hash::FxHashMap;
use socket2::Socket;

use super::batch::SendBatch;
use super::socket::{self, DatagramSocket};
use super::system;

/// A shared socket takes one client for this much of its buffer: about 0.15 s of a game's traffic.
const BUFFER_BYTES_PER_CLIENT: usize = 4096;
/// A shared socket takes no more clients once it has had so many.
const MAX_ADDRESSES_EVER: usize = 16_384;

/// Where a client's datagrams come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalAddress {
    /// It has a socket of its own, on this address or else on the system's choice.
    Own(Option<IpAddr>),
    /// It has this address, on a socket that it shares if the system can.
    Shared(IpAddr),
}

impl LocalAddress {
    /// Gives each number an address of its own in 127/8, if `peer` can be reached from there.
    pub fn numbered(peer: SocketAddr, number: u64) -> Self {
        const FIRST: u32 = 0x7F01_0001;
        const COUNT: u64 = 0xFD_0000;
        match system::SHARES_SOCKETS && peer.is_ipv4() && peer.ip().is_loopback() {
            true => Self::Shared(Ipv4Addr::from(FIRST + (number % COUNT) as u32).into()),
            false => Self::Own(None),
        }
    }
}

pub(super) struct ClientSocket {
    pub(super) socket: DatagramSocket,
    pub(super) peer: SocketAddr,
    pub(super) users: Users,
    pub(super) awaits_read: bool,
}

pub(super) enum Users {
    One(usize),
    Many(AddressTable, SendBatch),
}

/// Which client has which local address.
pub(super) struct AddressTable {
    /// An address is used only once, so that no client gets what was meant for an earlier one.
    clients: FxHashMap<IpAddr, Option<u32>>,
    pub(super) count: usize,
    capacity: usize,
}

impl ClientSocket {
    pub(super) fn own(client: usize, peer: SocketAddr, source: Option<IpAddr>) -> io::Result<Self> {
        let socket = socket::unbound(peer)?;
        socket.bind(&SocketAddr::new(source.unwrap_or(any_address(peer)), 0).into())?;
        socket.connect(&peer.into())?;
        Self::new(socket, peer, Users::One(client))
    }

    pub(super) fn shared(peer: SocketAddr) -> io::Result<Self> {
        let socket = socket::unbound(peer)?;
        socket::enlarge(&socket);
        system::report_local_addresses(&socket, peer.is_ipv4())?;
        system::queue_errors(&socket, peer.is_ipv4())?;
        if peer.ip().is_loopback() {
            system::never_split(&socket)?;
        }
        socket.bind(&SocketAddr::new(any_address(peer), 0).into())?;
        let table = AddressTable {
            clients: FxHashMap::default(),
            count: 0,
            capacity: socket.recv_buffer_size()? / BUFFER_BYTES_PER_CLIENT,
        };
        Self::new(socket, peer, Users::Many(table, SendBatch::default()))
    }

    fn new(socket: Socket, peer: SocketAddr, users: Users) -> io::Result<Self> {
        let socket = DatagramSocket::new(socket);
        // If nothing listens on a local port, the kernel may hand out that very port.
        if peer.ip().is_loopback() && socket.socket.local_addr()?.port() == peer.port() {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(Self {
            socket,
            peer,
            users,
            awaits_read: false,
        })
    }

    pub(super) fn has_room(&self, peer: SocketAddr, local: IpAddr) -> bool {
        let Users::Many(table, _) = &self.users else {
            return false;
        };
        self.peer == peer
            && table.count < table.capacity
            && table.clients.len() < MAX_ADDRESSES_EVER
            && !table.clients.contains_key(&local)
    }
}

impl AddressTable {
    pub(super) fn add(&mut self, local: IpAddr, client: usize) {
        self.clients.insert(local, Some(client as u32));
        self.count += 1;
    }

    pub(super) fn remove(&mut self, local: IpAddr) {
        self.clients.insert(local, None);
        self.count -= 1;
    }

    #[inline]
    pub(super) fn client_at(&self, local: Option<IpAddr>) -> Option<usize> {
        Some((*self.clients.get(&local?)?)? as usize)
    }
}

fn any_address(peer: SocketAddr) -> IpAddr {
    match peer {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}
