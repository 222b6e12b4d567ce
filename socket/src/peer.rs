//! One connection of a set: its socket, its framing and what waits to be sent.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::ops::Range;

use mio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketContext};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message, Utf8Bytes};

use crate::connection::Transport;
use crate::tls::Session;
use crate::{CloseCode, Connection, printable};

/// The most that one connection is read before the others have their turn.
const READ_BYTES: usize = 16 << 10;
/// The room that a connection keeps for sending once a burst has gone.
const KEPT_SEND_BYTES: usize = 8 << 10;
/// A Close frame holds 125 bytes, two of them its code.
const MAX_REASON_BYTES: usize = 123;

/// What happened on a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A text message. It shares the connection's buffer: copy what must be kept for long.
    Text(Utf8Bytes),
    /// A binary message. It shares the connection's buffer: copy what must be kept for long.
    Binary(Bytes),
    /// Traffic that is no message: a ping (already answered), a pong, or a full read of fragments.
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

/// The bytes of the connection whose turn it is. One serves a whole set, so it stays in cache.
pub(crate) struct Intake {
    raw: Box<[u8]>,
    decrypted: Vec<u8>,
    unparsed: Range<usize>,
}

impl Intake {
    pub(crate) fn new() -> Self {
        Self {
            raw: vec![0; READ_BYTES].into(),
            decrypted: Vec::new(),
            unparsed: 0..0,
        }
    }
}

/// What the framing sees of the world: memory on both sides, so it never makes a system call.
struct Buffers<'a> {
    incoming: &'a [u8],
    outgoing: &'a mut Vec<u8>,
}

impl Read for Buffers<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.incoming.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.incoming.read(into)
    }
}

impl Write for Buffers<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a read left in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Left {
    Nothing,
    /// The read filled the buffer.
    More,
    /// The peer has hung up, and a further read will say how.
    TheEnd,
}

