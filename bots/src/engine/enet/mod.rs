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

use self::bot::EnetBot;
use super::factory::BotFactory;
use super::plan::{Plan, Timeouts};
use crate::driver::{Bot, BotInfo};

/// The driver's type is erased, so that the engine is compiled for ENet only once.
type MakeBot<'a> = &'a (dyn Fn(&BotInfo) -> Box<dyn Bot> + Sync);

/// Puts each of a driver's bots behind ENet.
pub(super) struct EnetBots<'a> {
    make_bot: MakeBot<'a>,
    timeouts: Timeouts,
}

impl<'a> EnetBots<'a> {
    pub(super) fn new(plan: &Plan, make_bot: MakeBot<'a>) -> Self {
        let timeouts = plan.timeouts;
        Self { make_bot, timeouts }
    }
}

impl BotFactory for EnetBots<'_> {
    type Bot = EnetBot;

    fn make_bot(&self, info: &BotInfo) -> EnetBot {
        EnetBot::new((self.make_bot)(info), info.seed, self.timeouts)
    }
}
