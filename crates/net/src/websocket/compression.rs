//! A client's side of the extension permessage-deflate (RFC 7692).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Inflate, InflateFlush, Status};

use super::event::ConnectionEnd;

/// The offer that most browsers make.
pub(crate) const OFFER: &str = "permessage-deflate; client_max_window_bits";
/// Every flush ends with these bytes, so they are left off the wire.
const FLUSH_TAIL: [u8; 4] = [0, 0, 0xff, 0xff];
const MAX_WINDOW_BITS: u8 = 15;
/// zlib has no window of 8 bits. With 9 it looks back at most 250 bytes, which fits in 8.
const MIN_WINDOW_BITS: u8 = 9;
/// A bot's messages are short, so a larger window or level would only cost memory.
const SEND_WINDOW_BITS: u8 = 12;
const SEND_MEMORY_LEVEL: i32 = 4;
const FIRST_INFLATE_BYTES: usize = 1024;

/// What a handshake agreed on for the messages that the client sends. Those of the server need no
/// setting, since an inflater that keeps the largest window reads them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeflateParameters {
    window_bits: u8,
    has_context_takeover: bool,
}

impl DeflateParameters {
    /// Reads the server's answer to [`OFFER`]. Returns `None` if the RFC forbids it.
    pub(crate) fn parse(answer: &str) -> Option<Self> {
        let mut parts = answer.split(';').map(str::trim);
        parts.next().filter(|name| *name == "permessage-deflate")?;
        let mut agreed = Self {
            window_bits: MAX_WINDOW_BITS,
            has_context_takeover: true,
        };
        let bits = |text: &str| {
            (8..=MAX_WINDOW_BITS).find(|bits| bits.to_string() == text.trim().trim_matches('"'))
        };
        let mut seen = Vec::new();
        for part in parts {
            let (name, value) = match part.split_once('=') {
                Some((name, value)) => (name.trim(), Some(bits(value)?)),
                None => (part, None),
            };
            match (name, value) {
                _ if seen.contains(&name) => return None,
                ("client_max_window_bits", Some(bits)) => agreed.window_bits = bits,
                ("client_no_context_takeover", None) => agreed.has_context_takeover = false,
                ("server_max_window_bits", Some(_)) | ("server_no_context_takeover", None) => {}
                _ => return None,
            }
            seen.push(name);
        }
        Some(agreed)
    }
}

/// Counts how servers answered the offer.
#[derive(Default)]
pub(crate) struct OfferCounts {
    made: AtomicU64,
    declined: AtomicU64,
}

impl OfferCounts {
    pub(crate) fn add(&self, is_accepted: bool) {
        self.made.fetch_add(1, Relaxed);
        self.declined.fetch_add((!is_accepted).into(), Relaxed);
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let (declined, made) = (self.declined.load(Relaxed), self.made.load(Relaxed));
        (declined > 0).then(|| {
            format!(
                "the server declined compression on {declined} of {made} connections, so they ran \
                 without its cost; turn on permessage-deflate there, or unset \
                 `connection.compression`"
            )
        })
    }
}

/// One connection's compressor and decompressor.
pub(crate) struct MessageCompression {
    deflate: Deflate,
    inflate: Inflate,
    has_context_takeover: bool,
}

impl MessageCompression {
    pub(crate) fn new(agreed: DeflateParameters) -> Self {
        let window_bits = agreed.window_bits.clamp(MIN_WINDOW_BITS, SEND_WINDOW_BITS);
        Self {
            deflate: Deflate::new_with_config(DeflateConfig {
                // A negative size asks for a stream without zlib's header.
                window_bits: -i32::from(window_bits),
                mem_level: SEND_MEMORY_LEVEL,
                ..DeflateConfig::default()
            }),
            inflate: Inflate::new(false, MAX_WINDOW_BITS),
            has_context_takeover: agreed.has_context_takeover,
        }
    }

    pub(crate) fn compress(&mut self, message: &[u8]) -> Vec<u8> {
        // zlib writes nothing for a second flush in a row, and the RFC asks for an empty block.
        if message.is_empty() {
            return vec![0];
        }
        if !self.has_context_takeover {
            self.deflate.reset();
        }
        // No byte takes over nine bits, so one call always has room.
        let mut packed = vec![0; message.len() + message.len() / 4 + 64];
        let before = self.deflate.total_out();
        (self.deflate)
            .compress(message, &mut packed, DeflateFlush::SyncFlush)
            .expect("any bytes can be compressed");
        packed.truncate((self.deflate.total_out() - before) as usize - FLUSH_TAIL.len());
        packed
    }

