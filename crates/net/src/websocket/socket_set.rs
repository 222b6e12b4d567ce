//! Many connections driven by one loop, with no task or timer for each.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use mio::{Interest, Token};
use rustix::net::sockopt::set_socket_linger;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};

use super::connection::Connection;
use super::event::{ConnectionEnd, SocketEvent};
use super::socket::{FramedSocket, ReadOutcome, SharedBuffers};
use crate::poller::{PollPacing, Poller, Waker};
use crate::server_core::{ConnectionId, Outbox};

/// How long a dismissed connection is kept, so that its Close frame is not lost to a reset, and so
/// that the server can close first.
pub const LINGER: Duration = Duration::from_secs(1);
/// How many reads a dismissed connection is given to reach its end.
const LINGER_READS: u8 = 64;

pub(super) enum SocketState {
    Open,
    /// The connection has ended, and the caller has not yet had the event.
    Ending(ConnectionEnd),
    Ended,
    /// The caller has released the id, and the Close frame is on its way.
    Lingering {
        until: Instant,
        reads_left: u8,
    },
}

pub(super) struct SocketSlot {
    socket: FramedSocket,
    pub(super) state: SocketState,
    awaits_read: bool,
    awaits_write: bool,
}

/// The connection whose bytes are being parsed.
struct CurrentRead {
    id: ConnectionId,
    read: Result<ReadOutcome, ConnectionEnd>,
}

/// A set of open WebSockets. Calls with an id that is not open do nothing.
pub struct SocketSet {
    pub(super) poller: Poller,
    pub(super) slots: Vec<Option<SocketSlot>>,
    free: Vec<ConnectionId>,
    buffers: SharedBuffers,
    reading: Option<CurrentRead>,
    /// Connections to read in this round, and in the next.
    pub(super) readable: VecDeque<ConnectionId>,
    readable_later: Vec<ConnectionId>,
    unwritten: Vec<ConnectionId>,
    lingering: VecDeque<(Instant, ConnectionId)>,
}

impl SocketSet {
    /// An empty set.
    ///
    /// # Errors
    /// The process has no file descriptor left.
    pub fn new(pace: PollPacing) -> io::Result<Self> {
        Ok(Self {
            poller: Poller::new(pace)?,
            slots: Vec::new(),
            free: Vec::new(),
            buffers: SharedBuffers::new(),
            reading: None,
            readable: VecDeque::new(),
            readable_later: Vec::new(),
            unwritten: Vec::new(),
            lingering: VecDeque::new(),
        })
    }

    /// A handle with which other threads end a [`wait`](Self::wait).
    pub fn waker(&self) -> Waker {
        self.poller.waker.clone()
    }

    /// Changes the pace of later waits.
    pub fn set_pace(&mut self, pace: PollPacing) {
        self.poller.pace = pace;
    }

    /// Whether no socket is left, lingering ones included.
    pub fn is_empty(&self) -> bool {
        self.free.len() == self.slots.len()
    }

    /// Adds a connection. Ids are small, and are reused once they are released.
    ///
    /// # Errors
    /// The kernel cannot watch another socket.
    pub fn insert(&mut self, connection: Connection) -> io::Result<ConnectionId> {
        let mut socket = FramedSocket::new(connection)?;
        let unused = ConnectionId(self.slots.len() as u32);
        let id = self.free.last().copied().unwrap_or(unused);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poller
            .registry()
            .register(&mut socket.stream, Token(id.0 as usize), interest)?;
        if self.free.pop().is_none() {
            self.slots.push(None);
        }
        let slot = SocketSlot {
            socket,
            state: SocketState::Open,
            awaits_read: false,
            awaits_write: false,
        };
        self.slots[id.0 as usize] = Some(slot);
        // Messages may have come along with the handshake.
        self.read_later(id);
        Ok(id)
    }

    /// Queues a binary message, made of `parts` end to end.
    pub fn send_binary(&mut self, id: ConnectionId, parts: &[&[u8]]) {
        self.queue(id, OpCode::Data(Data::Binary), parts);
    }

    /// Queues a text message.
    pub fn send_text(&mut self, id: ConnectionId, text: &str) {
        self.queue(id, OpCode::Data(Data::Text), &[text.as_bytes()]);
    }

    /// Releases an id and sends a Close frame. The socket stays open for at most [`LINGER`].
    pub fn close(&mut self, id: ConnectionId, code: CloseCode, reason: &str) {
        if let Some(slot) = slot(&mut self.slots, id) {
            slot.socket.queue_close(code, reason);
            let until = Instant::now() + LINGER;
            slot.state = SocketState::Lingering {
                until,
                reads_left: LINGER_READS,
            };
            self.lingering.push_back((until, id));
            self.reading.take_if(|reading| reading.id == id);
            self.write_later(id);
            self.read_later(id);
        }
    }

