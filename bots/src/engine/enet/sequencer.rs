//! Follows the order that an ENet receiver keeps, to learn which unreliable messages it discards.
//!
//! An unreliable message waits for the reliable one that was sent before it on its channel. It is
//! discarded if any later message of that channel is handed to the game first.

use std::collections::BTreeMap;

use super::wire::{CommandId, MessageOrder};

/// A sequence number that is further ahead than this is an old one.
const MAX_AHEAD: u16 = 0x6000;
/// ENet remembers only the current block of so many unsequenced messages.
const UNSEQUENCED_BLOCK: u16 = 1024;

#[derive(Default)]
pub(super) struct Sequencer {
    channels: Vec<ChannelProgress>,
    /// The reliable commands that wait for an earlier one, and whether each ends a message.
    early: BTreeMap<CommandId, bool>,
    /// The unreliable messages that wait, each with the reliable command that it follows, its own
    /// number and its tag.
    held: Vec<(CommandId, u16, u64)>,
    unsequenced_block: u16,
}

#[derive(Clone, Copy, Default)]
struct ChannelProgress {
    /// No reliable command up to this one is missing.
    received: u16,
    /// The numbers of the last messages that the game was given.
    reliable: u16,
    unreliable: u16,
}

fn is_ahead(number: u16, of: u16) -> bool {
    (1..MAX_AHEAD).contains(&number.wrapping_sub(of))
}

impl Sequencer {
    /// How many commands wait for an earlier one.
    pub(super) fn waiting(&self) -> usize {
        self.early.len() + self.held.len()
    }

    /// Whether a message in this place must still wait for a reliable one.
    pub(super) fn is_early(&self, (channel, order): (u8, MessageOrder)) -> bool {
        let reliable = (self.channels.get(usize::from(channel))).map_or(0, |it| it.reliable);
        matches!(order, MessageOrder::Unreliable { after, .. } if is_ahead(after, reliable))
    }

    /// Takes a command as it arrives, and returns whether the game is given any message.
    /// `discard` gets the tag of each message that never will be.
    pub(super) fn arrive(
        &mut self,
        (channel, order): (u8, MessageOrder),
        tag: u64,
        mut discard: impl FnMut(u64),
    ) -> bool {
        let index = usize::from(channel);
        if self.channels.len() <= index {
            self.channels.resize(index + 1, ChannelProgress::default());
        }
        let progress = &mut self.channels[index];
        match order {
            MessageOrder::Reliable { number, is_last } => {
                return self.arrive_reliably((channel, number), is_last, discard);
            }
            MessageOrder::Unreliable { after, number } if is_ahead(after, progress.reliable) => {
                self.held.push(((channel, after), number, tag));
                return false;
            }
            MessageOrder::Unreliable { after, number } => {
                if after == progress.reliable && number > progress.unreliable {
                    progress.unreliable = number;
                    return true;
                }
            }
            MessageOrder::Unsequenced { group } => {
                if group.wrapping_sub(self.unsequenced_block) < 0x8000 {
                    self.unsequenced_block = group - group % UNSEQUENCED_BLOCK;
                    return true;
                }
            }
        }
        discard(tag);
        false
    }

    fn arrive_reliably(
        &mut self,
        (channel, number): CommandId,
        is_last: bool,
        mut discard: impl FnMut(u64),
    ) -> bool {
        let progress = &mut self.channels[usize::from(channel)];
        if number != progress.received.wrapping_add(1) {
            if is_ahead(number, progress.received) {
                self.early.insert((channel, number), is_last);
            }
            return false;
        }
        let (before, mut next) = (progress.reliable, Some(is_last));
        while let Some(is_last) = next {
            progress.received = progress.received.wrapping_add(1);
            if is_last {
                (progress.reliable, progress.unreliable) = (progress.received, 0);
            }
            next = (self.early).remove(&(channel, progress.received.wrapping_add(1)));
        }
        let reliable = progress.reliable;
        let is_due =
            |(id, ..): &mut (CommandId, _, _)| id.0 == channel && !is_ahead(id.1, reliable);
        for ((_, after), number, tag) in self.held.extract_if(.., is_due) {
            match after == reliable {
                true => progress.unreliable = progress.unreliable.max(number),
                false => discard(tag),
            }
        }
        reliable != before
    }
}
