//! The driver: it makes bots, paces them, and declares what they record.

use std::sync::Arc;

use lagswarm_bots::driver::{BotInfo, Driver, Time};
use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{Origin, SeriesKind, names};

use crate::bot::{MALFORMED, Quake3Bot};
use crate::pacing::{ChallengePacer, ChallengeRequest, JoinLimits};
use crate::refusal::REASONS;
use crate::settings::Quake3Settings;
use crate::shooter::audit_settings;

const METRICS: [&str; 3] = [
    names::INPUT_LATENCY,
    names::SHOT_LATENCY,
    names::SNAPSHOT_GAP,
];

/// Makes bots that play OpenArena.
pub struct Quake3Driver {
    settings: Arc<Quake3Settings>,
    pacer: Arc<ChallengePacer>,
}

impl Quake3Driver {
    /// Makes the driver for one run.
    pub fn new(settings: Quake3Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            pacer: Arc::default(),
        }
    }
}

impl Driver for Quake3Driver {
    type Bot = Quake3Bot;

    fn bot(&self, info: &BotInfo) -> Quake3Bot {
        Quake3Bot::new(self.settings.clone(), self.pacer.clone(), info)
    }

    fn defer(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time> {
        let request = ChallengeRequest {
            target,
            limits: JoinLimits::of(target, self.settings.has_source_addresses),
            shards: info.shards,
            is_repeat: false,
        };
        self.pacer.admit(request, now).err()
    }

    fn metrics(&self) -> Vec<String> {
        METRICS.map(String::from).into()
    }

    fn counters(&self) -> Vec<String> {
        // Even with a map, the server may come to play another.
        let audit = audit_settings(self.settings.interpolation, true).counters();
        (declared(Origin::Quake3, SeriesKind::Counter).chain(audit))
            .chain([names::INPUTS_UNANSWERED, names::SNAPSHOTS_LOST].map(String::from))
            .chain([member(names::DATAGRAMS_DISCARDED, MALFORMED)])
            .chain(METRICS.map(|metric| member(names::UNANSWERED, metric)))
            .chain(REASONS.map(|reason| member(names::DISCONNECTS, reason)))
            .collect()
    }
}
