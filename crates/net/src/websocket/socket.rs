//! One connection of a set: its socket, its framing and what waits to be sent.
//!
//! The system calls are inlined, because the processor mispredicts every return that follows one.

use std::io;
use std::net::Shutdown;
use std::ops::Range;

use mio::net::TcpStream;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, OpCode};

use super::connection::Connection;
use super::event::{ConnectionEnd, SocketEvent};
use super::framing::Framing;
use crate::tcp::{MaybeTls, rearm};
use crate::tls::TlsSession;

/// The most that one connection is read before the next one is.
const READ_BYTES: usize = 16 << 10;
/// The room that a send buffer keeps once a burst has gone.
const KEPT_SEND_BYTES: usize = 8 << 10;
/// The most empty send buffers that a set keeps.
const MAX_SPARE_BUFFERS: usize = 1024;
const NO_CLOSE_FRAME: &str = "the peer hung up without a Close frame";
#[cfg(target_os = "linux")]
const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const SEND_FLAGS: SendFlags = SendFlags::empty();

/// Memory that a whole set shares, so that it stays in the cache.
pub(crate) struct SharedBuffers {
    /// The bytes of the latest read.
    raw: Box<[u8]>,
    /// The same, if it had to be decrypted or joined to an earlier read; otherwise empty.
    joined: Vec<u8>,
    unparsed: Range<usize>,
    /// Send buffers. A connection holds one only while it has something to send.
    spare: Vec<Vec<u8>>,
}

impl SharedBuffers {
    pub(crate) fn new() -> Self {
        Self {
            raw: vec![0; READ_BYTES].into(),
            joined: Vec::new(),
            unparsed: 0..0,
            spare: Vec::new(),
        }
    }
}

/// Whether a read left something in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadOutcome {
    Drained,
    /// The read filled the buffer, or the peer has hung up and a further read will say how.
    More,
}

pub(crate) struct FramedSocket {
    pub(crate) stream: TcpStream,
    tls: Option<Box<TlsSession>>,
    framing: Framing,
    /// What came with the handshake, or the start of a header or of a Close frame.
    unread: Vec<u8>,
    unsent: Vec<u8>,
    max_backlog_bytes: usize,
    role: Role,
    pub(crate) hung_up: bool,
    /// The kernel's buffer is full, so writing waits for an event.
    pub(crate) blocked: bool,
    _guard: Option<Box<dyn Send>>,
}

impl FramedSocket {
    pub(crate) fn new(connection: Connection) -> io::Result<Self> {
        let (socket, tls) = match connection.stream {
            MaybeTls::Left(socket) => (socket, None),
            MaybeTls::Right(stream) => {
                let (socket, tls) = stream.into_inner();
                (socket, Some(Box::new(TlsSession::new(tls))))
            }
        };
        #[cfg(target_os = "linux")]
        crate::tcp::use_reno_on_loopback(&socket);
        Ok(Self {
            stream: TcpStream::from_std(socket.into_std()?),
            tls,
            framing: Framing::new(connection.role, connection.limits)
                .with_compression(connection.compression),
            unread: connection.unread,
            unsent: Vec::new(),
            max_backlog_bytes: connection.limits.max_backlog_bytes,
            role: connection.role,
            hung_up: false,
            blocked: false,
            _guard: connection.guard,
        })
    }

