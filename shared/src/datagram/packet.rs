//! The bytes of one datagram. Numbers are little-endian.

use lagswarm_metrics::DisconnectReason;
use strum::{AsRefStr, FromRepr, VariantArray};

/// No datagram is longer, so none is split on its way.
pub const MAX_DATAGRAM_BYTES: usize = 1200;
/// The version of these packets, apart from that of the messages in them.
pub const DATAGRAM_VERSION: u64 = 1;

/// The length of a data packet that holds no message: its header and its checksum.
pub const KEEP_ALIVE_BYTES: usize = 21 + 4;
pub(super) const PAYLOAD_BYTES: usize = MAX_DATAGRAM_BYTES - KEEP_ALIVE_BYTES;
pub(super) const FRAGMENT_HEADER_BYTES: usize = 4;
/// The key of the packets that come before a connection has its own.
const HANDSHAKE_KEY: u32 = 0x4C47_5357;
const DATA: u8 = 6;
const CLOSE: u8 = 7;

/// Why a datagram was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Discard {
    /// It is not one of ours, or was cut short or changed.
    Malformed,
    /// It belongs to no connection of its sender.
    Foreign,
    /// It has come before, or is too old to tell.
    Replayed,
}

/// Where a server keeps a connection. It is 0 until the connection is accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route(pub u32);

impl Route {
    /// The offset of the worker's number in every datagram, for the kernel to steer by.
    pub const WORKER_OFFSET: u32 = 1;

    /// `slot` must be below 2^24.
    pub fn new(worker: u8, slot: u32) -> Self {
        Self(slot << 8 | u32::from(worker))
    }

    /// The server's thread.
    pub fn worker(self) -> u8 {
        self.0 as u8
    }

    /// The connection's number in that thread.
    pub fn slot(self) -> u32 {
        self.0 >> 8
    }

    /// Reads the route of a data or close packet, without checking the rest.
    #[inline]
    pub fn of_connected(datagram: &[u8]) -> Option<Self> {
        let [DATA | CLOSE, rest @ ..] = datagram else {
            return None;
        };
        Some(Self(u32::from_le_bytes(*rest.first_chunk()?)))
    }
}

/// What the server gave one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// It stands in every packet.
    pub route: Route,
    /// It starts every checksum, and is never sent again.
    pub key: u32,
}

/// The packets of the handshake, each with the meaning of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum HandshakeStep {
    /// From the client: its version.
    Hello = 1,
    /// From the server: a cookie that only this address can know.
    Challenge,
    /// From the client: that cookie.
    Connect,
    /// From the server: the connection's key.
    Accept,
    /// From the server: the code of a reason.
    Refuse,
}

/// They all have one length, so no answer is larger than its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandshakePacket {
    /// Which packet it is.
    pub step: HandshakeStep,
    /// It is 0, except in `Accept`.
    pub route: Route,
    /// The client chooses it, and the server echoes it.
    pub nonce: u64,
    /// Its meaning depends on the step.
    pub value: u64,
}

/// A piece of an unreliable message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FragmentHeader {
    /// The message's number, which wraps around.
    pub(super) message: u16,
    pub(super) index: u8,
    pub(super) count: u8,
}

/// What the packets of an open connection carry. Its numbers are the low 32 bits of counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataPacket<'a> {
    pub(super) sequence: u32,
    /// How many reliable bytes its sender has received without a gap.
    pub(super) acknowledged: u32,
    /// How many bytes after those it knows to be missing.
    pub(super) missing: u16,
    /// Where `reliable` starts among all reliable bytes.
    pub(super) offset: u32,
    pub(super) reliable: &'a [u8],
    pub(super) fragment: Option<(FragmentHeader, &'a [u8])>,
}

/// A packet of an open connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    /// Messages and acknowledgements.
    Data(DataPacket<'a>),
    /// The end of the connection. A client's goodbye has no reason.
    Close(Option<DisconnectReason>),
}

impl HandshakePacket {
    /// Reads one.
    ///
    /// # Errors
    /// The datagram is anything else.
    pub fn decode(datagram: &[u8]) -> Result<Self, Discard> {
        let read = || {
            let (kind, route, mut rest) = open(datagram, HANDSHAKE_KEY)?;
            let packet = Self {
                step: HandshakeStep::from_repr(kind)?,
                route,
                nonce: u64::from_le_bytes(take(&mut rest)?),
                value: u64::from_le_bytes(take(&mut rest)?),
            };
            rest.is_empty().then_some(packet)
        };
        read().ok_or(Discard::Malformed)
    }

