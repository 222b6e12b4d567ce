//! Finds the stretches of a run in which the server did not hold its tick or snapshot rate.
//!
//! Telemetry adds up the ticks of all rooms and does not say how many rooms there are. So a room's
//! rate is inferred, by comparing what the bots get with what they got under a lighter load.

mod loss;
mod symptoms;

use std::mem::discriminant;

use lagswarm_metrics::names::{
    BOTS_JOINED, CLIENTS_ADMITTED, MESSAGES_RECEIVED, REJOINS, REPLIES_DROPPED, REQUESTS_ANSWERED,
    SNAPSHOT_GAP, TICK, TICK_LATE, TICKS, TICKS_SKIPPED,
};
use lagswarm_metrics::{Measurements, RunPhase, Samples, saturating_sum};

use crate::info::RunInfo;
use crate::load_sample::LoadSample;
use crate::store::interval::StoredInterval;
use crate::time_range::TimeRange;

/// A rate is held down to this share of it, since plain timers lose a few percent.
const HELD: f64 = 0.9;
/// One short stall leaves more of a rate than this, even in a short run.
const DEEP_LOSS: f64 = 0.4;
/// Servers may report once a second, so a shorter silence means nothing.
pub(crate) const TELEMETRY_SILENCE_US: u64 = 3_000_000;
/// A shorter time holds too few ticks to give a rate.
const SHORTEST_READING_US: u64 = 500_000;
/// So many slow readings in a row are not a stall, however long the run.
const LASTING_READINGS: u32 = 5;
/// The readings at one load whose mean becomes a baseline.
const BASELINE_READINGS: u32 = 3;
/// Each baseline has this many times the bots of the last, which keeps them few.
const BASELINE_GROWTH: f64 = 1.25;
/// Ticks that fill less of a thread than this do not wait for each other.
const BUSY_THREAD: f64 = 0.5;
/// Ticks that fill this much may be all that one thread can do, since it also serves sockets.
const FULL_THREAD: f64 = 0.8;

/// Why a rate seems lost.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RateSymptom {
    /// The server skipped ticks, and ran only this share of them.
    Skipped(f64),
    /// Most ticks began this many nanoseconds late.
    Late(f64),
    /// There were fewer ticks than even one room needs.
    TooFewTicks,
    /// Bots got only this share of the snapshots that the server had promised.
    MissingSnapshots(f64),
    /// Ticks kept threads busy, and both ticks and updates for each bot fell from this baseline.
    Slowed(LoadSample),
    /// Updates fell from this baseline, but the ticks do not prove why.
    FewerUpdates(LoadSample),
    /// Ticks filled a thread, updates were rare, and the ticks make no whole number of rooms.
    Saturated,
    /// Ticks filled a thread, and nothing shows whether the rooms kept up.
    FullThread,
}

/// Consecutive readings. A reading is the time from one telemetry record to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RateStretch {
    pub(crate) range: TimeRange,
    pub(crate) mean: LoadSample,
    readings: u32,
    /// The readings in which the swarm and its machine were on time.
    on_time: u32,
}

/// A stretch in which a rate was lost, or may have been.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RateLoss {
    pub(crate) stretch: RateStretch,
    pub(crate) symptom: RateSymptom,
    pub(crate) is_certain: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RateMonitor {
    /// The ticks a second that each room should reach.
    pub(crate) tick_rate: Option<f64>,
    /// Whether updates are known to be snapshots.
    pub(crate) sees_snapshots: bool,
    /// Whether the server tells of its own lateness, which leaves nothing to suspect.
    reports_lateness: bool,
    last_record_us: Option<u64>,
    has_late_records: bool,
    last_bots: u32,
    baselines: Vec<LoadSample>,
    /// The readings since the number of bots last changed, and the like with the most bots.
    level: Option<RateStretch>,
    peak_level: Option<RateStretch>,
    /// The current loss, and the worst so far, of those that are suspected and that are certain.
    open: [Option<RateLoss>; 2],
    worst: [Option<RateLoss>; 2],
}

impl RateStretch {
    fn seconds(&self) -> f64 {
        self.range.to_s - self.range.from_s
    }

