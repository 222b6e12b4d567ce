//! Reliable messages, as one stream of bytes in which each follows its length as a `u16`.

use std::mem::{replace, take};
use std::ops::Range;

use super::packet::PAYLOAD_BYTES;

/// The most bytes that wait for an acknowledgement, or for a gap before them to fill.
const WINDOW_BYTES: usize = 256 << 10;
/// The most separate pieces that wait for a gap to fill. The sender repeats those left out.
const MAX_EARLY_PIECES: usize = 64;
/// A datagram repeats this many bytes, which are about six inputs. Repeating all that is
/// unacknowledged would keep a narrow link full once it has fallen behind.
const REPEATED_BYTES: u64 = 128;
/// After a burst, a buffer shrinks back to this many bytes.
const KEPT_CAPACITY: usize = 1024;

/// The peer has left too much unacknowledged, or a message is over 65,535 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BacklogFull;

/// Returns the count nearest to `near` that has these low 32 bits.
#[inline]
pub(super) fn widen(low: u32, near: u64) -> u64 {
    near.saturating_add_signed((low.wrapping_sub(near as u32) as i32).into())
}

#[derive(Debug, Default)]
pub(super) struct ReliableSender {
    /// Where `backlog` starts in the stream.
    pub(super) acknowledged: u64,
    pub(super) backlog: Vec<u8>,
    /// Where the bytes start that have never been sent.
    unsent: u64,
    /// The end of the gap that the peer has reported since the last flush.
    pub(super) gap_end: u64,
    /// Where the next piece of a long gap starts.
    cursor: u64,
}

impl ReliableSender {
    pub(super) fn push(&mut self, parts: &[&[u8]]) -> Result<(), BacklogFull> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let prefix = u16::try_from(length).map_err(|_| BacklogFull)?;
        if self.backlog.len() + 2 + length > WINDOW_BYTES {
            return Err(BacklogFull);
        }
        self.backlog.extend(prefix.to_le_bytes());
        parts
            .iter()
            .for_each(|part| self.backlog.extend_from_slice(part));
        Ok(())
    }

    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.acknowledged + self.backlog.len() as u64
    }

    /// `offset` must not be after the end.
    #[inline]
    pub(super) fn acknowledge(&mut self, offset: u64) {
        if offset > self.acknowledged {
            self.backlog.drain(..(offset - self.acknowledged) as usize);
            self.backlog
                .shrink_to(KEPT_CAPACITY.max(4 * self.backlog.len()));
            self.acknowledged = offset;
        }
    }

    /// Returns the bytes of a range of the stream, which must lie within the backlog.
    #[inline]
    pub(super) fn piece(&self, range: Range<u64>) -> (u64, &[u8]) {
        let [start, end] = [range.start, range.end].map(|it| (it - self.acknowledged) as usize);
        (range.start, &self.backlog[start..end])
    }

    /// Plans a flush whose last datagram has `room` for reliable bytes.
    #[inline]
    pub(super) fn plan(&mut self, room: usize) -> FlushPlan {
        let end = self.end();
        let unsent = replace(&mut self.unsent, end).max(self.acknowledged);
        let repeated = unsent.saturating_sub(REPEATED_BYTES.max(2 * (end - unsent)));
        let newest = repeated
            .max(self.acknowledged)
            .max(end.saturating_sub(room as u64));
        let gap = self.acknowledged..take(&mut self.gap_end).min(unsent).min(newest);
        if !gap.contains(&self.cursor) {
            self.cursor = gap.start;
        }
        let repair = self.cursor..gap.end.min(self.cursor + PAYLOAD_BYTES as u64);
        self.cursor = repair.end;
        FlushPlan {
            repair,
            overflow: unsent..newest,
            newest: newest..end,
        }
    }
}

/// The ranges of the stream that one flush sends. Each may be empty.
pub(super) struct FlushPlan {
    /// A piece of the gap that the peer has reported. A long gap is sent in rotation.
    pub(super) repair: Range<u64>,
    /// The new bytes that do not fit in the last datagram.
    pub(super) overflow: Range<u64>,
    pub(super) newest: Range<u64>,
}

#[derive(Debug, Default)]
pub(super) struct ReliableReceiver {
    /// How many bytes have come without a gap.
    pub(super) received: u64,
    /// The latest offset of any packet. The sender has sent all the bytes before it.
    newest_offset: u64,
    /// The start of a message whose end has not come.
    unfinished: Vec<u8>,
    /// Pieces that came after a gap, each with its offset.
    early: Vec<(u64, Vec<u8>)>,
}

impl ReliableReceiver {
    /// Returns the length of the first gap.
    #[inline]
    pub(super) fn missing(&self) -> u16 {
        let end = self
            .early
            .iter()
            .map(|it| it.0)
            .fold(self.newest_offset, u64::min);
        end.saturating_sub(self.received)
            .try_into()
            .unwrap_or(u16::MAX)
    }

    /// Replaces the contents of `messages` with those that this piece completes.
    #[inline]
    pub(super) fn receive(&mut self, offset: u64, piece: &[u8], messages: &mut Vec<u8>) {
        messages.clear();
        if offset > self.received {
            return self.keep_early(offset, piece);
        } else if offset + piece.len() as u64 <= self.received {
            return;
        }
        messages.extend_from_slice(&take(&mut self.unfinished));
        self.append(offset, piece, messages);
        while let Some(index) = self.early.iter().position(|it| it.0 <= self.received) {
            let (offset, piece) = self.early.swap_remove(index);
            self.append(offset, &piece, messages);
        }
        let mut rest = messages.as_slice();
        while next_message(&mut rest).is_some() {}
        self.unfinished = rest.to_vec();
        messages.truncate(messages.len() - self.unfinished.len());
    }

    #[inline]
    fn append(&mut self, offset: u64, piece: &[u8], messages: &mut Vec<u8>) {
        let new = piece
            .get((self.received - offset) as usize..)
            .unwrap_or_default();
        messages.extend_from_slice(new);
        self.received += new.len() as u64;
    }

    #[cold]
    fn keep_early(&mut self, offset: u64, piece: &[u8]) {
        self.newest_offset = self.newest_offset.max(offset);
        let held: usize = self.early.iter().map(|(_, bytes)| bytes.len()).sum();
        if piece.is_empty() || held + piece.len() > WINDOW_BYTES {
            return;
        }
        let reaches = |it: &(u64, Vec<u8>)| (it.0..=it.0 + it.1.len() as u64).contains(&offset);
        if let Some(index) = self.early.iter().position(reaches) {
            let (start, bytes) = &mut self.early[index];
            let known = bytes.len() - (offset - *start) as usize;
            bytes.extend_from_slice(piece.get(known..).unwrap_or_default());
        } else if self.early.len() < MAX_EARLY_PIECES {
            self.early.push((offset, piece.to_vec()));
        }
    }
}

/// Takes the first message off `stream`, if it is whole.
#[inline]
pub(super) fn next_message<'a>(stream: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = stream.split_first_chunk()?;
    let (message, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
    *stream = rest;
    Some(message)
}
