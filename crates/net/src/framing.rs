//! WebSocket frames to and from memory.
//!
//! Nearly every message is one whole frame within one read, and is taken straight from there. The
//! rest goes to tungstenite, one frame at a time, so that its buffer is empty between frames. That
//! buffer belongs to the connection, and among thousands it is never in the cache.

use std::io::{self, Cursor, ErrorKind, Read, Write};

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketContext};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::{CloseCode, End, Event, Limits, printable};

/// A Close frame holds 125 bytes, two of them its code.
const MAX_REASON_BYTES: usize = 123;

pub(crate) struct Framing {
    context: Box<WebSocketContext>,
    /// A client masks what it sends.
    masks: Option<fastrand::Rng>,
    max_message_bytes: usize,
    /// What tungstenite has yet to get of the frame that it is reading.
    owed: u64,
    is_in_fragments: bool,
    can_write: bool,
}

/// What tungstenite sees of the world: memory on both sides, so it never makes a system call.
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

impl Framing {
    pub(crate) fn new(role: Role, limits: Limits) -> Self {
        let seed = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self {
            context: Box::new(WebSocketContext::new(role, Some(limits.config()))),
            masks: (role == Role::Client).then(|| fastrand::Rng::with_seed(seed())),
            max_message_bytes: limits.max_message_bytes,
            owed: 0,
            is_in_fragments: false,
            can_write: true,
        }
    }

    /// Takes the next event off `incoming`. With `None`, at most the start of a header is left.
    pub(crate) fn parse(&mut self, incoming: &mut &[u8], outgoing: &mut Vec<u8>) -> Option<Event> {
        while !incoming.is_empty() {
            if self.owed == 0 {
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
                        self.owed = length.saturating_add(cursor.position());
                    }
                    Err(error) => return Some(Event::Ended(malformed(&error))),
                }
            }
            if let Some(event) = self.feed(incoming, outgoing) {
                return Some(event);
            }
        }
        None
    }

    /// `None` for anything unusual, whether it is allowed or not.
    fn whole_message(&self, header: &FrameHeader, length: u64, body: &[u8]) -> Option<Event> {
        let is_plain = header.is_final && !(header.rsv1 || header.rsv2 || header.rsv3);
        let is_expected = !self.is_in_fragments && header.mask.is_some() == self.masks.is_none();
        if !is_plain || !is_expected || length > self.max_message_bytes as u64 {
            return None;
        }
        let mut payload = body.get(..length as usize)?.to_vec();
        apply(header.mask, &mut payload);
        match header.opcode {
            OpCode::Data(Data::Binary) => Some(Event::Binary(payload.into())),
            OpCode::Data(Data::Text) => Some(Event::Text(String::from_utf8(payload).ok()?.into())),
            _ => None,
        }
    }

    /// Gives tungstenite what there is of its frame.
    #[cold]
    fn feed(&mut self, incoming: &mut &[u8], outgoing: &mut Vec<u8>) -> Option<Event> {
        let (share, rest) = incoming.split_at(self.owed.min(incoming.len() as u64) as usize);
        *incoming = rest;
        self.owed -= share.len() as u64;
        let mut buffers = Buffers {
            incoming: share,
            outgoing,
        };
        let event = match self.context.read(&mut buffers) {
            Ok(Message::Binary(bytes)) => Event::Binary(bytes),
            Ok(Message::Text(text)) => Event::Text(text),
            Ok(Message::Close(frame)) => Event::Ended(End::Closed {
                code: frame.as_ref().map(|frame| frame.code.into()),
                reason: frame
                    .map(|frame| printable(&frame.reason))
                    .unwrap_or_default(),
            }),
            Ok(_) => Event::Control,
            // A fragment counts toward the limits on floods like any other frame.
            Err(Error::Io(_)) => return (self.owed == 0).then_some(Event::Control),
            Err(Error::Capacity(_)) => Event::Ended(End::Oversized),
            Err(error) => Event::Ended(malformed(&error)),
        };
        // Queues the answer to a ping or a Close frame. Its error only says that the connection is over.
        let _ = self.context.flush(&mut buffers);
        self.can_write = self.context.can_write();
        Some(event)
    }

    /// Adds a frame straight from borrowed parts; tungstenite's own way allocates for each.
    pub(crate) fn write(&mut self, opcode: OpCode, parts: &[&[u8]], outgoing: &mut Vec<u8>) {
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
        parts
            .iter()
            .for_each(|part| outgoing.extend_from_slice(part));
        apply(mask, &mut outgoing[start..]);
    }

    /// Adds a Close frame, unless one has been sent.
    pub(crate) fn close(&mut self, code: CloseCode, reason: &str, outgoing: &mut Vec<u8>) {
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
        let mut buffers = Buffers {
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

fn malformed(error: &Error) -> End {
    End::Malformed(printable(&error.to_string()))
}

fn apply(mask: Option<[u8; 4]>, payload: &mut [u8]) {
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

    const LIMITS: Limits = Limits {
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
    fn by_tungstenite(role: Role, incoming: &[u8]) -> (Vec<Event>, bool) {
        let mut context = WebSocketContext::new(role, Some(LIMITS.config()));
        let mut buffers = Buffers {
            incoming,
            outgoing: &mut Vec::new(),
        };
        let mut events = Vec::new();
        loop {
            events.push(match context.read(&mut buffers) {
                Ok(Message::Binary(bytes)) => Event::Binary(bytes),
                Ok(Message::Text(text)) => Event::Text(text),
                Err(Error::Io(_)) => return (events, false),
                Ok(Message::Close(_)) | Err(_) => return (events, true),
                Ok(Message::Ping(_)) => Event::Control,
                Ok(_) => continue,
            });
        }
    }

    fn in_random_pieces(role: Role, mut stream: &[u8], rng: &mut Rng) -> (Vec<Event>, bool) {
        let (mut framing, mut events, mut held) =
            (Framing::new(role, LIMITS), Vec::new(), Vec::new());
        while !stream.is_empty() {
            let length = (1 + (rng.usize(..8000) >> rng.u8(..13))).min(stream.len());
            held.extend(stream.split_off(..length).unwrap());
            let (mut rest, mut answer) = (held.as_slice(), Vec::new());
            while let Some(event) = framing.parse(&mut rest, &mut answer) {
                let was_answered = !std::mem::take(&mut answer).is_empty();
                match event {
                    Event::Ended(_) => return (events, true),
                    // tungstenite tells of no fragment.
                    Event::Control if !was_answered => {}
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
        let mut expected = vec![Event::Control; 3];
        expected.push(Event::Text("ab".into()));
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
