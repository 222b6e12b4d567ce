//! Where a swarm gets its bots: from a driver, or from a layer that wraps a driver's bots.

use lagswarm_base::time::Time;

use crate::driver::{Bot, BotInfo, Driver};

/// Unlike a [`Driver`], it may borrow.
pub(super) trait BotFactory: Sync {
    type Bot: Bot;

    fn make_bot(&self, info: &BotInfo) -> Self::Bot;

    /// See [`Driver::defer`].
    fn deferred_until(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time>;
}

impl<D: Driver> BotFactory for D {
    type Bot = D::Bot;

    fn make_bot(&self, info: &BotInfo) -> D::Bot {
        self.bot(info)
    }

    fn deferred_until(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time> {
        self.defer(info, target, now)
    }
}
