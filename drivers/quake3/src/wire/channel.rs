//! Packets within a connection: their two kinds of header, their order and their fragments.

use super::Malformed;
use super::command::{ClientHeader, text_byte};

const FRAGMENT_FLAG: u32 = 1 << 31;
/// Every fragment but the last has this length.
const FRAGMENT_BYTES: usize = 1300;
const MAX_MESSAGE_BYTES: usize = 1 << 16;
/// Under the legacy header, a payload is masked from these bytes on.
const SERVER_MASK_START: usize = 4;
const CLIENT_MASK_START: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HeaderKind {
    /// It has a check.
    Modern,
    /// It has none, and payloads are masked: `com_legacyprotocol`.
    Legacy,
}

pub(crate) struct Netchan {
    challenge: u32,
    qport: u16,
    /// The server's first packet tells it.
    pub(crate) header: Option<HeaderKind>,
    sent: u32,
    /// The sequence of the last whole message.
    pub(crate) received: u32,
    /// The sequence of the message whose fragments are coming, and those that have come.
    partial: (u32, Vec<u8>),
}

impl Netchan {
    pub(crate) fn new(challenge: u32, qport: u16) -> Self {
        Self {
            challenge,
            qport,
            header: None,
            sent: 0,
            received: 0,
            partial: (0, Vec::new()),
        }
    }

    fn check(&self, sequence: u32) -> [u8; 4] {
        (self.challenge ^ sequence.wrapping_mul(self.challenge)).to_le_bytes()
    }

    /// Returns a payload, if this packet completes a message that is newer than the last.
    pub(crate) fn receive(&mut self, mut packet: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
        let word = u32::from_le_bytes(take(&mut packet)?);
        let sequence = word & !FRAGMENT_FLAG;
        let checked = packet.strip_prefix(&self.check(sequence));
        let kind = checked.map_or(HeaderKind::Legacy, |_| HeaderKind::Modern);
        let header = *self.header.get_or_insert(kind);
        if header == HeaderKind::Modern {
            packet = checked.ok_or(Malformed("its header has the wrong check"))?;
        }
        if sequence <= self.received {
            return Ok(None);
        }
        let mut payload = match word & FRAGMENT_FLAG {
            0 => packet.to_vec(),
            _ => match self.join(sequence, packet)? {
                Some(payload) => payload,
                None => return Ok(None),
            },
        };
        self.received = sequence;
        if header == HeaderKind::Legacy {
            // Its text is the last client command, and a bot sends none before its goodbye.
            let key = self.challenge ^ sequence;
            mask(&mut payload, SERVER_MASK_START, key, b"");
        }
        Ok(Some(payload))
    }

    fn join(&mut self, sequence: u32, mut rest: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
        let offset = usize::from(u16::from_le_bytes(take(&mut rest)?));
        let length = usize::from(u16::from_le_bytes(take(&mut rest)?));
        let fragment = rest.get(..length);
        let fragment = fragment.ok_or(Malformed("a fragment is shorter than it says"))?;
        if offset + length > MAX_MESSAGE_BYTES {
            return Err(Malformed("its fragments make over 64 KiB"));
        }
        if sequence != self.partial.0 {
            self.partial = (sequence, Vec::new());
        }
        let joined = &mut self.partial.1;
        if offset != joined.len() {
            return Ok(None);
        }
        joined.extend(fragment);
        Ok((length != FRAGMENT_BYTES).then(|| std::mem::take(joined)))
    }

    /// Puts a payload in a packet. There is none until the kind of header is known.
    pub(crate) fn wrap(&mut self, mut payload: Vec<u8>, of: &ClientHeader<'_>) -> Option<Vec<u8>> {
        let header = self.header?;
        self.sent = self.sent.wrapping_add(1);
        let mut packet = [&self.sent.to_le_bytes()[..], &self.qport.to_le_bytes()].concat();
        match header {
            HeaderKind::Modern => packet.extend(self.check(self.sent)),
            HeaderKind::Legacy => {
                let key = self.challenge ^ of.server_id ^ of.last_sequence;
                mask(&mut payload, CLIENT_MASK_START, key, of.last_command.1);
            }
        }
        packet.extend(payload);
        Some(packet)
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (first, rest) = (bytes.split_first_chunk()).ok_or(Malformed("its header is cut short"))?;
    *bytes = rest;
    Ok(*first)
}

fn mask(payload: &mut [u8], start: usize, key: u32, text: &[u8]) {
    let (mut key, mut text) = (key as u8, text.iter().copied().map(text_byte).cycle());
    for (index, byte) in payload.iter_mut().enumerate().skip(start) {
        key ^= text.next().unwrap_or(0) << (index % 2);
        *byte ^= key;
    }
}
