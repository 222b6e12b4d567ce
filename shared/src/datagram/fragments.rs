//! Joins the fragments of an unreliable message. Only the newest message is awaited.

use super::packet::{FRAGMENT_HEADER_BYTES, FragmentHeader, PAYLOAD_BYTES};

/// Every fragment but the last has this length.
pub(super) const FRAGMENT_BYTES: usize = PAYLOAD_BYTES - FRAGMENT_HEADER_BYTES;
/// A snapshot of 1,024 players takes 16.
pub(super) const MAX_FRAGMENTS: u8 = 32;

#[derive(Debug, Default)]
pub(super) struct Reassembly {
    message: u16,
    /// The message's number of fragments, which is 0 when none is awaited.
    count: u8,
    /// It has a bit for each fragment that has come.
    arrived: u32,
    bytes: Vec<u8>,
}

/// Whether a fragment can be part of any message.
pub(super) fn is_possible(header: FragmentHeader, bytes: &[u8]) -> bool {
    let is_last = header.index + 1 == header.count;
    header.count <= MAX_FRAGMENTS && (is_last || bytes.len() == FRAGMENT_BYTES)
}

impl Reassembly {
    /// Takes a possible fragment, and returns its message if that is now whole.
    pub(super) fn add(&mut self, header: FragmentHeader, bytes: &[u8]) -> Option<&[u8]> {
        let is_newer = header.message.wrapping_sub(self.message) as i16 > 0;
        if self.count == 0 || is_newer {
            (self.message, self.count, self.arrived) = (header.message, header.count, 0);
            self.bytes.clear();
        } else if (header.message, header.count) != (self.message, self.count) {
            return None;
        }
        let start = usize::from(header.index) * FRAGMENT_BYTES;
        let length = self.bytes.len().max(start + bytes.len());
        self.bytes.reserve_exact(length - self.bytes.len());
        self.bytes.resize(length, 0);
        self.bytes[start..][..bytes.len()].copy_from_slice(bytes);
        self.arrived |= 1 << header.index;
        (self.arrived.count_ones() == u32::from(self.count)).then(|| {
            self.count = 0;
            self.bytes.as_slice()
        })
    }
}