    /// Stops as soon as the message has grown beyond `max_bytes`.
    pub(crate) fn decompress(
        &mut self,
        packed: &[u8],
        max_bytes: usize,
    ) -> Result<Vec<u8>, ConnectionEnd> {
        let (packed, mut message) = ([packed, &FLUSH_TAIL].concat(), Vec::new());
        let (first_in, first_out) = (self.inflate.total_in(), self.inflate.total_out());
        loop {
            let (read, written) = ((self.inflate.total_in() - first_in) as usize, message.len());
            let room = (2 * written).max(FIRST_INFLATE_BYTES).min(max_bytes + 1);
            message.resize(room, 0);
            let (input, output) = (&packed[read..], &mut message[written..]);
            let status = (self.inflate).decompress(input, output, InflateFlush::SyncFlush);
            let status = status.map_err(|_| ConnectionEnd::Malformed {
                code: CloseCode::Invalid,
                why: "a compressed message could not be inflated".into(),
            })?;
            message.truncate((self.inflate.total_out() - first_out) as usize);
            if message.len() > max_bytes {
                return Err(ConnectionEnd::Oversized);
            } else if status == Status::StreamEnd {
                // A sender may end a message with a final block, and begin a new stream.
                self.inflate.reset(false);
                return Ok(message);
            } else if message.len() < room {
                return Ok(message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::tungstenite::protocol::Role;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    use super::*;
    use crate::{ConnectionLimits, Framing, SocketEvent};

    fn agreed(parameters: &str) -> Option<DeflateParameters> {
        DeflateParameters::parse(&format!("permessage-deflate{parameters}"))
    }

    fn client() -> Framing {
        Framing::new(Role::Client, ConnectionLimits::default()).with_compression(agreed(""))
    }

    /// The messages and the end that a client reads, when `frames` come byte by byte.
    fn events(frames: &[u8]) -> Vec<SocketEvent> {
        let (mut client, mut start, mut events) = (client(), 0, Vec::new());
        for end in 1..=frames.len() {
            let mut incoming = &frames[start..end];
            events.extend(client.parse(&mut incoming, &mut Vec::new()));
            start = end - incoming.len();
            if matches!(events.last(), Some(SocketEvent::Ended(_))) {
                break;
            }
        }
        events.retain(|event| *event != SocketEvent::Control);
        events
    }

    #[test]
    fn only_an_answer_that_the_rfc_allows_is_accepted() {
        let all = "; server_no_context_takeover; client_no_context_takeover; \
                   server_max_window_bits=8; client_max_window_bits=\"10\"";
        let expected = DeflateParameters {
            window_bits: 10,
            has_context_takeover: false,
        };
        assert_eq!(agreed(all), Some(expected));
        for bad in [
            "-x",
            "; other",
            "; client_max_window_bits",
            "; client_max_window_bits=16",
            "; server_max_window_bits=08",
            "; server_no_context_takeover=9",
            "; client_no_context_takeover; client_no_context_takeover",
            ",permessage-deflate",
        ] {
            assert_eq!(agreed(bad), None, "{bad}");
        }
    }

    #[test]
    fn reads_a_message_in_every_form_that_the_rfc_shows() {
        let frames: [&[u8]; 7] = [
            b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00",
            // It is not compressed, and so leaves the window alone.
            b"\x81\x05Hello",
            // It refers to the first.
            b"\xc1\x05\xf2\x00\x11\x00\x00",
            // Two fragments, with a ping between them.
            b"\x41\x03\xf2\x48\xcd\x89\x00\x80\x04\xc9\xc9\x07\x00",
            // A final block, a stored block, and two blocks.
            b"\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00",
            b"\xc1\x0b\x00\x05\x00\xfa\xffHello\x00",
            b"\xc1\x0d\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00",
        ];
        let hello = SocketEvent::Text("Hello".into());
        assert_eq!(events(&frames.concat()), vec![hello; 7]);
    }

    #[test]
    fn a_bad_compressed_frame_ends_the_connection_with_its_code() {
        let bomb = MessageCompression::new(agreed("").unwrap()).compress(&vec![0; (1 << 20) + 1]);
        let bomb = [&b"\xc2\x7e"[..], &(bomb.len() as u16).to_be_bytes(), &bomb].concat();
        for (frames, code) in [
            (&bomb[..], CloseCode::Size),
            (b"\xc2\x02\xff\xff", CloseCode::Invalid),
            (b"\xc1\x07\x00\x01\x00\xfe\xff\xff\x00", CloseCode::Invalid),
            (b"\xc9\x00", CloseCode::Protocol),
            (b"\x41\x01\xf2\xc0\x01\x00", CloseCode::Protocol),
        ] {
            let [SocketEvent::Ended(end)] = &events(frames)[..] else {
                panic!("{frames:?} was accepted");
            };
            assert_eq!(end.close_code(), Some(code), "{end:?}");
        }
    }

    #[test]
    fn the_context_is_taken_over_only_if_that_was_agreed() {
        for (parameters, is_shorter) in [("", true), ("; client_no_context_takeover", false)] {
            let mut sender = MessageCompression::new(agreed(parameters).unwrap());
            let [first, second] = [(); 2].map(|()| sender.compress(b"a move to the left"));
            assert_eq!(second.len() < first.len(), is_shorter);
        }
    }

    #[test]
    fn any_message_up_to_the_limit_comes_back_whole() {
        let mut rng = fastrand::Rng::with_seed(1);
        for parameters in ["", "; client_max_window_bits=8"] {
            let mut both = MessageCompression::new(agreed(parameters).unwrap());
            for length in [0, 0, 1, 1023, 1024, 1025, 0, 2048, 70_000, 1 << 20] {
                for highest in [0, 255] {
                    let message: Vec<_> = (0..length).map(|_| rng.u8(..=highest)).collect();
                    let packed = both.compress(&message);
                    assert!(both.decompress(&packed, 1 << 20) == Ok(message), "{length}");
                }
            }
        }
    }

    #[test]
    fn data_frames_are_marked_as_compressed_and_others_are_not() {
        let (mut client, mut text, mut close) = (client(), Vec::new(), Vec::new());
        client.write(OpCode::Data(Data::Text), &[b"a"], &mut text);
        client.close(CloseCode::Normal, "", &mut close);
        assert_eq!((text[0], close[0]), (0xc1, 0x88));
    }
}