    /// Releases an id and closes its socket, after one last try to write what is queued.
    pub fn remove(&mut self, id: ConnectionId) {
        if let Some(mut slot) = self.slots.get_mut(id.0 as usize).and_then(Option::take) {
            // If the write fails, the peer is gone and there is nobody to tell.
            let _ = slot.socket.write(&mut self.buffers);
            self.reading.take_if(|reading| reading.id == id);
            self.free.push(id);
        }
    }

    /// Like [`remove`](Self::remove), but with a TCP reset, which frees the port at once.
    pub fn reset(&mut self, id: ConnectionId) {
        if let Some(slot) = slot(&mut self.slots, id) {
            // If this fails, the socket is closed in the usual way.
            let _ = set_socket_linger(&slot.socket.stream, Some(Duration::ZERO));
        }
        self.remove(id);
    }

    /// Writes what is queued, with one system call for each connection.
    pub fn flush(&mut self) {
        for index in 0..self.unwritten.len() {
            self.write(self.unwritten[index]);
        }
        self.unwritten.clear();
    }

    /// Flushes, then sleeps until there may be events, a [`Waker`] is used, or `deadline` comes.
    /// It wakes within microseconds of the deadline, as far as the [`PollPacing`] allows.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        self.flush();
        let now =
            if self.reading.is_none() && self.readable.is_empty() && self.readable_later.is_empty()
            {
                let expiry = self.lingering.front().map(|&(until, _)| until);
                self.poller.wait(deadline.into_iter().chain(expiry).min())?
            } else {
                self.poller.poll(Duration::ZERO)?;
                Instant::now()
            };
        self.handle_readiness();
        self.readable.extend(self.readable_later.drain(..));
        while let Some((expiry, id)) = self.lingering.pop_front_if(|entry| entry.0 <= now) {
            let state = slot(&mut self.slots, id).map(|slot| &slot.state);
            if matches!(state, Some(SocketState::Lingering { until, .. }) if *until == expiry) {
                self.remove(id);
            }
        }
        Ok(())
    }

    /// The next event of this round, in which each connection is read at most once. The caller may
    /// stop early to meet a deadline: the rest is kept, and the next wait does not sleep.
    pub fn next_event(&mut self) -> Option<(ConnectionId, SocketEvent)> {
        loop {
            let Some(reading) = &self.reading else {
                let id = self.readable.pop_front()?;
                match self.begin_read(id) {
                    Some(end) => return Some((id, SocketEvent::Ended(end))),
                    None => continue,
                }
            };
            let id = reading.id;
            let slot = slot(&mut self.slots, id).expect("removing a connection ends its read");
            let event = slot
                .socket
                .parse(&mut self.buffers)
                .or_else(|| self.end_read());
            match event {
                Some(message @ (SocketEvent::Text(_) | SocketEvent::Binary(_))) => {
                    return Some((id, message));
                }
                Some(event) => return Some((id, self.handle_control(id, event))),
                None => {}
            }
        }
    }

    #[inline]
    fn begin_read(&mut self, id: ConnectionId) -> Option<ConnectionEnd> {
        let slot = slot(&mut self.slots, id).filter(|slot| slot.awaits_read)?;
        slot.awaits_read = false;
        match &mut slot.state {
            SocketState::Open => {
                let read = slot.socket.read(&mut self.buffers);
                self.reading = Some(CurrentRead { id, read });
            }
            SocketState::Ending(end) => {
                let end = end.clone();
                slot.state = SocketState::Ended;
                return Some(end);
            }
            SocketState::Ended | SocketState::Lingering { reads_left: 0, .. } => {}
            SocketState::Lingering { reads_left, .. } => {
                *reads_left -= 1;
                match slot.socket.read(&mut self.buffers) {
                    // TLS may have something to answer.
                    Ok(ReadOutcome::Drained) => self.write_later(id),
                    Ok(ReadOutcome::More) => self.read_later(id),
                    Err(_) => self.remove(id),
                }
            }
        }
        None
    }

    fn end_read(&mut self) -> Option<SocketEvent> {
        let reading = self.reading.take()?;
        match reading.read {
            Ok(ReadOutcome::Drained) => None,
            Ok(ReadOutcome::More) => {
                self.read_later(reading.id);
                None
            }
            Err(end) => Some(SocketEvent::Ended(end)),
        }
    }

    /// A control frame may have queued an answer, or may have ended the connection.
    fn handle_control(&mut self, id: ConnectionId, event: SocketEvent) -> SocketEvent {
        if let (SocketEvent::Ended(_), Some(slot)) = (&event, slot(&mut self.slots, id)) {
            slot.state = SocketState::Ended;
            self.reading = None;
        }
        self.write_later(id);
        event
    }

    fn handle_readiness(&mut self) {
        self.prefetch_polled();
        for event in self.poller.events() {
            let id = ConnectionId(event.token().0 as u32);
            let Some(slot) = slot(&mut self.slots, id) else {
                continue;
            };
            slot.socket.hung_up |= event.is_read_closed() || event.is_error();
            if (event.is_readable() || slot.socket.hung_up)
                && !std::mem::replace(&mut slot.awaits_read, true)
            {
                self.readable.push_back(id);
            }
            if event.is_writable() && std::mem::take(&mut slot.socket.blocked) {
                slot.awaits_write = true;
                self.unwritten.push(id);
            }
        }
    }

    fn queue(&mut self, id: ConnectionId, opcode: OpCode, parts: &[&[u8]]) {
        if let Some(slot) = slot(&mut self.slots, id)
            && matches!(slot.state, SocketState::Open)
        {
            slot.socket.queue(opcode, parts, &mut self.buffers);
            if slot.socket.is_over_backlog() {
                self.write(id);
            } else {
                self.write_later(id);
            }
        }
    }

    #[inline]
    fn write(&mut self, id: ConnectionId) {
        let Some(slot) = slot(&mut self.slots, id) else {
            return;
        };
        slot.awaits_write = false;
        let failed = slot.socket.write(&mut self.buffers).is_err();
        match slot.state {
            // What the peer sent before it left must still be read, above all a Close frame.
            _ if failed => slot.socket.hung_up = true,
            SocketState::Open if slot.socket.is_over_backlog() => {
                slot.state = SocketState::Ending(ConnectionEnd::Backlog)
            }
            SocketState::Lingering { .. } => return slot.socket.finish_writing(),
            _ => return,
        }
        self.read_later(id);
    }

    fn read_later(&mut self, id: ConnectionId) {
        if slot(&mut self.slots, id)
            .is_some_and(|slot| !std::mem::replace(&mut slot.awaits_read, true))
        {
            self.readable_later.push(id);
        }
    }

    fn write_later(&mut self, id: ConnectionId) {
        if slot(&mut self.slots, id)
            .is_some_and(|slot| !std::mem::replace(&mut slot.awaits_write, true))
        {
            self.unwritten.push(id);
        }
    }
}

