//! Many UDP clients driven by one loop.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::mem::{replace, take};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use lagswarm_base::prefetch::prefetch;
use mio::Token;
use rustix::io::Errno;
use slab::Slab;

use super::batch::{AddressPair, BATCH, ReceiveBatch};
use super::client_socket::{ClientSocket, LocalAddress, Users};
use super::socket::{is_buffer_full, refusal_for_reset};
use super::system;
use crate::failure::{Cause, ConnectError};
use crate::poller::{PollPacing, Poller, Waker};
use crate::tcp::explain;

/// The longest datagram that IPv4 carries.
pub const MAX_UDP_PAYLOAD: usize = 65_507;
/// How many of the newest shared sockets a new client may join.
const MAX_JOINABLE: usize = 16;
/// The reads in one round, beyond one for each socket. They keep a flood from blocking the loop.
const EXTRA_READS: usize = 256;
const MAX_ERRORS_AT_ONCE: usize = 4096;
const OWN_BATCH: usize = 4;
const PREFETCHED_READS: usize = 192;

/// What happened in a set.
#[derive(Debug)]
pub enum DatagramEvent {
    /// This client has a datagram, which [`DatagramSet::datagram`] gives.
    Received(usize),
    /// This client's peer cannot be reached. The client stays open until it is closed.
    Failed(usize, io::Error),
    /// Many datagrams have been read, and [`DatagramSet::next_to_read`] lists their clients.
    Batch,
}

#[derive(Clone, Copy)]
struct ClientEntry {
    socket: u32,
    local: Option<IpAddr>,
}

/// A set of clients, which the caller numbers from 0. Calls for one that is not open do nothing.
pub struct DatagramSet {
    poller: Poller,
    sockets: Slab<ClientSocket>,
    clients: Vec<Option<ClientEntry>>,
    joinable: VecDeque<usize>,
    /// The sockets that are not watched.
    busy: Vec<usize>,
    /// The shared sockets that have gained or lost users since the last wait.
    changed: Vec<usize>,
    unsent: Vec<usize>,
    readable: VecDeque<usize>,
    reads_left: usize,
    batch: ReceiveBatch,
    /// The index in the batch, and the client, of each datagram that is yet to be handed out.
    unread: VecDeque<(usize, usize)>,
    current: usize,
    /// It holds a few for each client at most, since a client that fails is closed.
    failures: Vec<(usize, io::Error)>,
    kernel_drops: u64,
}

impl DatagramSet {
    /// An empty set for so many clients.
    ///
    /// # Errors
    /// The process has no file descriptor left.
    pub fn new(clients: usize) -> io::Result<Self> {
        Ok(Self {
            poller: Poller::new(PollPacing::for_datagram_clients(clients))?,
            sockets: Slab::new(),
            clients: vec![None; clients],
            joinable: VecDeque::new(),
            busy: Vec::new(),
            changed: Vec::new(),
            unsent: Vec::new(),
            readable: VecDeque::new(),
            reads_left: 0,
            batch: ReceiveBatch::new(u16::MAX.into()),
            unread: VecDeque::new(),
            current: 0,
            failures: Vec::new(),
            kernel_drops: 0,
        })
    }

    /// A handle with which other threads end a [`wait`](Self::wait).
    pub fn waker(&self) -> Waker {
        self.poller.waker.clone()
    }

    /// Opens a client that is not open. It hears only from `peer`.
    ///
    /// # Errors
    /// The machine has no socket or port left, or no way to the peer.
    pub fn open(
        &mut self,
        client: usize,
        peer: SocketAddr,
        local: LocalAddress,
    ) -> Result<(), ConnectError> {
        let (source, opened) = match local {
            LocalAddress::Shared(local) if system::SHARES_SOCKETS => {
                (Some(local), self.join(client, peer, local))
            }
            LocalAddress::Shared(local) => (Some(local), self.open_own(client, peer, Some(local))),
            LocalAddress::Own(source) => (source, self.open_own(client, peer, source)),
        };
        self.clients[client] = Some(opened.map_err(|error| match error.kind() {
            // Connecting reports it when no port is free.
            ErrorKind::WouldBlock => ConnectError::new(Cause::Ports, "no local port is free"),
            _ => explain(error, peer, source),
        })?);
        Ok(())
    }