pub(crate) struct Peer {
    pub(crate) socket: TcpStream,
    tls: Option<Box<Session>>,
    framing: WebSocketContext,
    /// A client masks what it sends.
    masks: Option<fastrand::Rng>,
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
        let seed = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Ok(Self {
            socket: TcpStream::from_std(socket.into_std()?),
            tls,
            framing: WebSocketContext::from_partially_read(
                reader.unread,
                role,
                Some(limits.config()),
            ),
            masks: (role == Role::Client).then(|| fastrand::Rng::with_seed(seed())),
            unsent: Vec::new(),
            max_backlog_bytes: limits.max_backlog_bytes,
            hung_up: false,
            blocked: false,
            _guard: guard,
        })
    }

    /// Reads once. A short read has emptied the socket, so no second call asks for nothing.
    pub(crate) fn read(&mut self, intake: &mut Intake) -> Result<Left, End> {
        let (length, mut outcome) = match self.socket.read(&mut intake.raw) {
            Ok(0) => (
                0,
                Err(End::Lost("the peer hung up without a Close frame".into())),
            ),
            Ok(READ_BYTES) => (READ_BYTES, Ok(Left::More)),
            Ok(length) if self.hung_up => (length, Ok(Left::TheEnd)),
            Ok(length) => (length, Ok(Left::Nothing)),
            Err(error) if error.kind() == ErrorKind::WouldBlock && !self.hung_up => {
                (0, Ok(Left::Nothing))
            }
            Err(error) => (0, Err(End::Lost(error.to_string()))),
        };
        intake.unparsed = 0..length;
        if let Some(tls) = &mut self.tls {
            intake.decrypted.clear();
            if let Err(error) = tls.open(&intake.raw[..length], &mut intake.decrypted) {
                outcome = Err(End::Lost(error.to_string()));
            }
            intake.unparsed = 0..intake.decrypted.len();
        }
        outcome
    }

    /// The next event in what has been read.
    pub(crate) fn parse(&mut self, intake: &mut Intake) -> Option<Event> {
        let (bytes, outgoing) = match &mut self.tls {
            Some(tls) => (&intake.decrypted[..], &mut tls.plain),
            None => (&intake.raw[..], &mut self.unsent),
        };
        let mut buffers = Buffers {
            incoming: &bytes[intake.unparsed.clone()],
            outgoing,
        };
        let outcome = self.framing.read(&mut buffers);
        intake.unparsed.start = intake.unparsed.end - buffers.incoming.len();
        let end = match outcome {
            Ok(Message::Binary(bytes)) => return Some(Event::Binary(bytes)),
            Ok(Message::Text(text)) => return Some(Event::Text(text)),
            Err(Error::Io(_)) => return None,
            Ok(Message::Close(frame)) => End::Closed {
                code: frame.as_ref().map(|frame| frame.code.into()),
                reason: frame
                    .map(|frame| printable(&frame.reason))
                    .unwrap_or_default(),
            },
            Ok(_) => {
                // Into memory, which cannot fail; this puts a pong behind what is queued.
                let _ = self.framing.flush(&mut buffers);
                return Some(Event::Control);
            }
            Err(Error::Capacity(_)) => End::Oversized,
            Err(error) => End::Malformed(printable(&error.to_string())),
        };
        // Queues the answer to a Close frame. Its error only says that the connection is over.
        let _ = self.framing.flush(&mut buffers);
        Some(Event::Ended(end))
    }

    /// Queues a frame straight from borrowed parts; tungstenite's own way allocates for each.
    pub(crate) fn queue(&mut self, opcode: OpCode, parts: &[&[u8]]) {
        if !self.framing.can_write() {
            return;
        }
        let mask = self.masks.as_mut().map(|masks| masks.u32(..).to_ne_bytes());
        let outgoing = self
            .tls
            .as_mut()
            .map_or(&mut self.unsent, |tls| &mut tls.plain);
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let header = FrameHeader {
            opcode,
            mask,
            ..FrameHeader::default()
        };
        header
            .format(length as u64, outgoing)
            .expect("writing to memory cannot fail");
        let start = outgoing.len();
        parts
            .iter()
            .for_each(|part| outgoing.extend_from_slice(part));
        if let Some(mask) = mask {
            let payload = outgoing[start..].iter_mut().enumerate();
            payload.for_each(|(index, byte)| *byte ^= mask[index % 4]);
        }
    }

    /// Queues a Close frame, unless one has been sent.
    pub(crate) fn queue_close(&mut self, code: CloseCode, reason: &str) {
        let outgoing = self
            .tls
            .as_mut()
            .map_or(&mut self.unsent, |tls| &mut tls.plain);
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
        let mut buffers = Buffers {
            incoming: &[],
            outgoing,
        };
        // Its error only says that the connection is over.
        let _ = self
            .framing
            .close(&mut buffers, Some(CloseFrame { code, reason }));
    }

    /// Writes once.
    pub(crate) fn write(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.seal(&mut self.unsent)?;
        }
        if self.blocked || self.unsent.is_empty() {
            return Ok(());
        }
        let written = match self.socket.write(&self.unsent) {
            Ok(written) => written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => {
                self.unsent.clear();
                return Err(error);
            }
        };
        self.unsent.drain(..written);
        self.blocked = !self.unsent.is_empty();
        self.unsent
            .shrink_to(KEPT_SEND_BYTES.max(self.unsent.len() * 2));
        Ok(())
    }

    /// Tells the peer that nothing more will come, once all has been written.
    pub(crate) fn finish_writing(&self) {
        if self.unsent.is_empty() {
            // It fails when the peer is already gone, which the next read finds.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.unsent.len() + self.tls.as_ref().map_or(0, |tls| tls.plain.len())
    }

    pub(crate) fn is_over_backlog(&self) -> bool {
        self.backlog_bytes() > self.max_backlog_bytes
    }
}
