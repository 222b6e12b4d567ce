//! The stopwatch around a match's tick.

use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_metrics::{Measurements, Recorder};
use lagswarm_net::Outbox;
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;
use strum::VariantArray;

use crate::game::Match;

const PHASES: [&str; 4] = [
    "tick.simulate",
    "tick.record",
    "tick.rewind",
    "tick.snapshot",
];
/// In the order of [`Weapon::VARIANTS`].
const BY_WEAPON: [&str; Weapon::VARIANTS.len()] = [
    "rewind.rifle",
    "rewind.shotgun",
    "rewind.launcher",
    "rewind.scatter",
];
const BY_DEPTH: [&str; 5] = [
    "rewind.depth_0_100",
    "rewind.depth_100_200",
    "rewind.depth_200_300",
    "rewind.depth_300_400",
    "rewind.depth_400_up",
];
/// The most skipped ticks in one stall whose lateness is recorded.
const MAX_SKIPS_RECORDED: u64 = 10_000;

/// The metrics that the reference server records.
pub fn metrics() -> Vec<String> {
    let plain = [
        "tick",
        "tick_late",
        "rewind",
        "rewind_depth",
        "rewind_refused",
    ];
    plain
        .into_iter()
        .chain(PHASES)
        .chain(BY_WEAPON)
        .chain(BY_DEPTH)
        .map(String::from)
        .collect()
}

/// The counters that the reference server adds to.
pub fn counters() -> Vec<String> {
    let plain = [
        "ticks",
        "tick_overruns",
        "ticks_skipped",
        "shots_judged",
        "shots_clamped",
        "shots_not_rewound",
        "kills",
    ];
    plain
        .into_iter()
        .map(String::from)
        .chain(Refusal::VARIANTS.iter().copied().map(refused))
        .collect()
}

fn refused(refusal: Refusal) -> String {
    format!("shots_refused.{}", refusal.as_ref())
}

struct ShotCost {
    cost: Duration,
    /// The weapon, the depth unless rewind was off for its connection, and whether it was clamped.
    traced: Result<(Weapon, Option<Duration>, bool), Refusal>,
}

pub(crate) struct Meter {
    recorder: Recorder,
    /// Held until the tick ends, so that recording is no part of its time.
    shots: Vec<ShotCost>,
    refusals: Vec<String>,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            recorder: Recorder::default(),
            shots: Vec::new(),
            refusals: Refusal::VARIANTS.iter().copied().map(refused).collect(),
        }
    }
}

impl Meter {
    pub(crate) fn run_tick(&mut self, game: &mut Match, now: Time, outbox: &mut dyn Outbox) {
        let (due, period) = (game.due(0), game.due(1) - game.due(0));
        let start = Instant::now();
        let skipped = game.simulate(now);
        let simulated = Instant::now();
        game.record();
        let recorded = Instant::now();
        let (mut judged, mut kills) = (recorded, 0);
        while let Some(ruling) = game.judge_next() {
            let cost = judged.elapsed();
            kills += game.settle(&ruling);
            let traced = ruling.finding.map(|found| {
                (
                    found.weapon,
                    (!found.high_ping).then_some(found.depth),
                    found.clamped,
                )
            });
            // The host's shots are never rewound, and would read as cheap and shallow ones.
            if !ruling.by_host {
                self.shots.push(ShotCost { cost, traced });
            }
            judged = Instant::now();
        }
        game.send_snapshots(now, outbox);
        let end = Instant::now();

        let laps = [start, simulated, recorded, judged, end];
        for (phase, lap) in PHASES.into_iter().zip(laps.windows(2)) {
            self.recorder.record(phase, lap[1] - lap[0]);
        }
        self.recorder.record("tick", end - start);
        // A skipped tick was due too: leaving it out would hide a stall.
        for tick in 0..=skipped.min(MAX_SKIPS_RECORDED) {
            self.recorder
                .record("tick_late", now - (due + period * tick as u32));
        }
        let overran = now + (end - start) > game.due(0);
        self.recorder.count("ticks", 1 + skipped);
        self.recorder.count("ticks_skipped", skipped);
        self.recorder
            .count("tick_overruns", skipped + u64::from(overran));
        self.recorder.count("kills", kills.into());
        self.record_shots();
    }

    fn record_shots(&mut self) {
        for ShotCost { cost, traced } in self.shots.drain(..) {
            match traced {
                Ok((weapon, depth, clamped)) => {
                    self.recorder.record("rewind", cost);
                    self.recorder.record(BY_WEAPON[weapon as usize], cost);
                    if let Some(depth) = depth {
                        let band = (depth.as_millis() / 100).min(BY_DEPTH.len() as u128 - 1);
                        self.recorder.record(BY_DEPTH[band as usize], cost);
                        self.recorder.record("rewind_depth", depth);
                    } else {
                        self.recorder.count("shots_not_rewound", 1);
                    }
                    self.recorder.count("shots_judged", 1);
                    self.recorder.count("shots_clamped", clamped.into());
                }
                Err(refusal) => {
                    self.recorder.record("rewind_refused", cost);
                    self.recorder.count(&self.refusals[refusal as usize], 1);
                }
            }
        }
    }

    pub(crate) fn take(&mut self) -> Measurements {
        self.recorder.take()
    }
}