    fn open_own(
        &mut self,
        client: usize,
        peer: SocketAddr,
        source: Option<IpAddr>,
    ) -> io::Result<ClientEntry> {
        let socket = self.insert(ClientSocket::own(client, peer, source)?)? as u32;
        Ok(ClientEntry {
            socket,
            local: None,
        })
    }

    fn join(&mut self, client: usize, peer: SocketAddr, local: IpAddr) -> io::Result<ClientEntry> {
        let has_room = |&key: &usize| self.sockets[key].has_room(peer, local);
        let key = match self.joinable.iter().copied().find(has_room) {
            Some(key) => key,
            None => {
                let key = self.insert(ClientSocket::shared(peer)?)?;
                self.joinable.truncate(MAX_JOINABLE - 1);
                self.joinable.push_front(key);
                key
            }
        };
        if let Users::Many(table, _) = &mut self.sockets[key].users {
            table.add(local, client);
        }
        self.changed.push(key);
        Ok(ClientEntry {
            socket: key as u32,
            local: Some(local),
        })
    }

    fn insert(&mut self, mut new: ClientSocket) -> io::Result<usize> {
        let token = Token(self.sockets.vacant_key());
        new.socket
            .watch_unless_busy(0, self.poller.registry(), token)?;
        Ok(self.sockets.insert(new))
    }

    /// Closes a client, after sending what it has queued. No event follows.
    pub fn close(&mut self, client: usize) {
        self.flush();
        let Some(ClientEntry { socket, local }) = self.clients[client].take() else {
            return;
        };
        self.unread.retain(|&(_, reader)| reader != client);
        self.failures.retain(|(failed, _)| *failed != client);
        let key = socket as usize;
        if let (Users::Many(table, _), Some(local)) = (&mut self.sockets[key].users, local) {
            table.remove(local);
            self.changed.push(key);
            if table.count > 0 {
                return;
            }
        }
        self.joinable.retain(|&joinable| joinable != key);
        self.sockets.remove(key);
    }

    /// Sends a datagram. On a shared socket it waits for a batch to fill, or for a flush.
    #[inline]
    pub fn send(&mut self, client: usize, datagram: &[u8]) {
        let Some(ClientEntry { socket, local }) = self.clients[client] else {
            return;
        };
        let entry = &mut self.sockets[socket as usize];
        match &mut entry.users {
            _ if datagram.len() > MAX_UDP_PAYLOAD => {
                self.failures.push((client, Errno::MSGSIZE.into()))
            }
            Users::One(_) => match entry.socket.socket.send(datagram) {
                Ok(_) => {}
                Err(error) if is_buffer_full(&error) => self.kernel_drops += 1,
                Err(error) if is_passing_fault(&error) => {}
                Err(error) => self.failures.push((client, refusal_for_reset(error))),
            },
            Users::Many(_, unsent) => {
                unsent.push(
                    AddressPair {
                        peer: entry.peer,
                        local,
                    },
                    datagram,
                );
                match unsent.len() {
                    1 => self.unsent.push(socket as usize),
                    BATCH => self.flush(),
                    _ => {}
                }
            }
        }
    }

    /// Sends all that is queued, with one system call for each socket.
    pub fn flush(&mut self) {
        for key in self.unsent.drain(..) {
            let ClientSocket { socket, users, .. } = &mut self.sockets[key];
            let Users::Many(table, unsent) = users else {
                continue;
            };
            socket.send(unsent, |addresses, error| {
                if is_buffer_full(&error) {
                    self.kernel_drops += 1;
                } else if let Some(client) = table.client_at(addresses.local) {
                    self.failures.push((client, error));
                }
            });
        }
    }

