//! Follows the server's unreliable messages, to find those that the bot will never be given.

use std::collections::VecDeque;

use super::endpoint::MAX_WAITING_BYTES;
use super::sequencer::Sequencer;
use super::wire::{Command, CommandKind, MessageOrder};

/// The most commands that may wait for an earlier one.
const MAX_WAITING_COMMANDS: usize = 16_384;
/// Only the real network leaves a message unfinished for good, and the oldest is then forgotten.
const MAX_PARTIAL_MESSAGES: usize = 8;

#[derive(Default)]
pub(super) struct DownlinkTracker {
    own: Sequencer<Vec<u8>>,
    partial: VecDeque<PartialMessage>,
    pub(super) lost: VecDeque<LostMessage>,
}

pub(super) struct LostMessage {
    pub(super) channel: u8,
    pub(super) bytes: Vec<u8>,
    /// Whether it crossed the link, and ENet discarded it.
    pub(super) is_discarded: bool,
}

/// An unreliable message that is put together from all its fragments, the dropped ones too.
struct PartialMessage {
    place: (u8, MessageOrder),
    bytes: Vec<u8>,
    missing: usize,
    is_dropped: bool,
}

impl DownlinkTracker {
    /// Takes each command once, in the order of arrival.
    pub(super) fn add(&mut self, command: &Command<'_>, mut is_dropped: bool) {
        let CommandKind::Data(order) = command.kind else {
            return;
        };
        let (place, mut bytes) = ((command.id.0, order), command.payload);
        let whole;
        if command.fragment.is_some() && command.is_sent_once() {
            let Some(message) = self.add_fragment(place, command, is_dropped) else {
                return;
            };
            (whole, is_dropped) = (message.bytes, message.is_dropped);
            bytes = &whole;
        }
        let mut lose = |channel, bytes| {
            self.lost.push_back(LostMessage {
                channel,
                bytes,
                is_discarded: !is_dropped,
            });
        };
        if !is_dropped {
            self.own.arrive(place, || bytes.into(), lose);
        } else if command.is_sent_once() {
            lose(place.0, bytes.into());
        }
    }

    /// Returns the message if this was its last missing fragment.
    fn add_fragment(
        &mut self,
        place: (u8, MessageOrder),
        command: &Command<'_>,
        is_dropped: bool,
    ) -> Option<PartialMessage> {
        let fragment = command.fragment?;
        let is_same =
            |it: &PartialMessage| it.place == place && it.bytes.len() == fragment.message_len;
        let index = self.partial.iter().position(is_same).unwrap_or_else(|| {
            if self.partial.len() == MAX_PARTIAL_MESSAGES {
                self.partial.pop_front();
            }
            self.partial.push_back(PartialMessage {
                place,
                bytes: vec![0; fragment.message_len],
                missing: fragment.message_len,
                is_dropped: false,
            });
            self.partial.len() - 1
        });
        let (message, len) = (&mut self.partial[index], command.payload.len());
        message.bytes[fragment.offset..][..len].copy_from_slice(command.payload);
        message.missing = message.missing.saturating_sub(len);
        message.is_dropped |= is_dropped;
        (message.missing == 0).then(|| self.partial.remove(index))?
    }

    pub(super) fn is_full(&self) -> bool {
        let held_bytes: usize = self.own.held().map(Vec::len).sum();
        self.own.waiting() > MAX_WAITING_COMMANDS || held_bytes > MAX_WAITING_BYTES
    }
}
