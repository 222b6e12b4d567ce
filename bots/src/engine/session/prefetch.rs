//! What each of a session's events touches.

use std::mem::offset_of;

use lagswarm_base::prefetch::{Hop, prefetch, prefetch_head};

use super::Session;
use crate::driver::{Bot, Prefetch};
use crate::engine::wire::Wire;

impl<B: Bot> Session<B> {
    /// Starts fetching all but the bot.
    #[inline]
    pub(in crate::engine) fn prefetch_link(&self) {
        prefetch_head(self, offset_of!(Self, bot));
    }

    #[inline]
    pub(in crate::engine) fn prefetch_step(&self, hop: Option<Hop>, slot: usize, wire: &impl Wire) {
        let (up, down) = (&self.requests.up, &self.down);
        let (sends, delivers) = (up.next_arrival(), down.next_arrival());
        if sends <= delivers.min(self.requests.wake_at) {
            // The wire is at hand already, so it is one round ahead of the bot.
            return match hop {
                None => {
                    up.prefetch_pop();
                    wire.prefetch(slot, Hop::First);
                }
                Some(Hop::First) => wire.prefetch(slot, Hop::Second),
                Some(_) => {}
            };
        }
        let is_wake = self.requests.wake_at < delivers;
        match (hop, is_wake) {
            (None, true) => up.prefetch_push(),
            (None, false) => down.prefetch_pop(),
            (Some(hop), _) => return self.bot.prefetch(Prefetch { hop, is_wake }),
        }
        prefetch(&self.bot);
    }

    #[inline]
    pub(in crate::engine) fn prefetch_receipt(&self) {
        self.down.prefetch_push();
    }
}
