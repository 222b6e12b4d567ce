//! Follows the server's unreliable messages, to find those that the bot will never be given.

use std::collections::VecDeque;

use super::endpoint::MAX_WAITING_BYTES;
use super::sequencer::Sequencer;
use super::wire::{Command, CommandKind, MessageOrder};

/// The most commands that may wait for an earlier one.
const MAX_WAITING_COMMANDS: usize = 16_384;
/// Only the real network leaves a message unfinished for good, and the oldest is then forgotten.
const MAX_PARTIAL_MESSAGES: usize = 1024;

#[derive(Default)]
pub(super) struct DownlinkTracker {
    /// It is given only the reliable commands.
    reliable: Sequencer,
    partial: VecDeque<PartialMessage>,
    pending: Vec<PendingMessage>,
}

/// A whole unreliable message that the bot has not been given.
pub(super) struct PendingMessage {
    pub(super) place: (u8, MessageOrder),
    pub(super) bytes: Vec<u8>,
    /// Whether the link dropped it, or a part of it.
    pub(super) is_dropped: bool,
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
        if command.is_sent_once() {
            self.pending.push(PendingMessage {
                place,
                bytes: bytes.into(),
                is_dropped,
            });
        } else if !is_dropped {
            self.reliable.arrive(place, 0, |_| {});
        }
    }

    /// Notes a message that ENet has given out. rusty_enet calls every packet reliable, so an
    /// unreliable one is known by its bytes.
    pub(super) fn confirm(&mut self, channel: u8, bytes: &[u8]) {
        let is_same = |it: &PendingMessage| {
            it.place.0 == channel
                && it.bytes == bytes
                && !it.is_dropped
                && !self.reliable.is_early(it.place)
        };
        if let Some(index) = self.pending.iter().position(is_same) {
            self.pending.remove(index);
        }
    }

    /// Call it once ENet has no more events. What it has not given out by then, and is not holding
    /// for a reliable message, it has discarded.
    pub(super) fn take_lost(&mut self) -> Vec<PendingMessage> {
        let is_lost = |it: &mut PendingMessage| it.is_dropped || !self.reliable.is_early(it.place);
        self.pending.extract_if(.., is_lost).collect()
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
            let mut bytes: usize = self.partial.iter().map(|it| it.bytes.len()).sum();
            while self.partial.len() == MAX_PARTIAL_MESSAGES || bytes > MAX_WAITING_BYTES {
                bytes -= self.partial.pop_front().map_or(0, |it| it.bytes.len());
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
        let held_bytes: usize = self.pending.iter().map(|it| it.bytes.len()).sum();
        self.reliable.waiting() + self.pending.len() > MAX_WAITING_COMMANDS
            || held_bytes > MAX_WAITING_BYTES
    }
}