    /// Flushes, then sleeps until there may be events, a [`Waker`] is used, or `deadline` comes.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Instant) -> io::Result<()> {
        self.flush();
        self.update_watches()?;
        let is_idle =
            self.readable.is_empty() && self.unread.is_empty() && self.failures.is_empty();
        if is_idle && self.busy.is_empty() {
            self.poller.wait(Some(deadline))?;
        } else {
            if is_idle {
                self.poller.sleep();
            }
            if self.busy.len() < self.sockets.len() {
                self.poller.poll(Duration::ZERO)?;
            }
        }
        let ready = self.poller.events().map(|event| event.token().0);
        for key in ready.chain(self.busy.iter().copied()) {
            if self
                .sockets
                .get_mut(key)
                .is_some_and(|it| !replace(&mut it.awaits_read, true))
            {
                self.readable.push_back(key);
            }
        }
        self.reads_left = self.readable.len() + EXTRA_READS;
        Ok(())
    }

    fn update_watches(&mut self) -> io::Result<()> {
        for key in self.changed.drain(..) {
            self.busy.retain(|&busy| busy != key);
            if let Some(ClientSocket {
                socket,
                users: Users::Many(table, _),
                ..
            }) = self.sockets.get_mut(key)
            {
                socket.watch_unless_busy(table.count, self.poller.registry(), Token(key))?;
                self.busy.extend((!socket.is_watched).then_some(key));
            }
        }
        Ok(())
    }

    /// The next event of this round. Failures come last, since what came before them still counts.
    #[inline]
    pub fn next_event(&mut self) -> Option<DatagramEvent> {
        loop {
            if let Some((index, client)) = self.unread.pop_front() {
                self.current = index;
                return Some(DatagramEvent::Received(client));
            }
            if self.reads_left == 0 || self.readable.is_empty() {
                let (client, error) = self.failures.pop()?;
                return Some(DatagramEvent::Failed(client, error));
            }
            self.reads_left -= 1;
            let key = self.readable.pop_front()?;
            self.read(key);
            if self.unread.len() > OWN_BATCH {
                return Some(DatagramEvent::Batch);
            }
        }
    }

    fn read(&mut self, key: usize) {
        let Some(entry) = self.sockets.get_mut(key) else {
            return;
        };
        let most = if let Users::One(_) = entry.users {
            OWN_BATCH
        } else {
            BATCH
        };
        let outcome = entry
            .socket
            .receive(&mut self.batch, most, &mut self.kernel_drops);
        // An error is reported once, ahead of the datagrams that wait.
        entry.awaits_read = *outcome.as_ref().unwrap_or(&true);
        self.readable.extend(entry.awaits_read.then_some(key));
        let datagrams = self.batch.datagrams.iter().enumerate();
        match &entry.users {
            &Users::One(client) => {
                self.unread
                    .extend(datagrams.map(|(index, _)| (index, client)));
                let error = outcome.err().filter(|error| !is_passing_fault(error));
                self.failures.extend(error.map(|error| (client, error)));
            }
            Users::Many(table, _) => {
                let errors = std::iter::from_fn(|| entry.socket.next_error());
                for (local, error) in errors.take(MAX_ERRORS_AT_ONCE) {
                    let client = table.client_at(local).filter(|_| !is_passing_fault(&error));
                    self.failures.extend(client.map(|client| (client, error)));
                }
                for (index, (addresses, _)) in datagrams.filter(|(_, it)| it.0.peer == entry.peer) {
                    let client = table.client_at(addresses.local);
                    self.unread.extend(client.map(|client| (index, client)));
                }
            }
        }
    }

    /// The datagram of the last [`DatagramEvent::Received`].
    #[inline]
    pub fn datagram(&self) -> &[u8] {
        self.batch.get(self.current)
    }

    /// The clients whose datagrams come next, so that the caller can fetch their state.
    pub fn next_to_read(&self) -> impl Iterator<Item = usize> {
        let owner = |&key: &usize| match self.sockets.get(key)?.users {
            Users::One(client) => Some(client),
            Users::Many(..) => None,
        };
        let owners = self
            .readable
            .iter()
            .take(PREFETCHED_READS)
            .filter_map(owner);
        self.unread.iter().map(|&(_, client)| client).chain(owners)
    }

    /// Starts fetching what a send touches.
    #[inline]
    pub fn prefetch(&self, client: usize) {
        prefetch(&self.clients[client]);
    }

    /// Returns how many datagrams the kernel has had no room for since the last call.
    #[inline]
    pub fn take_kernel_drops(&mut self) -> u64 {
        take(&mut self.kernel_drops)
    }
}

/// A router has asked for shorter packets, and the kernel splits datagrams from now on. Or, as only
/// Windows reports, one datagram has run out of hops.
fn is_passing_fault(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MSGSIZE | Errno::NETRESET)
    )
}
