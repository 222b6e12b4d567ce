//! The reference bot: a complete client of the reference game, which audits every shot.

mod audit;
mod brain;
mod client;
mod clock;
mod gunner;
mod picture;
mod play;
mod prediction;
mod prefetch;
mod projectiles;
mod rule_breaks;
mod settings;
mod tally;

use std::sync::Arc;
use std::time::Duration;

pub use client::Shooter;
pub use settings::{Behaviour, InvalidShooterSettings, ShooterSettings};

use lagswarm_bots::driver::{BotInfo, Driver};

/// The driver that makes reference bots.
#[derive(Clone, Debug)]
pub struct Shooters(Arc<ShooterSettings>);

impl Shooters {
    /// Takes settings that [`ShooterSettings::validate`] has passed.
    pub fn new(settings: ShooterSettings) -> Self {
        Self(Arc::new(settings))
    }

    /// Whether a link that holds messages for `allowance` may hold more inputs than a shooter keeps
    /// unanswered.
    pub fn is_too_slow(&self, allowance: Duration, tick_rate: u32) -> bool {
        let rate = self.0.input_rate.min(tick_rate);
        (allowance * rate).as_secs() >= client::MAX_UNANSWERED as u64
    }
}

impl Driver for Shooters {
    type Bot = Shooter;

    fn bot(&self, info: &BotInfo) -> Shooter {
        Shooter::new(&self.0, info)
    }

    fn metrics(&self) -> Vec<String> {
        let names = [
            "rtt",
            "input_latency",
            "shot_latency",
            "snapshot_gap",
            "clock_error",
        ];
        names.map(String::from).into()
    }

    fn counters(&self) -> Vec<String> {
        tally::counters()
    }
}
