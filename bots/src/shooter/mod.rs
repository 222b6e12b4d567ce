//! The reference bot: a complete client of the reference game, which audits every shot.

mod audit;
mod brain;
mod client;
mod clock;
mod gunner;
mod picture;
mod play;
mod prediction;
mod projectiles;
mod rule_breaks;
mod settings;
mod tally;

use std::sync::Arc;

pub use client::Shooter;
pub use settings::{Behaviour, InvalidShooterSettings, ShooterSettings};

use crate::driver::{BotInfo, Driver};
use crate::link::Profile;

/// The driver that makes reference bots.
#[derive(Clone, Debug)]
pub struct Shooters(Arc<ShooterSettings>);

impl Shooters {
    /// Takes settings that [`ShooterSettings::validate`] has passed.
    pub fn new(settings: ShooterSettings) -> Self {
        Self(Arc::new(settings))
    }

    /// The first profile whose link may hold more inputs than a shooter keeps unanswered.
    pub fn too_slow<'a>(&self, profiles: &'a [Profile], tick_rate: u32) -> Option<&'a Profile> {
        let rate = self.0.input_rate.min(tick_rate);
        let held = |profile: &Profile| (profile.allowance() * rate).as_secs();
        (profiles.iter()).find(|profile| held(profile) >= client::MAX_UNANSWERED as u64)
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
