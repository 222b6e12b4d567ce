//! Parses and writes WebSocket frames in memory.
//!
//! Nearly every message is one whole frame within one read, and is taken straight from there. The
//! rest goes to tungstenite, one frame at a time, so that its buffer is empty between frames. That
//! buffer belongs to the connection, and among thousands it is never in the cache.
//! `benches/framing.rs` measures the difference.

use std::io::{self, Cursor, ErrorKind, Read, Write};

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketContext};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::connection::ConnectionLimits;
use super::event::{ConnectionEnd, SocketEvent};
use crate::failure::printable;

/// A Close frame holds 125 bytes, two of them its code.
const MAX_REASON_BYTES: usize = 123;

/// One connection's frame parser and writer.
pub struct Framing {
    context: Box<WebSocketContext>,
    /// A client masks what it sends.
    masks: Option<fastrand::Rng>,
    max_message_bytes: usize,
    /// How many more bytes belong to the frame that tungstenite is reading.
    frame_bytes_left: u64,
    is_in_fragments: bool,
    can_write: bool,
}

/// Stands in for tungstenite's socket, so that it never makes a system call.
pub struct MemoryStream<'a> {
    /// The bytes to read. A read beyond them would block.
    pub incoming: &'a [u8],
    /// The bytes that were written.
    pub outgoing: &'a mut Vec<u8>,
}

impl Read for MemoryStream<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.incoming.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.incoming.read(into)
    }
}

impl Write for MemoryStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Framing {
    /// The framing for one end of a new connection.
    pub fn new(role: Role, limits: ConnectionLimits) -> Self {
        let seed = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self {
            context: Box::new(WebSocketContext::new(role, Some(limits.config()))),
            masks: (role == Role::Client).then(|| fastrand::Rng::with_seed(seed())),
            max_message_bytes: limits.max_message_bytes,
            frame_bytes_left: 0,
            is_in_fragments: false,
            can_write: true,
        }
    }

    /// Takes the next event off `incoming`. With `None`, at most the start of a header is left.
    pub fn parse(&mut self, incoming: &mut &[u8], outgoing: &mut Vec<u8>) -> Option<SocketEvent> {
        while !incoming.is_empty() {
            if self.frame_bytes_left == 0 {
                let mut cursor = Cursor::new(*incoming);
                match FrameHeader::parse(&mut cursor) {
                    Ok(None) => return None,
                    Ok(Some((header, length))) => {
                        let body = &incoming[cursor.position() as usize..];
                        if let Some(event) = self.whole_message(&header, length, body) {
                            *incoming = &body[length as usize..];
                            return Some(event);
                        }
                        if matches!(header.opcode, OpCode::Data(_)) {
                            self.is_in_fragments = !header.is_final;
                        }
                        self.frame_bytes_left = length.saturating_add(cursor.position());
                    }
                    Err(error) => return Some(SocketEvent::Ended(malformed(&error))),
                }
            }
            if let Some(event) = self.parse_slowly(incoming, outgoing) {
                return Some(event);
            }
        }
        None
    }

    /// The fast path. It returns `None` for any frame that tungstenite must check.
    fn whole_message(&self, header: &FrameHeader, length: u64, body: &[u8]) -> Option<SocketEvent> {
        let is_plain = header.is_final && !(header.rsv1 || header.rsv2 || header.rsv3);
        let is_expected = !self.is_in_fragments && header.mask.is_some() == self.masks.is_none();
        if !is_plain || !is_expected || length > self.max_message_bytes as u64 {
            return None;
        }
        let mut payload = body.get(..length as usize)?.to_vec();
        apply_mask(header.mask, &mut payload);
        match header.opcode {
            OpCode::Data(Data::Binary) => Some(SocketEvent::Binary(payload.into())),
            OpCode::Data(Data::Text) => {
                Some(SocketEvent::Text(String::from_utf8(payload).ok()?.into()))
            }
            _ => None,
        }
    }

