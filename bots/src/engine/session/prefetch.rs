//! What each of a session's events touches.

use std::mem::offset_of;

use lagswarm_shared::prefetch::{prefetch, prefetch_head};

use super::Session;
use crate::driver::Bot;
use crate::engine::wire::Wire;

impl<B: Bot> Session<B> {
    /// Starts fetching all but the bot.
    #[inline]
    pub(in crate::engine) fn prefetch_link(&self) {
        prefetch_head(self, offset_of!(Self, bot));
    }

    #[inline]
    pub(in crate::engine) fn prefetch_step(&self, depth: u8, slot: usize, wire: &impl Wire) {
        let (up, down) = (&self.requests.up, &self.down);
        let (sends, delivers) = (up.next_arrival(), down.next_arrival());
        if sends <= delivers.min(self.requests.wake_at) {
            if depth == 0 {
                up.prefetch_pop();
            }
            return wire.prefetch(slot, depth);
        }
        let is_wake = self.requests.wake_at < delivers;
        match (depth, is_wake) {
            (0, true) => up.prefetch_push(),
            (0, false) => down.prefetch_pop(),
            _ => return self.bot.prefetch(depth, is_wake),
        }
        prefetch(&self.bot);
    }

    #[inline]
    pub(in crate::engine) fn prefetch_receipt(&self) {
        self.down.prefetch_push();
    }
}