impl Outbox for SocketSet {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        self.send_binary(connection, parts);
    }

    fn prefetch(&self, connection: ConnectionId) {
        Self::prefetch(self, connection);
    }
}

fn slot(slots: &mut [Option<SocketSlot>], id: ConnectionId) -> Option<&mut SocketSlot> {
    slots.get_mut(id.0 as usize)?.as_mut()
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read};
    use std::net::{TcpListener, TcpStream};

    use tokio_tungstenite::tungstenite::protocol::Role;

    use super::*;
    use crate::ConnectionLimits;
    use crate::tcp::{self, MaybeTls};

    /// A set with one client, and the server's end of its connection.
    async fn client() -> (SocketSet, ConnectionId, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = tcp::connect(listener.local_addr().unwrap(), None).await;
        let (stream, limits) = (MaybeTls::Left(stream.unwrap()), ConnectionLimits::default());
        let mut sockets = SocketSet::new(PollPacing::default()).unwrap();
        let id = sockets.insert(Connection::new(stream, Vec::new(), Role::Client, limits));
        (sockets, id.unwrap(), listener.accept().unwrap().0)
    }

    #[tokio::test]
    async fn a_client_lets_the_server_close_first_but_not_for_ever() {
        let (mut sockets, id, mut server) = client().await;
        let start = Instant::now();
        sockets.close(id, CloseCode::Normal, "");
        sockets.flush();
        server.read_exact(&mut [0; 8]).unwrap();
        server.set_read_timeout(Some(LINGER / 10)).unwrap();
        let still_open = server.read(&mut [0]).unwrap_err();
        assert!([ErrorKind::WouldBlock, ErrorKind::TimedOut].contains(&still_open.kind()));
        while !sockets.is_empty() {
            sockets.wait(Some(Instant::now() + LINGER)).unwrap();
            while sockets.next_event().is_some() {}
        }
        assert!(start.elapsed() >= LINGER);
    }

    #[tokio::test]
    async fn a_cut_connection_is_reset_so_that_it_keeps_no_port() {
        let (mut sockets, id, mut server) = client().await;
        sockets.reset(id);
        let reset = server.read(&mut [0]).unwrap_err();
        assert_eq!(reset.kind(), ErrorKind::ConnectionReset);
    }
}
