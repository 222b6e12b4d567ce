//! One connection of a set: its socket, its framing and what waits to be sent.
//!
//! The system calls are made in line, since every return that follows one is mispredicted.

use std::io;
use std::net::Shutdown;
use std::ops::Range;

use mio::net::TcpStream;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;
use tokio_tungstenite::tungstenite::{Bytes, Utf8Bytes};

use crate::connection::Transport;
use crate::framing::Framing;
use crate::tls::Session;
use crate::{CloseCode, Connection};

/// The most that one connection is read before the others have their turn.
const READ_BYTES: usize = 16 << 10;
/// The room that a send buffer keeps once a burst has gone.
const KEPT_SEND_BYTES: usize = 8 << 10;
/// The most empty send buffers that a set keeps.
const MAX_SPARE_BUFFERS: usize = 1024;
#[cfg(target_os = "linux")]
const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const SEND_FLAGS: SendFlags = SendFlags::empty();

/// What happened on a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A text message.
    Text(Utf8Bytes),
    /// A binary message.
    Binary(Bytes),
    /// Traffic that is no message: a ping (already answered), a pong, or a fragment.
    Control,
    /// The last event. The key stays taken until it is removed or dismissed.
    Ended(End),
}

/// How a connection ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The peer sent a Close frame, of its own accord or in answer to ours.
    Closed {
        /// The status code, if it gave one.
        code: Option<u16>,
        /// Its reason, made printable.
        reason: String,
    },
    /// The connection broke, or the peer hung up without a Close frame.
    Lost(String),
    /// The peer announced a message over the limit.
    Oversized,
    /// The peer broke the WebSocket protocol.
    Malformed(String),
    /// The peer has not read what it was sent, and the backlog is at its limit.
    Backlog,
}

/// Memory that a whole set shares, so that it stays in the cache.
pub(crate) struct Scratch {
    /// What the connection whose turn it is has read.
    raw: Box<[u8]>,
    /// The same, if it had to be decrypted or put behind an earlier read; otherwise empty.
    joined: Vec<u8>,
    unparsed: Range<usize>,
    /// Send buffers. A connection holds one only while it has something to send.
    spare: Vec<Vec<u8>>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self {
            raw: vec![0; READ_BYTES].into(),
            joined: Vec::new(),
            unparsed: 0..0,
            spare: Vec::new(),
        }
    }
}

/// What a read left in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Left {
    Nothing,
    /// The read filled the buffer, or the peer has hung up and a further read will say how.
    More,
}

pub(crate) struct Peer {
    pub(crate) socket: TcpStream,
    tls: Option<Box<Session>>,
    framing: Framing,
    /// What came with the handshake, or the start of a header.
    unread: Vec<u8>,
    unsent: Vec<u8>,
    max_backlog_bytes: usize,
    pub(crate) hung_up: bool,
    /// The kernel's buffer is full, so writing waits for an event.
    pub(crate) blocked: bool,
    _guard: Option<Box<dyn Send>>,
}

impl Peer {
    pub(crate) fn new(connection: Connection) -> io::Result<Self> {
        let Connection {
            reader,
            role,
            limits,
            guard,
        } = connection;
        let (socket, tls) = match reader.stream {
            Transport::Plain(socket) => (socket, None),
            Transport::Tls(stream) => {
                let (socket, tls) = stream.into_inner();
                (socket, Some(Box::new(Session::new(tls))))
            }
        };
        simplify_on_loopback(&socket);
        Ok(Self {
            socket: TcpStream::from_std(socket.into_std()?),
            tls,
            framing: Framing::new(role, limits),
            unread: reader.unread,
            unsent: Vec::new(),
            max_backlog_bytes: limits.max_backlog_bytes,
            hung_up: false,
            blocked: false,
            _guard: guard,
        })
    }

