//! Where a swarm gets its bots: from a driver, or from a layer that wraps a driver's bots.

use crate::driver::{Bot, BotInfo, Driver};

/// Unlike a [`Driver`], it may borrow.
pub(super) trait BotFactory: Sync {
    type Bot: Bot;

    fn make_bot(&self, info: &BotInfo) -> Self::Bot;
}

impl<D: Driver> BotFactory for D {
    type Bot = D::Bot;

    fn make_bot(&self, info: &BotInfo) -> D::Bot {
        self.bot(info)
    }
}
