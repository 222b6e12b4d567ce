//! Datagrams that share one system call.

use std::net::{IpAddr, SocketAddr};

/// The most datagrams in one system call.
pub(super) const BATCH: usize = 64;

/// The two ends of a datagram's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressPair {
    /// The other machine's address and port.
    pub peer: SocketAddr,
    /// This machine's address, if the socket has several.
    pub local: Option<IpAddr>,
}

/// Datagrams that wait to be sent.
#[derive(Default)]
pub struct SendBatch {
    bytes: Vec<u8>,
    /// Each one's end in `bytes`.
    datagrams: Vec<(AddressPair, usize)>,
}

impl SendBatch {
    /// Adds a datagram.
    #[inline]
    pub fn push(&mut self, addresses: AddressPair, datagram: &[u8]) {
        self.bytes.extend_from_slice(datagram);
        self.datagrams.push((addresses, self.bytes.len()));
    }

    pub(super) fn len(&self) -> usize {
        self.datagrams.len()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> (AddressPair, &[u8]) {
        let start = index
            .checked_sub(1)
            .map_or(0, |last| self.datagrams[last].1);
        let (addresses, end) = self.datagrams[index];
        (addresses, &self.bytes[start..end])
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.datagrams.clear();
    }
}

/// The datagrams of the last read.
pub struct ReceiveBatch {
    /// It has a slot for each datagram. Pages that no datagram reaches take no memory.
    pub(super) bytes: Vec<u8>,
    pub(super) slot_bytes: usize,
    /// Each one's length.
    pub(super) datagrams: Vec<(AddressPair, usize)>,
}

impl ReceiveBatch {
    /// A datagram of over `max_bytes` may be cut short, but never to `max_bytes` or less.
    pub fn new(max_bytes: usize) -> Self {
        // Windows fails a read that it has to cut short.
        let max_bytes = if cfg!(windows) {
            u16::MAX.into()
        } else {
            max_bytes
        };
        // With an odd number of cache lines, the slots do not compete for the same cache sets.
        let slot_bytes = 64 * ((max_bytes / 64 + 1) | 1);
        Self {
            bytes: vec![0; BATCH * slot_bytes],
            slot_bytes,
            datagrams: Vec::with_capacity(BATCH),
        }
    }

    /// Each datagram, in order of arrival.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (AddressPair, &[u8])> {
        (0..self.datagrams.len()).map(|index| (self.datagrams[index].0, self.get(index)))
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.slot_bytes..][..self.datagrams[index].1]
    }
}