    /// Replaces the contents of `buffer` with it.
    pub fn encode(self, buffer: &mut Vec<u8>) -> &[u8] {
        begin(self.step as u8, self.route, buffer);
        buffer.extend(self.nonce.to_le_bytes());
        buffer.extend(self.value.to_le_bytes());
        seal(HANDSHAKE_KEY, buffer)
    }

    /// The server's answer to this packet.
    pub fn answer(self, step: HandshakeStep, route: Route, value: u64) -> Self {
        Self {
            step,
            route,
            value,
            ..self
        }
    }

    /// The server's refusal of this packet.
    pub fn refusal(self, reason: DisconnectReason) -> Self {
        self.answer(
            HandshakeStep::Refuse,
            Route::default(),
            reason_code(reason).into(),
        )
    }
}

impl Session {
    /// Reads a packet of this connection.
    ///
    /// # Errors
    /// The datagram is anything else.
    #[inline]
    pub fn decode(self, datagram: &[u8]) -> Result<Packet<'_>, Discard> {
        match Route::of_connected(datagram) {
            Some(route) if route != self.route => return Err(Discard::Foreign),
            _ => {}
        }
        let packet = match open(datagram, self.key) {
            Some((DATA, _, rest)) => DataPacket::decode(rest).map(Packet::Data),
            Some((CLOSE, _, [0])) => Some(Packet::Close(None)),
            Some((CLOSE, _, &[code])) => reason_of(code.into()).map(|it| Packet::Close(Some(it))),
            _ => None,
        };
        packet.ok_or(Discard::Malformed)
    }

    /// Replaces the contents of `buffer` with a close packet.
    pub fn encode_close(self, reason: Option<DisconnectReason>, buffer: &mut Vec<u8>) -> &[u8] {
        begin(CLOSE, self.route, buffer);
        buffer.push(reason.map_or(0, reason_code));
        seal(self.key, buffer)
    }

    /// Replaces the contents of `buffer` with a data packet.
    #[inline]
    pub(super) fn encode_data<'a>(self, data: DataPacket<'_>, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        begin(DATA, self.route, buffer);
        for number in [data.sequence, data.acknowledged, data.offset] {
            buffer.extend(number.to_le_bytes());
        }
        buffer.extend(data.missing.to_le_bytes());
        buffer.extend((data.reliable.len() as u16).to_le_bytes());
        buffer.extend_from_slice(data.reliable);
        if let Some((header, bytes)) = data.fragment {
            buffer.extend(header.message.to_le_bytes());
            buffer.extend([header.index, header.count]);
            buffer.extend_from_slice(bytes);
        }
        seal(self.key, buffer)
    }
}

impl<'a> DataPacket<'a> {
    #[inline]
    fn decode(mut rest: &'a [u8]) -> Option<Self> {
        let mut number = || take(&mut rest).map(u32::from_le_bytes);
        let (sequence, acknowledged, offset) = (number()?, number()?, number()?);
        let missing = u16::from_le_bytes(take(&mut rest)?);
        let length = u16::from_le_bytes(take(&mut rest)?);
        let reliable = rest.split_off(..usize::from(length))?;
        let fragment = match *rest {
            [] => None,
            [low, high, index, count, ref bytes @ ..] if index < count => {
                let message = u16::from_le_bytes([low, high]);
                Some((
                    FragmentHeader {
                        message,
                        index,
                        count,
                    },
                    bytes,
                ))
            }
            _ => return None,
        };
        Some(Self {
            sequence,
            acknowledged,
            missing,
            offset,
            reliable,
            fragment,
        })
    }
}

fn reason_code(reason: DisconnectReason) -> u8 {
    reason as u8 + 1
}

pub(super) fn reason_of(code: u64) -> Option<DisconnectReason> {
    let mut reasons = DisconnectReason::VARIANTS.iter().copied();
    reasons.find(|&reason| u64::from(reason_code(reason)) == code)
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[inline]
fn checksum(key: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(key);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

#[inline]
fn begin(kind: u8, route: Route, buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.push(kind);
    buffer.extend(route.0.to_le_bytes());
}

#[inline]
fn seal(key: u32, buffer: &mut Vec<u8>) -> &[u8] {
    buffer.extend(checksum(key, buffer));
    buffer
}

/// Checks a datagram, and returns its kind, its route and its body.
#[inline]
fn open(datagram: &[u8], key: u32) -> Option<(u8, Route, &[u8])> {
    let (mut rest, check) = datagram.split_last_chunk()?;
    if datagram.len() > MAX_DATAGRAM_BYTES || *check != checksum(key, rest) {
        return None;
    }
    let [kind] = take(&mut rest)?;
    Some((kind, Route(u32::from_le_bytes(take(&mut rest)?)), rest))
}
