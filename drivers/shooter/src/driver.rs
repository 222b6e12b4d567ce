//! Makes reference bots for the engine.

use std::sync::Arc;
use std::time::Duration;

use lagswarm_bots::driver::{BotInfo, Driver};
use lagswarm_metrics::{Origin, SeriesKind, catalogue};

use crate::client::{MAX_UNANSWERED, Shooter};
use crate::counters;
use crate::settings::ShooterSettings;

/// The driver that makes reference bots.
#[derive(Clone, Debug)]
pub struct Shooters(Arc<ShooterSettings>);

impl Shooters {
    /// The settings must have passed [`ShooterSettings::validate`].
    pub fn new(settings: ShooterSettings) -> Self {
        Self(Arc::new(settings))
    }

    /// Whether a link that delays messages by up to `allowance` could leave so many inputs
    /// unanswered that a shooter gives up.
    pub fn is_too_slow(&self, allowance: Duration, tick_rate: u32) -> bool {
        let rate = self.0.input_rate.min(tick_rate);
        (allowance * rate).as_secs() >= MAX_UNANSWERED as u64
    }
}

impl Driver for Shooters {
    type Bot = Shooter;

    fn bot(&self, info: &BotInfo) -> Shooter {
        Shooter::new(&self.0, info)
    }

    fn metrics(&self) -> Vec<String> {
        catalogue::declared(Origin::Shooter, SeriesKind::Metric).collect()
    }

    fn counters(&self) -> Vec<String> {
        counters::all()
    }
}
