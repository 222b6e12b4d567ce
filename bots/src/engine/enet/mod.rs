//! ENet, as a layer between a driver's bot and the engine.
//!
//! To the engine, an [`EnetBot`] is a bot that speaks UDP. So every datagram of ENet's crosses the
//! emulated link, and runs over other transports pay nothing.
//!
//! rusty_enet runs the protocol, in `endpoint`. It does not say what became of a message, or when it
//! must next be called. So `uplink` and `downlink` read the datagrams as they pass, and `blame`
//! keeps what is needed to tell the link's failures from the server's.

mod blame;
mod bot;
mod client;
mod downlink;
mod endpoint;
mod host;
mod sequencer;
mod session;
mod uplink;
mod wire;

use lagswarm_base::time::Time;

use self::bot::EnetBot;
use super::factory::BotFactory;
use super::plan::{Plan, Timeouts};
use crate::driver::{Bot, BotInfo, Driver};

/// The driver's type is erased, so that the engine is compiled for ENet only once.
trait DynDriver: Sync {
    fn boxed_bot(&self, info: &BotInfo) -> Box<dyn Bot>;
    fn defer_bot(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time>;
}

impl<D: Driver> DynDriver for D {
    fn boxed_bot(&self, info: &BotInfo) -> Box<dyn Bot> {
        Box::new(self.bot(info))
    }

    fn defer_bot(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time> {
        self.defer(info, target, now)
    }
}

/// Puts each of a driver's bots behind ENet.
pub(super) struct EnetBots<'a> {
    driver: &'a dyn DynDriver,
    timeouts: Timeouts,
}

impl<'a> EnetBots<'a> {
    pub(super) fn new(plan: &Plan, driver: &'a impl Driver) -> Self {
        let timeouts = plan.timeouts;
        Self { driver, timeouts }
    }
}

impl BotFactory for EnetBots<'_> {
    type Bot = EnetBot;

    fn make_bot(&self, info: &BotInfo) -> EnetBot {
        EnetBot::new(self.driver.boxed_bot(info), info.seed, self.timeouts)
    }

    fn deferred_until(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time> {
        self.driver.defer_bot(info, target, now)
    }
}