    /// Passes as much of the current frame as has arrived to tungstenite.
    #[cold]
    fn parse_slowly(
        &mut self,
        incoming: &mut &[u8],
        outgoing: &mut Vec<u8>,
    ) -> Option<SocketEvent> {
        let (share, rest) =
            incoming.split_at(self.frame_bytes_left.min(incoming.len() as u64) as usize);
        *incoming = rest;
        self.frame_bytes_left -= share.len() as u64;
        let mut buffers = MemoryStream {
            incoming: share,
            outgoing,
        };
        let event = match self.context.read(&mut buffers) {
            Ok(Message::Binary(bytes)) => SocketEvent::Binary(bytes),
            Ok(Message::Text(text)) => SocketEvent::Text(text),
            Ok(Message::Close(frame)) => SocketEvent::Ended(ConnectionEnd::Closed {
                code: frame.as_ref().map(|frame| frame.code.into()),
                reason: frame
                    .map(|frame| printable(&frame.reason))
                    .unwrap_or_default(),
            }),
            Ok(_) => SocketEvent::Control,
            // A fragment counts toward the limits on floods like any other frame.
            Err(Error::Io(_)) => {
                return (self.frame_bytes_left == 0).then_some(SocketEvent::Control);
            }
            Err(Error::Capacity(_)) => SocketEvent::Ended(ConnectionEnd::Oversized),
            Err(error) => SocketEvent::Ended(malformed(&error)),
        };
        // Queues the answer to a ping or a Close frame. Its error only says that the connection is over.
        let _ = self.context.flush(&mut buffers);
        self.can_write = self.context.can_write();
        Some(event)
    }

    /// Appends one frame. It borrows the parts, where tungstenite needs an owned message.
    pub fn write(&mut self, opcode: OpCode, parts: &[&[u8]], outgoing: &mut Vec<u8>) {
        if !self.can_write {
            return;
        }
        let mask = self.masks.as_mut().map(|masks| masks.u32(..).to_ne_bytes());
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
        for part in parts {
            outgoing.extend_from_slice(part);
        }
        apply_mask(mask, &mut outgoing[start..]);
    }

    /// Adds a Close frame, unless one has been sent.
    pub(crate) fn close(&mut self, code: CloseCode, reason: &str, outgoing: &mut Vec<u8>) {
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
        let mut buffers = MemoryStream {
            incoming: &[],
            outgoing,
        };
        // Its error only says that the connection is over.
        let _ = self
            .context
            .close(&mut buffers, Some(CloseFrame { code, reason }));
        self.can_write = false;
    }
}

fn malformed(error: &Error) -> ConnectionEnd {
    ConnectionEnd::Malformed(printable(&error.to_string()))
}