    /// Reads once. A short read has emptied the socket, so no second call asks for nothing.
    #[inline]
    pub(crate) fn read(&mut self, scratch: &mut Scratch) -> Result<Left, End> {
        let received = recv(&self.socket, &mut scratch.raw[..], RecvFlags::empty());
        let (length, mut outcome) = match received.map(|(length, _)| length) {
            Ok(0) => (
                0,
                Err(End::Lost("the peer hung up without a Close frame".into())),
            ),
            Ok(READ_BYTES) => (READ_BYTES, Ok(Left::More)),
            Ok(length) if self.hung_up => (length, Ok(Left::More)),
            Ok(length) => (length, Ok(Left::Nothing)),
            Err(Errno::WOULDBLOCK) if !self.hung_up => (0, Ok(Left::Nothing)),
            Err(error) => (0, Err(End::Lost(error.to_string()))),
        };
        scratch.joined.clear();
        scratch.unparsed = 0..length;
        if self.tls.is_some() || !self.unread.is_empty() {
            scratch.joined.extend(std::mem::take(&mut self.unread));
            let raw = &scratch.raw[..length];
            match self
                .tls
                .as_mut()
                .map(|tls| tls.open(raw, &mut scratch.joined))
            {
                Some(Ok(())) => {}
                Some(Err(error)) => outcome = Err(End::Lost(error.to_string())),
                None => scratch.joined.extend_from_slice(raw),
            }
            scratch.unparsed = 0..scratch.joined.len();
        }
        outcome
    }

    /// The next event in what has been read.
    pub(crate) fn parse(&mut self, scratch: &mut Scratch) -> Option<Event> {
        let bytes = if scratch.joined.is_empty() {
            &scratch.raw[..]
        } else {
            &scratch.joined
        };
        let mut incoming = &bytes[scratch.unparsed.clone()];
        let (framing, outgoing) = self.framing_and_outgoing();
        let event = framing.parse(&mut incoming, outgoing);
        scratch.unparsed.start = scratch.unparsed.end - incoming.len();
        if event.is_none() {
            self.unread.extend_from_slice(incoming);
        }
        event
    }

    pub(crate) fn queue(&mut self, opcode: OpCode, parts: &[&[u8]], scratch: &mut Scratch) {
        if self.unsent.capacity() == 0 {
            self.unsent = scratch.spare.pop().unwrap_or_default();
        }
        let (framing, outgoing) = self.framing_and_outgoing();
        framing.write(opcode, parts, outgoing);
    }

    /// Queues a Close frame, unless one has been sent.
    pub(crate) fn queue_close(&mut self, code: CloseCode, reason: &str) {
        let (framing, outgoing) = self.framing_and_outgoing();
        framing.close(code, reason, outgoing);
    }

    fn framing_and_outgoing(&mut self) -> (&mut Framing, &mut Vec<u8>) {
        let outgoing = self
            .tls
            .as_mut()
            .map_or(&mut self.unsent, |tls| &mut tls.plain);
        (&mut self.framing, outgoing)
    }

    /// Writes once.
    #[inline]
    pub(crate) fn write(&mut self, scratch: &mut Scratch) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.seal(&mut self.unsent)?;
        }
        if self.blocked || self.unsent.is_empty() {
            return Ok(());
        }
        let written = match send(&self.socket, &self.unsent, SEND_FLAGS) {
            Ok(written) => written,
            Err(Errno::WOULDBLOCK) => 0,
            Err(error) => {
                self.unsent.clear();
                return Err(error.into());
            }
        };
        self.unsent.drain(..written);
        self.blocked = !self.unsent.is_empty();
        self.unsent
            .shrink_to(KEPT_SEND_BYTES.max(self.unsent.len() * 2));
        if !self.blocked && scratch.spare.len() < MAX_SPARE_BUFFERS {
            scratch.spare.push(std::mem::take(&mut self.unsent));
        }
        Ok(())
    }

    /// Tells the peer that nothing more will come, once all has been written.
    pub(crate) fn finish_writing(&self) {
        if self.unsent.is_empty() {
            // It fails when the peer is already gone, which the next read finds.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    fn backlog_bytes(&self) -> usize {
        self.unsent.len() + self.tls.as_ref().map_or(0, |tls| tls.plain.len())
    }

    pub(crate) fn is_over_backlog(&self) -> bool {
        self.backlog_bytes() > self.max_backlog_bytes
    }
}

/// Loopback has no congestion to control, and some algorithms, such as BBR, cost time on every packet.
fn simplify_on_loopback(socket: &tokio::net::TcpStream) {
    #[cfg(target_os = "linux")]
    if socket.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // Where it is not allowed, the system's choice works too.
        let _ = socket2::SockRef::from(socket).set_tcp_congestion(b"reno");
    }
}
