//! Parses and writes WebSocket frames in memory.
//!
//! Nearly every message is one whole frame within one read, and is taken straight from there. The
//! rest goes to tungstenite, one frame at a time, so that its buffer is empty between frames. That
//! buffer belongs to the connection, and among thousands it is never in the cache.
//! `benches/framing.rs` measures the difference.

use std::io::{self, Cursor, ErrorKind, Read, Write};

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketContext};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};

use super::compression::{DeflateParameters, MessageCompression};
use super::connection::ConnectionLimits;
use super::event::{ConnectionEnd, SocketEvent};
use crate::failure::printable;

const MAX_CONTROL_BYTES: usize = 125;
/// The code takes two bytes of a Close frame.
const MAX_REASON_BYTES: usize = MAX_CONTROL_BYTES - 2;
/// In a frame's first byte: the bit that marks a compressed message, and the opcode.
const RSV1_AND_OPCODE: u8 = 0x4f;
const BINARY: OpCode = OpCode::Data(Data::Binary);
const CLOSE: OpCode = OpCode::Control(Control::Close);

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
    compression: Option<Box<MessageCompression>>,
    /// The kind of the compressed message that tungstenite is reading.
    compressed_kind: Option<Data>,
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
            compression: None,
            compressed_kind: None,
        }
    }

    pub(super) fn with_compression(mut self, agreed: Option<DeflateParameters>) -> Self {
        self.compression = agreed.map(|agreed| Box::new(MessageCompression::new(agreed)));
        self
    }

    /// Takes the next event off `incoming`. With `None`, at most the start of a header or of a
    /// Close frame is left.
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
                        if header.opcode == CLOSE && length <= MAX_CONTROL_BYTES as u64 {
                            let (payload, rest) = body.split_at_checked(length as usize)?;
                            if let Some(end) = self.answer_close(&header, payload, outgoing) {
                                *incoming = rest;
                                return Some(SocketEvent::Ended(end));
                            }
                        }
                        if matches!(header.opcode, OpCode::Data(_)) {
                            self.is_in_fragments = !header.is_final;
                        }
                        self.frame_bytes_left = length.saturating_add(cursor.position());
                        if let OpCode::Data(kind @ (Data::Text | Data::Binary)) = header.opcode
                            && header.rsv1
                            && self.compression.is_some()
                        {
                            // tungstenite knows no extension, so it gets a plain binary message.
                            self.compressed_kind = Some(kind);
                            let first = incoming[0] & !RSV1_AND_OPCODE | u8::from(BINARY);
                            *incoming = &incoming[1..];
                            if let Some(event) = self.parse_slowly(&mut &[first][..], outgoing) {
                                return Some(event);
                            }
                        }
                    }
                    Err(error) => return Some(SocketEvent::Ended(error.into())),
                }
            }
            if let Some(event) = self.parse_slowly(incoming, outgoing) {
                return Some(event);
            }
        }
        None
    }

    /// Whether the frame is final, uses no extension, and is masked just if it comes from a client.
    fn is_plain(&self, header: &FrameHeader) -> bool {
        let is_extended = header.rsv1 || header.rsv2 || header.rsv3;
        header.is_final && !is_extended && header.mask.is_some() == self.masks.is_none()
    }

    /// The fast path. It returns `None` for any frame that tungstenite must check.
    fn whole_message(&self, header: &FrameHeader, length: u64, body: &[u8]) -> Option<SocketEvent> {
        if !self.is_plain(header) || self.is_in_fragments || length > self.max_message_bytes as u64
        {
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

    /// Reads a Close frame here, because tungstenite reports any code that it does not know as
    /// 1002, even the registered 1014. It returns `None` for a malformed frame.
    #[cold]
    fn answer_close(
        &mut self,
        header: &FrameHeader,
        payload: &[u8],
        outgoing: &mut Vec<u8>,
    ) -> Option<ConnectionEnd> {
        let mut payload = self.is_plain(header).then(|| payload.to_vec())?;
        apply_mask(header.mask, &mut payload);
        let (code, reason) = match &payload[..] {
            [] => (None, ""),
            [_] => return None,
            [high, low, reason @ ..] => (
                Some(u16::from_be_bytes([*high, *low])),
                str::from_utf8(reason).ok()?,
            ),
        };
        // These are the codes that IANA's registry allows in a frame.
        match code {
            None | Some(1000..=1003 | 1007..=1014 | 3000..=4999) => {
                self.write(CLOSE, &[&payload], outgoing);
                self.can_write = false;
            }
            Some(_) => self.close(CloseCode::Protocol, "", outgoing),
        }
        let reason = printable(reason);
        Some(ConnectionEnd::Closed { code, reason })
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
            Ok(Message::Binary(bytes)) => self.inflate(bytes).unwrap_or_else(SocketEvent::Ended),
            Ok(Message::Text(text)) => SocketEvent::Text(text),
            Ok(_) => SocketEvent::Control,
            // A fragment counts toward the limits on floods like any other frame.
            Err(Error::Io(_)) => {
                return (self.frame_bytes_left == 0).then_some(SocketEvent::Control);
            }
            Err(error) => SocketEvent::Ended(error.into()),
        };
        // Queues the answer to a ping. Its error only says that the connection is over.
        let _ = self.context.flush(&mut buffers);
        Some(event)
    }

    /// Gives the event for a message that tungstenite took for binary.
    fn inflate(&mut self, bytes: Bytes) -> Result<SocketEvent, ConnectionEnd> {
        let (Some(kind), Some(compression)) = (self.compressed_kind.take(), &mut self.compression)
        else {
            return Ok(SocketEvent::Binary(bytes));
        };
        let message = compression.decompress(&bytes, self.max_message_bytes)?;
        Ok(match kind {
            Data::Text => {
                SocketEvent::Text(String::from_utf8(message).map_err(Error::from)?.into())
            }
            _ => SocketEvent::Binary(message.into()),
        })
    }

    /// Appends one frame. It borrows the parts, where tungstenite needs an owned message.
    pub fn write(&mut self, opcode: OpCode, parts: &[&[u8]], outgoing: &mut Vec<u8>) {
        if !self.can_write {
            return;
        }
        match (&mut self.compression, opcode) {
            (Some(compression), OpCode::Data(_)) => {
                let packed = compression.compress(&parts.concat());
                self.write_frame(opcode, true, &[&packed], outgoing);
            }
            _ => self.write_frame(opcode, false, parts, outgoing),
        }
    }

    #[inline]
    fn write_frame(&mut self, opcode: OpCode, rsv1: bool, parts: &[&[u8]], outgoing: &mut Vec<u8>) {
        let mask = self.masks.as_mut().map(|masks| masks.u32(..).to_ne_bytes());
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let header = FrameHeader {
            opcode,
            rsv1,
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
        let reason = &reason.as_bytes()[..reason.floor_char_boundary(MAX_REASON_BYTES)];
        self.write(CLOSE, &[&u16::from(code).to_be_bytes(), reason], outgoing);
        self.can_write = false;
    }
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
            assert!(rest.len() < 14 || rest[0] & 0xf == 8 && rest.len() < 14 + MAX_CONTROL_BYTES);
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

    /// How `frame` ends a client's connection when it comes byte by byte, and the client's answer.
    fn ending(frame: &[u8]) -> (ConnectionEnd, Vec<SocketEvent>) {
        let (mut client, mut answer) = (Framing::new(Role::Client, LIMITS), Vec::new());
        let mut start = 0;
        let event = (1..=frame.len()).find_map(|end| {
            let mut incoming = &frame[start..end];
            let event = client.parse(&mut incoming, &mut answer);
            start = end - incoming.len();
            event
        });
        let Some(SocketEvent::Ended(end)) = event else {
            panic!("{frame:?} gave {event:?}");
        };
        client.close(end.close_code().unwrap(), "", &mut answer);
        let (mut server, mut answer) = (Framing::new(Role::Server, LIMITS), &answer[..]);
        let events = std::iter::from_fn(|| server.parse(&mut answer, &mut Vec::new()));
        (end, events.collect())
    }

    fn closed(code: Option<u16>, reason: &str) -> ConnectionEnd {
        let reason = reason.into();
        ConnectionEnd::Closed { code, reason }
    }

    #[test]
    fn every_close_code_is_reported_as_it_came_and_echoed_if_it_is_allowed() {
        for code in 0..5100_u16 {
            let (end, answer) = ending(&[&[0x88, 3][..], &code.to_be_bytes(), b"x"].concat());
            assert_eq!(end, closed(Some(code), "x"));
            let is_allowed = code == 1014 || CloseCode::from(code).is_allowed();
            let expected = if is_allowed {
                end
            } else {
                closed(Some(1002), "")
            };
            assert_eq!(answer, [SocketEvent::Ended(expected)]);
        }
        assert_eq!(
            ending(b"\x88\x00").1,
            [SocketEvent::Ended(closed(None, ""))]
        );
    }

    #[test]
    fn a_bad_frame_is_answered_with_its_close_code() {
        for (frame, code) in [
            (&b"\x81\x01\xff"[..], 1007),
            (b"\x88\x03\x03\xe8\xff", 1007),
            (b"\x82\x7e\xff\xff", 1009),
            (b"\x83\x00", 1002),
            (b"\x88\x01x", 1002),
            (b"\x08\x00", 1002),
            (b"\x88\x80mask", 1002),
        ] {
            let expected = SocketEvent::Ended(closed(Some(code), ""));
            assert_eq!(ending(frame).1, [expected], "{frame:?}");
        }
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
