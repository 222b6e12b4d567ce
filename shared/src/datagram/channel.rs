//! One end of an open connection.

use super::fragments::{self, FRAGMENT_BYTES, MAX_FRAGMENTS, Reassembly};
use super::packet::{
    DataPacket, Discard, FRAGMENT_HEADER_BYTES, FragmentHeader, PAYLOAD_BYTES, Session,
};
use super::reliable::{BacklogFull, ReliableReceiver, ReliableSender, next_message, widen};

/// Turns messages into datagrams and back. It has no timer: its owner flushes it at an even rate.
#[derive(Debug, Default)]
pub struct Channel {
    sender: ReliableSender,
    receiver: ReliableReceiver,
    reassembly: Option<Box<Reassembly>>,
    /// How many datagrams and unreliable messages it has sent. Both are numbered from 1.
    sequence: u32,
    unreliable_sent: u16,
    newest_unreliable: u16,
    /// The newest datagram received, and a bit for it and each of the 63 before it.
    newest: u64,
    seen: u64,
}

/// The messages that one datagram completed. The reliable ones come first.
#[derive(Clone, Debug, Default)]
pub struct Messages<'a> {
    reliable: &'a [u8],
    unreliable: Option<&'a [u8]>,
    /// How many unreliable messages went missing just before this datagram's.
    pub missed: u16,
}

impl<'a> Messages<'a> {
    /// Just this message, for a transport that needs no channel.
    #[inline]
    pub fn one(message: &'a [u8]) -> Self {
        Self {
            unreliable: Some(message),
            ..Self::default()
        }
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        next_message(&mut self.reliable).or_else(|| self.unreliable.take())
    }
}

impl Channel {
    /// Queues a reliable message, made of `parts` end to end.
    ///
    /// # Errors
    /// It does not fit, so the connection must end.
    #[inline]
    pub fn queue(&mut self, parts: &[&[u8]]) -> Result<(), BacklogFull> {
        self.sender.push(parts)
    }

    /// The reliable bytes that are not acknowledged yet.
    #[inline]
    pub fn backlog(&self) -> &[u8] {
        &self.sender.backlog
    }

    /// Sends an acknowledgement, the new reliable messages with some repeats, and `unreliable` unless
    /// it is empty. That must fit in 32 datagrams. `buffer` is scratch space.
    #[inline]
    pub fn flush(
        &mut self,
        session: Session,
        unreliable: &[u8],
        buffer: &mut Vec<u8>,
        mut send: impl FnMut(&[u8]),
    ) {
        let count = unreliable.len().div_ceil(FRAGMENT_BYTES);
        assert!(count <= MAX_FRAGMENTS.into(), "no snapshot is this long");
        self.unreliable_sent = self.unreliable_sent.wrapping_add((count > 0).into());
        let (message, count) = (self.unreliable_sent, count as u8);
        let header = |index| FragmentHeader {
            message,
            index,
            count,
        };
        let mut fragments = (0..count)
            .map(header)
            .zip(unreliable.chunks(FRAGMENT_BYTES));
        let last = fragments.next_back();
        let (acknowledged, missing) = (self.receiver.received as u32, self.receiver.missing());
        let mut write = |(offset, reliable): (u64, &[u8]), fragment| {
            self.sequence = self.sequence.wrapping_add(1);
            let data = DataPacket {
                sequence: self.sequence,
                acknowledged,
                missing,
                offset: offset as u32,
                reliable,
                fragment,
            };
            send(session.encode_data(data, buffer));
        };
        let taken = last.map_or(0, |(_, bytes)| FRAGMENT_HEADER_BYTES + bytes.len());
        let plan = self.sender.plan(PAYLOAD_BYTES - taken);
        for range in [plan.repair, plan.overflow] {
            for start in range.clone().step_by(PAYLOAD_BYTES) {
                let end = range.end.min(start + PAYLOAD_BYTES as u64);
                write(self.sender.piece(start..end), None);
            }
        }
        fragments.for_each(|fragment| write((plan.newest.start, &[]), Some(fragment)));
        write(self.sender.piece(plan.newest), last);
    }

    /// Takes a packet from the other end. The messages may lie in `buffer`.
    ///
    /// # Errors
    /// The packet was dropped, and has changed nothing.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        data: DataPacket<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Messages<'a>, Discard> {
        let acknowledged = widen(data.acknowledged, self.sender.acknowledged);
        let is_possible = |(header, bytes)| fragments::is_possible(header, bytes);
        if acknowledged > self.sender.end() || !data.fragment.is_none_or(is_possible) {
            return Err(Discard::Malformed);
        }
        self.mark_seen(widen(data.sequence, self.newest))?;
        self.sender.acknowledge(acknowledged);
        self.sender.gap_end = acknowledged + u64::from(data.missing);
        let offset = widen(data.offset, self.receiver.received);
        self.receiver.receive(offset, data.reliable, buffer);
        let reliable_bytes = buffer.len();
        let Some((header, bytes)) = data.fragment else {
            return Ok(Messages {
                reliable: buffer,
                ..Messages::default()
            });
        };
        let mut unreliable = (header.count == 1).then_some(bytes);
        if header.count > 1
            && let Some(whole) = self.reassembly.get_or_insert_default().add(header, bytes)
        {
            buffer.extend_from_slice(whole);
        }
        let (reliable, joined) = buffer.split_at(reliable_bytes);
        if !joined.is_empty() {
            unreliable = Some(joined);
        }
        let ahead = header.message.wrapping_sub(self.newest_unreliable) as i16;
        let mut missed = 0;
        if unreliable.is_some() && ahead > 0 {
            (self.newest_unreliable, missed) = (header.message, ahead as u16 - 1);
        }
        Ok(Messages {
            reliable,
            unreliable,
            missed,
        })
    }

    #[inline]
    fn mark_seen(&mut self, sequence: u64) -> Result<(), Discard> {
        if sequence > self.newest {
            self.seen = self.seen.unbounded_shl((sequence - self.newest) as u32);
            self.newest = sequence;
        }
        let bit = 1_u64.unbounded_shl((self.newest - sequence) as u32);
        if bit == 0 || self.seen & bit != 0 {
            return Err(Discard::Replayed);
        }
        self.seen |= bit;
        Ok(())
    }
}
