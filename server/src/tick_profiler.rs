//! Runs a match's tick, and records what each phase and each shot cost.

use std::sync::LazyLock;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{MetricsRecorder, Origin, SeriesKind, names};
use lagswarm_net::Outbox;
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;
use strum::VariantArray;

use crate::game::Match;
use crate::stopwatch::Stopwatch;

const PHASES: [&str; 4] = [
    names::TICK_SIMULATE,
    names::TICK_RECORD,
    names::TICK_REWIND,
    names::TICK_SNAPSHOT,
];
/// Ranges of rewind depth, in milliseconds.
const DEPTHS: [&str; 5] = ["0_100", "100_200", "200_300", "300_400", "400_up"];
/// The most skipped ticks in one stall whose lateness is recorded.
const MAX_SKIPS_RECORDED: u64 = 10_000;

static BY_WEAPON: LazyLock<Vec<String>> =
    LazyLock::new(|| members(names::REWIND_BY, Weapon::VARIANTS));
static BY_DEPTH: LazyLock<Vec<String>> = LazyLock::new(|| {
    members(
        names::REWIND_BY,
        &DEPTHS.map(|range| format!("depth_{range}")),
    )
});
static BY_REFUSAL: LazyLock<Vec<String>> =
    LazyLock::new(|| members(names::SHOTS_REFUSED, Refusal::VARIANTS));

fn members(family: &str, keys: &[impl AsRef<str>]) -> Vec<String> {
    keys.iter()
        .map(|key| member(family, key.as_ref()))
        .collect()
}

/// The metrics that the reference server records.
pub fn metrics() -> Vec<String> {
    let groups = BY_WEAPON.iter().chain(&*BY_DEPTH).cloned();
    declared(Origin::Server, SeriesKind::Metric)
        .chain(groups)
        .collect()
}

/// The server's plain counters that no match adds to.
pub(crate) const NETWORK_COUNTERS: [&str; 3] = [
    names::SERVER_CONNECTIONS,
    names::SERVER_ACCEPT_ERRORS,
    names::SERVER_KERNEL_DROPPED,
];

/// The counters that matches add to. The network side declares its own.
pub fn counters() -> Vec<String> {
    declared(Origin::Server, SeriesKind::Counter)
        .filter(|name| !NETWORK_COUNTERS.contains(&name.as_str()))
        .chain(BY_REFUSAL.iter().cloned())
        .collect()
}

struct ShotCost {
    cost: Duration,
    /// The weapon, the depth unless rewind was off for its connection, and whether it was clamped.
    traced: Result<(Weapon, Option<Duration>, bool), Refusal>,
}

#[derive(Default)]
pub(crate) struct TickProfiler {
    pub(crate) recorder: MetricsRecorder,
    /// Whether costs leave out the time in which the thread did not run.
    pub(crate) counts_cpu_time: bool,
    /// These are held until the tick ends, so that recording them does not add to its time.
    shots: Vec<ShotCost>,
}

impl TickProfiler {
    pub(crate) fn run_tick(&mut self, game: &mut Match, now: Time, outbox: &mut dyn Outbox) {
        let (due, period) = (game.due(0), game.due(1) - game.due(0));
        let mut stopwatch = Stopwatch::start(self.counts_cpu_time);
        let skipped = game.simulate(now);
        let simulating = stopwatch.lap();
        game.record();
        let recording = stopwatch.lap();
        let (mut judging, mut kills) = (Duration::ZERO, 0);
        while let Some(evaluation) = game.judge_next() {
            let cost = stopwatch.lap();
            kills += game.apply_shot(&evaluation);
            let traced = evaluation.result.map(|found| {
                let depth = (!found.high_ping).then_some(found.depth);
                (found.weapon, depth, found.clamped)
            });
            // The host's shots are never rewound, and would read as cheap and shallow ones.
            if !evaluation.by_host {
                self.shots.push(ShotCost { cost, traced });
            }
            judging += cost + stopwatch.lap();
        }
        game.send_snapshots(now, outbox);
        let laps = [simulating, recording, judging, stopwatch.lap()];

        let (recorder, total) = (&mut self.recorder, laps.iter().sum());
        for (phase, lap) in PHASES.into_iter().zip(laps) {
            recorder.record(phase, lap);
        }
        recorder.record(names::TICK, total);
        // A skipped tick was due too: leaving it out would hide a stall.
        for tick in 0..=skipped.min(MAX_SKIPS_RECORDED) {
            recorder.record(names::TICK_LATE, now - (due + period * tick as u32));
        }
        let overran = now + total > game.due(0);
        recorder.count(names::TICKS, 1 + skipped);
        recorder.count(names::TICKS_SKIPPED, skipped);
        recorder.count(names::TICK_OVERRUNS, skipped + u64::from(overran));
        recorder.count(names::KILLS, kills.into());
        self.record_shots();
    }

    fn record_shots(&mut self) {
        let recorder = &mut self.recorder;
        for ShotCost { cost, traced } in self.shots.drain(..) {
            match traced {
                Ok((weapon, depth, clamped)) => {
                    recorder.record(names::REWIND, cost);
                    recorder.record(&BY_WEAPON[weapon as usize], cost);
                    if let Some(depth) = depth {
                        let band = (depth.as_millis() / 100).min(DEPTHS.len() as u128 - 1);
                        recorder.record(&BY_DEPTH[band as usize], cost);
                        recorder.record(names::REWIND_DEPTH, depth);
                    } else {
                        recorder.count(names::SHOTS_NOT_REWOUND, 1);
                    }
                    recorder.count(names::SHOTS_JUDGED, 1);
                    recorder.count(names::SHOTS_CLAMPED, clamped.into());
                }
                Err(refusal) => {
                    recorder.record(names::REWIND_REFUSED, cost);
                    recorder.count(&BY_REFUSAL[refusal as usize], 1);
                }
            }
        }
    }
}
