//! Reads the commands in one of ENet's datagrams.

use std::borrow::Cow;
use std::cell::RefCell;

use rusty_enet::{Compressor, MTU_MAX, RangeCoder};

use crate::driver::EnetOptions;

const HAS_SENT_TIME: u8 = 0x80;
const IS_COMPRESSED: u8 = 0x40;
const NEEDS_ACK: u8 = 0x80;
/// The length of each command without its payload, by its number.
const COMMAND_BYTES: [usize; 13] = [0, 8, 48, 44, 8, 4, 6, 8, 24, 8, 12, 16, 24];
/// The first command of each side, which asks for the connection or grants it.
pub(super) const HANDSHAKE: CommandId = (0xff, 1);

// A range coder takes 64 KiB and keeps nothing between datagrams, so a thread's bots share one.
thread_local! {
    static RANGE_CODER: RefCell<RangeCoder> = RefCell::default();
}

pub(super) struct SharedRangeCoder;

impl Compressor for SharedRangeCoder {
    fn compress(&mut self, parts: &[&[u8]], limit: usize, out: &mut [u8]) -> usize {
        RANGE_CODER.with_borrow_mut(|coder| coder.compress(parts, limit, out))
    }

    fn decompress(&mut self, bytes: &[u8], out: &mut [u8]) -> usize {
        RANGE_CODER.with_borrow_mut(|coder| coder.decompress(bytes, out))
    }
}

/// A reliable command's channel and sequence number.
pub(super) type CommandId = (u8, u16);

#[derive(Clone, Copy)]
pub(super) struct Command<'a> {
    pub(super) id: CommandId,
    pub(super) needs_ack: bool,
    pub(super) kind: CommandKind,
    pub(super) payload: &'a [u8],
    pub(super) fragment: Option<Fragment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandKind {
    /// It acknowledges the command with its id.
    Ack,
    Disconnect,
    OtherControl,
    Data(MessageOrder),
}

/// A message's place in its channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MessageOrder {
    /// Each fragment of a message has a number of its own.
    Reliable {
        number: u16,
        is_last: bool,
    },
    /// `after` is the number of the last reliable command before it.
    Unreliable {
        after: u16,
        number: u16,
    },
    Unsequenced {
        group: u16,
    },
}

/// Where a payload belongs in a longer message.
#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub(super) offset: usize,
    pub(super) message_len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    /// The range coder has compressed it, and this connection has no compression.
    Compressed,
    /// It is compressed in a way that the range coder cannot undo.
    OtherCompression,
    Malformed,
}

/// A datagram's commands, which are all whole. rusty_enet is given no other datagram, because it
/// reads beyond the end of a compressed one that is shorter than its header.
pub(super) struct EnetDatagram<'a>(Cow<'a, [u8]>);

impl<'a> EnetDatagram<'a> {
    pub(super) fn read(bytes: &'a [u8], options: &EnetOptions) -> Result<Self, Unreadable> {
        let flags = *bytes.first().ok_or(Unreadable::Malformed)?;
        let header = 2 + 2 * usize::from(flags & HAS_SENT_TIME != 0);
        let body = bytes.get(header + 4 * usize::from(options.checksum)..);
        let body = body.filter(|it| !it.is_empty() && bytes.len() <= MTU_MAX);
        let body = body.ok_or(Unreadable::Malformed)?;
        if flags & IS_COMPRESSED == 0 {
            return Self::checked(body.into()).ok_or(Unreadable::Malformed);
        }
        // A client is its server's peer number 0, and other bytes seldom begin like that.
        let is_for_client = flags & 0x0f == 0 && bytes[1] == 0;
        let mut plain = [0; MTU_MAX];
        let len = SharedRangeCoder.decompress(body, &mut plain);
        match Self::checked(plain[..len].to_vec().into()) {
            Some(datagram) if options.compression => Ok(datagram),
            _ if !is_for_client => Err(Unreadable::Malformed),
            Some(_) => Err(Unreadable::Compressed),
            None => Err(Unreadable::OtherCompression),
        }
    }

    fn checked(body: Cow<'a, [u8]>) -> Option<Self> {
        let mut rest = &*body;
        take_command(&mut rest)?;
        while !rest.is_empty() {
            take_command(&mut rest)?;
        }
        Some(Self(body))
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = Command<'_>> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || take_command(&mut rest))
    }
}

fn take_command<'a>(rest: &mut &'a [u8]) -> Option<Command<'a>> {
    use MessageOrder::*;
    let number = rest.first()? & 0x0f;
    let len = COMMAND_BYTES.get(usize::from(number))?;
    let fields = rest.split_off(..*len).filter(|it| !it.is_empty())?;
    let short = |at: usize| u16::from_be_bytes([fields[at], fields[at + 1]]);
    let long = |at: usize| usize::from(short(at)) << 16 | usize::from(short(at + 2));
    let mut sequence = short(2);
    let unreliable = |number| Unreliable {
        after: short(2),
        number,
    };
    let reliable = |is_last| Reliable {
        number: short(2),
        is_last,
    };
    let (kind, payload_len) = match number {
        1 => {
            sequence = short(4);
            (CommandKind::Ack, 0)
        }
        4 => (CommandKind::Disconnect, 0),
        6 => (CommandKind::Data(reliable(true)), short(4)),
        7 | 12 => (CommandKind::Data(unreliable(short(4))), short(6)),
        8 => {
            let is_last = long(12).checked_add(1) == Some(long(8));
            (CommandKind::Data(reliable(is_last)), short(6))
        }
        9 => (CommandKind::Data(Unsequenced { group: short(4) }), short(6)),
        _ => (CommandKind::OtherControl, 0),
    };
    let payload = rest.split_off(..payload_len.into())?;
    let fragment = matches!(number, 8 | 12).then(|| Fragment {
        message_len: long(16),
        offset: long(20),
    });
    if let Some(it) = fragment
        && !(1..=it.message_len.saturating_sub(it.offset)).contains(&payload.len())
    {
        return None;
    }
    Some(Command {
        id: (fields[1], sequence),
        needs_ack: fields[0] & NEEDS_ACK != 0,
        kind,
        payload,
        fragment,
    })
}

impl Command<'_> {
    /// Whether it holds a message, or part of one, that is never sent again.
    pub(super) fn is_sent_once(&self) -> bool {
        matches!(self.kind, CommandKind::Data(order) if !matches!(order, MessageOrder::Reliable { .. }))
    }
}