    fn join(&mut self, next: &Self) {
        self.range.to_s = next.range.to_s;
        let share = next.seconds() / self.seconds().max(next.seconds());
        self.mean.add(&next.mean, share);
        self.readings = self.readings.saturating_add(1);
        self.on_time = self.on_time.saturating_add(next.on_time);
    }

    /// Whether the swarm was on time for enough of it to hold it against the server.
    pub(crate) fn was_on_time(&self) -> bool {
        self.on_time >= LASTING_READINGS || self.on_time > self.readings / 2
    }

    /// Whether it took most of the run, and more readings than one stall can spoil.
    fn fills(&self, measured_s: f64) -> bool {
        let is_most = self.seconds() >= 0.75 * measured_s;
        is_most && self.readings >= 2
    }
}

impl RateMonitor {
    /// `overall` is the sum of the interval's measurements, with those of the ramp.
    pub(crate) fn add(
        &mut self,
        interval: &StoredInterval,
        overall: &Measurements,
        info: &RunInfo,
        is_on_time: bool,
    ) {
        let bots_before = std::mem::replace(&mut self.last_bots, interval.bots);
        // A virtual clock waits for the server.
        if info.is_virtual || interval.phase == RunPhase::Drain {
            return;
        }
        let of_budget = interval.tick_budget_ns.map(|budget| 1e9 / budget as f64);
        self.tick_rate = info.tick_rate.or(of_budget).or(self.tick_rate);
        self.sees_snapshots |= overall.metric(SNAPSHOT_GAP).is_some();
        self.reports_lateness |= overall.metric(TICK_LATE).is_some();
        let Some((from_us, ticks, threads)) = self.read_ticks(interval, overall) else {
            return;
        };
        if interval.bots == 0 || interval.length_us() < SHORTEST_READING_US {
            return;
        }
        // Only a ramp is known to be even. Elsewhere, each doubt is settled in the server's favour.
        let [fewest, most] =
            [u32::min, u32::max].map(|pick| f64::from(pick(bots_before, interval.bots)));
        let is_ramp = interval.phase == RunPhase::Ramp;
        let sample = |bots: f64, gap: fn(&Samples) -> Option<f64>| LoadSample {
            bots,
            ticks,
            threads,
            updates: self.updates(interval, overall, bots, gap),
            is_steady: !is_ramp && fewest >= HELD * most,
        };
        let baseline_bots = if is_ramp { fewest.midpoint(most) } else { most };
        let baseline = sample(baseline_bots, Samples::mean);
        let mut reading = RateStretch {
            range: TimeRange {
                from_s: from_us as f64 / 1e6,
                ..interval.time_range()
            },
            mean: baseline,
            readings: 1,
            on_time: is_on_time.into(),
        };
        if !is_ramp {
            // A pause lengthens the mean gap, and a burst shortens the median. A lost rate lengthens both.
            let shorter_gap = |gaps: &Samples| Some(gaps.mean()?.min(gaps.percentile(50.0)?));
            // With no bot at its start, all that is known is that the bots came at some time in it.
            let now = sample(fewest.max(1.0), shorter_gap);
            let joins = [BOTS_JOINED, REJOINS, CLIENTS_ADMITTED].map(|it| overall.counter(it));
            let joins = saturating_sum(joins);
            // A proxy knows neither what its packets are, nor what else loads the server.
            let may_infer = fewest > 0.0 && !info.is_proxy;
            let has_open_room = u64::from(interval.bots) > joins;
            let symptom = (self.measure(interval, overall, &now, has_open_room))
                .or_else(|| self.infer(&now, overall, info).filter(|_| may_infer));
            self.extend_losses(
                &RateStretch {
                    mean: now,
                    ..reading
                },
                symptom,
            );
        }
        if baseline.is_steady {
            reading = self.extend_level(&reading);
        }
        let is_ready = !baseline.is_steady || reading.readings == BASELINE_READINGS;
        let is_new = |known: &LoadSample| {
            known.is_steady != baseline.is_steady || known.bots * BASELINE_GROWTH <= baseline.bots
        };
        // A room that opened with the first bot ticked for only a part of that reading.
        let is_ready = is_ready && (bots_before > 0 || baseline.updates >= 1.0);
        if is_ready && reading.was_on_time() && self.baselines.iter().all(is_new) {
            self.baselines.push(reading.mean);
        }
    }