    /// Reads once. A short read has emptied the socket, so no second call is needed.
    #[inline]
    pub(crate) fn read(
        &mut self,
        buffers: &mut SharedBuffers,
    ) -> Result<ReadOutcome, ConnectionEnd> {
        let received = recv(&self.stream, &mut buffers.raw[..], RecvFlags::empty());
        let (length, mut outcome) = match received.map(|(length, _)| length) {
            Ok(0) => (0, Err(ConnectionEnd::Lost(NO_CLOSE_FRAME.into()))),
            Ok(READ_BYTES) => (READ_BYTES, Ok(ReadOutcome::More)),
            Ok(length) if self.hung_up => (length, Ok(ReadOutcome::More)),
            Ok(length) => (length, Ok(ReadOutcome::Drained)),
            Err(Errno::WOULDBLOCK) if !self.hung_up => (0, Ok(ReadOutcome::Drained)),
            Err(error) => (0, Err(ConnectionEnd::Lost(error.to_string()))),
        };
        if matches!(outcome, Ok(ReadOutcome::Drained)) {
            rearm(&self.stream);
        }
        buffers.joined.clear();
        buffers.unparsed = 0..length;
        if self.tls.is_some() || !self.unread.is_empty() {
            buffers.joined.extend(std::mem::take(&mut self.unread));
            let raw = &buffers.raw[..length];
            if let Some(tls) = &mut self.tls {
                let decrypted = tls.decrypt(raw, &mut buffers.joined);
                outcome = decrypted
                    .map_err(|error| ConnectionEnd::Lost(error.to_string()))
                    .and(outcome);
            } else {
                buffers.joined.extend_from_slice(raw);
            }
            buffers.unparsed = 0..buffers.joined.len();
        }
        outcome
    }

    /// The next event in what has been read.
    pub(crate) fn parse(&mut self, buffers: &mut SharedBuffers) -> Option<SocketEvent> {
        let bytes = if buffers.joined.is_empty() {
            &buffers.raw[..]
        } else {
            &buffers.joined
        };
        let mut incoming = &bytes[buffers.unparsed.clone()];
        let (framing, outgoing) = self.framing_and_outgoing();
        let event = framing.parse(&mut incoming, outgoing);
        buffers.unparsed.start = buffers.unparsed.end - incoming.len();
        if event.is_none() {
            self.unread.extend_from_slice(incoming);
        }
        event
    }

    pub(crate) fn queue(&mut self, opcode: OpCode, parts: &[&[u8]], buffers: &mut SharedBuffers) {
        if self.unsent.capacity() == 0 {
            self.unsent = buffers.spare.pop().unwrap_or_default();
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
        match &mut self.tls {
            Some(tls) => (&mut self.framing, &mut tls.plain),
            None => (&mut self.framing, &mut self.unsent),
        }
    }

    /// Writes once.
    #[inline]
    pub(crate) fn write(&mut self, buffers: &mut SharedBuffers) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.encrypt(&mut self.unsent)?;
        }
        if self.blocked || self.unsent.is_empty() {
            return Ok(());
        }
        let written = match send(&self.stream, &self.unsent, SEND_FLAGS) {
            Ok(written) => written,
            Err(Errno::WOULDBLOCK) => 0,
            Err(error) => {
                self.unsent.clear();
                return Err(error.into());
            }
        };
        self.unsent.drain(..written);
        self.blocked = !self.unsent.is_empty();
        if self.blocked {
            rearm(&self.stream);
        }
        self.unsent
            .shrink_to(KEPT_SEND_BYTES.max(self.unsent.len() * 2));
        if !self.blocked && buffers.spare.len() < MAX_SPARE_BUFFERS {
            buffers.spare.push(std::mem::take(&mut self.unsent));
        }
        Ok(())
    }

    /// Tells a client that nothing more will come, once all has been written. A client waits for
    /// that, since the end that closes first keeps its port in TIME_WAIT (RFC 6455, 7.1.1).
    pub(crate) fn finish_writing(&self) {
        if self.role == Role::Server && self.unsent.is_empty() {
            // It fails when the peer is already gone, which the next read finds.
            let _ = self.stream.shutdown(Shutdown::Write);
        }
    }

    pub(crate) fn is_over_backlog(&self) -> bool {
        let unencrypted = self.tls.as_ref().map_or(0, |tls| tls.plain.len());
        self.unsent.len() + unencrypted > self.max_backlog_bytes
    }
}
