//! Reliable messages, as one stream of bytes in which each follows its length as a `u16`.

/// The most bytes that wait for an acknowledgement, or for a gap before them to fill.
const WINDOW_BYTES: usize = 256 << 10;
/// The most separate pieces that wait for a gap to fill. The sender repeats those left out.
const MAX_EARLY_PIECES: usize = 64;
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
    /// Where the next piece of a long backlog starts.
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

    /// Returns the newest bytes that fit in `room`, with their offset.
    #[inline]
    pub(super) fn newest(&self, room: usize) -> (u64, &[u8]) {
        let skipped = self.backlog.len().saturating_sub(room);
        (self.acknowledged + skipped as u64, &self.backlog[skipped..])
    }

    /// Goes round the bytes before `before`, one piece of up to `room` in each call. That bounds
    /// what a long backlog costs, so a stalled peer does not multiply the traffic.
    pub(super) fn next_piece(&mut self, before: u64, room: usize) -> (u64, &[u8]) {
        if !(self.acknowledged..before).contains(&self.cursor) {
            self.cursor = self.acknowledged;
        }
        let rest = &self.backlog[(self.cursor - self.acknowledged) as usize..];
        let (offset, piece) = (self.cursor, &rest[..room.min(rest.len())]);
        self.cursor += piece.len() as u64;
        (offset, piece)
    }
}

#[derive(Debug, Default)]
pub(super) struct ReliableReceiver {
    /// How many bytes have come without a gap.
    pub(super) received: u64,
    /// The start of a message whose end has not come.
    unfinished: Vec<u8>,
    /// Pieces that came after a gap, each with its offset.
    early: Vec<(u64, Vec<u8>)>,
}

impl ReliableReceiver {
    /// Replaces the contents of `messages` with those that this piece completes.
    #[inline]
    pub(super) fn receive(&mut self, offset: u64, piece: &[u8], messages: &mut Vec<u8>) {
        messages.clear();
        if offset > self.received {
            return self.keep_early(offset, piece);
        } else if offset + piece.len() as u64 <= self.received {
            return;
        }
        messages.extend_from_slice(&std::mem::take(&mut self.unfinished));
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