    /// When the reading began, its ticks a second and the threads that they fill. The figures are 0
    /// if they are unknown. Returns `None` while the next record is awaited.
    fn read_ticks(
        &mut self,
        interval: &StoredInterval,
        overall: &Measurements,
    ) -> Option<(u64, f64, f64)> {
        let from_us = self.last_record_us.unwrap_or(interval.start_us);
        let span_us = interval.end_us.saturating_sub(from_us);
        let has_record = interval.by_source.server.is_some();
        let is_awaited = self.last_record_us.is_some() && span_us < TELEMETRY_SILENCE_US;
        if has_record {
            self.last_record_us = Some(interval.end_us);
        } else if is_awaited {
            self.has_late_records = true;
            return None;
        }
        if !has_record || !(1..=TELEMETRY_SILENCE_US).contains(&span_us) {
            return Some((interval.start_us, 0.0, 0.0));
        }
        let ticks = (overall.counter(TICKS)).saturating_sub(overall.counter(TICKS_SKIPPED));
        let ticks = ticks as f64 * 1e6 / span_us as f64;
        let tick_ns = overall.metric(TICK).and_then(Samples::mean).unwrap_or(0.0);
        Some((from_us, ticks, ticks * tick_ns / 1e9))
    }

    fn updates(
        &self,
        interval: &StoredInterval,
        overall: &Measurements,
        bots: f64,
        gap: fn(&Samples) -> Option<f64>,
    ) -> f64 {
        if self.sees_snapshots {
            let gap_ns = overall.metric(SNAPSHOT_GAP).and_then(gap);
            return gap_ns.map_or(0.0, |gap_ns| 1e9 / gap_ns.max(1.0));
        }
        let messages = overall.counter(MESSAGES_RECEIVED);
        let replies =
            (overall.total(REQUESTS_ANSWERED)).saturating_add(overall.total(REPLIES_DROPPED));
        let unrequested = messages.saturating_sub(replies);
        unrequested as f64 / bots * 1e6 / interval.length_us() as f64
    }

    fn extend_losses(&mut self, reading: &RateStretch, symptom: Option<RateSymptom>) {
        for is_certain in [false, true] {
            let counts =
                |it: &RateSymptom| !is_certain || !matches!(it, RateSymptom::FewerUpdates(_));
            let open = &mut self.open[usize::from(is_certain)];
            let Some(symptom) = symptom.filter(counts) else {
                *open = None;
                continue;
            };
            let loss = match open {
                Some(loss) => {
                    loss.stretch.join(reading);
                    // The first reading may be slow only in part, so a later one has truer figures.
                    if discriminant(&loss.symptom) != discriminant(&symptom)
                        || loss.stretch.readings == 2
                    {
                        loss.symptom = symptom;
                    }
                    loss
                }
                None => open.insert(RateLoss {
                    stretch: *reading,
                    symptom,
                    is_certain,
                }),
            };
            let worst = &mut self.worst[usize::from(is_certain)];
            let rank = |loss: &RateLoss| (loss.stretch.on_time, loss.stretch.readings);
            if worst.is_none_or(|worst| rank(&worst) < rank(loss)) {
                *worst = Some(*loss);
            }
        }
    }

    fn extend_level(&mut self, reading: &RateStretch) -> RateStretch {
        let is_same =
            |level: &RateStretch| (level.mean.bots / reading.mean.bots - 1.0).abs() <= 1.0 - HELD;
        let level = match self.level.filter(is_same) {
            Some(mut level) => {
                level.join(reading);
                level
            }
            None => *reading,
        };
        self.level = Some(level);
        let is_peak = |peak: RateStretch| HELD * peak.mean.bots <= level.mean.bots;
        if level.readings >= 2 && self.peak_level.is_none_or(is_peak) {
            self.peak_level = Some(level);
        }
        level
    }

    /// How the server ran with the most bots that stayed for a while.
    pub(crate) fn peak_load(&self) -> Option<LoadSample> {
        let level = self.peak_level.filter(RateStretch::was_on_time)?;
        Some(level.mean)
    }
}