fn apply_mask(mask: Option<[u8; 4]>, payload: &mut [u8]) {
    let Some(mask) = mask else { return };
    let (words, tail) = payload.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    tail.iter_mut()
        .zip(mask)
        .for_each(|(byte, key)| *byte ^= key);
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::Control;

    use super::*;

    const LIMITS: ConnectionLimits = ConnectionLimits {
        max_message_bytes: 3000,
        max_backlog_bytes: 1 << 20,
    };

    /// Mostly valid frames for `role` to read, fragments and pings among them.
    fn stream(role: Role, rng: &mut Rng) -> Vec<u8> {
        let (mut bytes, mut in_fragments) = (Vec::new(), false);
        for _ in 0..20 {
            let opcode = match rng.u8(..5) {
                0 => OpCode::Control(Control::Ping),
                _ if in_fragments && rng.u8(..30) > 0 => OpCode::Data(Data::Continue),
                1 | 2 => OpCode::Data(Data::Text),
                _ => OpCode::Data(Data::Binary),
            };
            let is_data = matches!(opcode, OpCode::Data(_));
            let header = FrameHeader {
                opcode,
                is_final: !is_data || rng.u8(..4) > 0,
                mask: (role == Role::Server).then(|| rng.u32(..).to_ne_bytes()),
                ..FrameHeader::default()
            };
            in_fragments = if is_data {
                !header.is_final
            } else {
                in_fragments
            };
            let length = rng.usize(..3100) >> if is_data { rng.u8(..10) } else { 5 };
            let payload: Vec<_> = (0..length).map(|_| rng.u8(..128)).collect();
            let start = bytes.len();
            Frame::from_payload(header, payload.into())
                .format(&mut bytes)
                .unwrap();
            if rng.u8(..30) == 0 {
                let damaged = rng.usize(start..bytes.len().min(start + 12));
                bytes[damaged] ^= 1 << rng.u8(..8);
            }
        }
        bytes
    }

    /// The messages and pings, and whether the stream ended the connection.
    fn by_tungstenite(role: Role, incoming: &[u8]) -> (Vec<SocketEvent>, bool) {
        let mut context = WebSocketContext::new(role, Some(LIMITS.config()));
        let mut buffers = MemoryStream {
            incoming,
            outgoing: &mut Vec::new(),
        };
        let mut events = Vec::new();
        loop {
            events.push(match context.read(&mut buffers) {
                Ok(Message::Binary(bytes)) => SocketEvent::Binary(bytes),
                Ok(Message::Text(text)) => SocketEvent::Text(text),
                Err(Error::Io(_)) => return (events, false),
                Ok(Message::Close(_)) | Err(_) => return (events, true),
                Ok(Message::Ping(_)) => SocketEvent::Control,
                Ok(_) => continue,
            });
        }
    }

    fn in_random_pieces(role: Role, mut stream: &[u8], rng: &mut Rng) -> (Vec<SocketEvent>, bool) {
        let (mut framing, mut events, mut held) =
            (Framing::new(role, LIMITS), Vec::new(), Vec::new());
        while !stream.is_empty() {
            let length = (1 + (rng.usize(..8000) >> rng.u8(..13))).min(stream.len());
            held.extend(stream.split_off(..length).unwrap());
            let (mut rest, mut answer) = (held.as_slice(), Vec::new());
            while let Some(event) = framing.parse(&mut rest, &mut answer) {
                let was_answered = !std::mem::take(&mut answer).is_empty();
                match event {
                    SocketEvent::Ended(_) => return (events, true),
                    // tungstenite reports no event for a fragment.
                    SocketEvent::Control if !was_answered => {}
                    event => events.push(event),
                }
            }
            assert!(rest.len() < 14);
            held = rest.into();
        }
        (events, false)
    }

    #[test]
    fn every_frame_is_an_event_and_pings_are_answered() {
        let mut framing = Framing::new(Role::Client, LIMITS);
        // A first fragment, an empty one, a ping, and the last.
        let (mut incoming, mut outgoing): (&[u8], _) =
            (b"\x01\x01a\x00\x00\x89\x00\x80\x01b", Vec::new());
        let events: Vec<_> =
            std::iter::from_fn(|| framing.parse(&mut incoming, &mut outgoing)).collect();
        let mut expected = vec![SocketEvent::Control; 3];
        expected.push(SocketEvent::Text("ab".into()));
        assert_eq!(events, expected);
        assert_eq!(outgoing[..2], [0x8A, 0x80]);
    }

    #[test]
    fn reads_any_stream_as_tungstenite_alone_does() {
        let mut ended = 0;
        for seed in 0..1000 {
            let rng = &mut Rng::with_seed(seed);
            let role = if rng.bool() {
                Role::Client
            } else {
                Role::Server
            };
            let stream = stream(role, rng);
            let expected = by_tungstenite(role, &stream);
            assert!(
                in_random_pieces(role, &stream, rng) == expected,
                "seed {seed}"
            );
            ended += u32::from(expected.1);
        }
        assert!((200..800).contains(&ended), "{ended}");
    }
}
