//! Finds the stretches of a run in which the server did not hold its tick or snapshot rate.
//!
//! Telemetry adds up the ticks of all rooms and does not say how many rooms there are. So a room's
//! rate is inferred, by comparing what the bots get with what they got under a lighter load.

use std::mem::discriminant;

use lagswarm_metrics::names::{
    BOTS_JOINED, LINK_DELAY, MESSAGES_RECEIVED, REJOINS, REQUESTS_ANSWERED, SNAPSHOT_GAP,
    SNAPSHOTS_EXPECTED, SNAPSHOTS_RECEIVED, TICK, TICK_LATE, TICKS, TICKS_SKIPPED,
};
use lagswarm_metrics::{Measurements, RunPhase, Samples};

use crate::info::RunInfo;
use crate::load_sample::LoadSample;
use crate::store::interval::StoredInterval;
use crate::time_range::TimeRange;

/// A rate is held down to this share of it, since plain timers lose a few percent.
const HELD: f64 = 0.9;
/// One short stall leaves more of a rate than this, even in a short run.
const DEEP_LOSS: f64 = 0.4;
/// A server's budget is taken to be at least this share of the time between its ticks.
const LEAST_BUDGET_SHARE: f64 = 0.25;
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
/// One thread's ticks can seem to fill this much, because records do not come on the second.
const ONE_THREAD: f64 = 1.25;
/// A loop that wakes now and then to run several ticks is up to this late, and still keeps up.
const HARMLESS_LATENESS_NS: f64 = 50e6;
/// A link whose round trip is shorter than this has no growing queue.
const CLEAR_LINK_NS: f64 = 250e6;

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
            let joins = (overall.counter(BOTS_JOINED)).saturating_add(overall.counter(REJOINS));
            let has_open_room = u64::from(interval.bots) > joins;
            let symptom = (self.measure(interval, overall, &now, has_open_room))
                .or_else(|| self.infer(&now, overall, info).filter(|_| fewest > 0.0));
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
        let unrequested = messages.saturating_sub(overall.total(REQUESTS_ANSWERED));
        unrequested as f64 / bots * 1e6 / interval.length_us() as f64
    }

    /// The symptoms that need no baseline.
    fn measure(
        &self,
        interval: &StoredInterval,
        overall: &Measurements,
        now: &LoadSample,
        has_open_room: bool,
    ) -> Option<RateSymptom> {
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let due = overall.counter(TICKS);
        let run = due.saturating_sub(overall.counter(TICKS_SKIPPED));
        if let Some(run @ ..HELD) = share(run, due) {
            return Some(RateSymptom::Skipped(run));
        }
        if let Some(rate) = self.tick_rate {
            // Without any tick the room may be a lobby, and one tick may fall in the next record.
            if has_open_room && now.ticks > 0.0 && now.ticks + 1.0 < HELD * rate {
                return Some(RateSymptom::TooFewTicks);
            }
            let late = overall
                .metric(TICK_LATE)
                .and_then(|late| late.percentile(50.0));
            if let Some(late) = late.filter(|&late| late > HARMLESS_LATENESS_NS.max(2e9 / rate)) {
                return Some(RateSymptom::Late(late));
            }
        }
        // A link that holds snapshots back shows it in its delay. Of the others, the best counts.
        let is_clear = |own: &&Measurements| {
            let delay = own.metric(LINK_DELAY).and_then(Samples::mean);
            delay.is_some_and(|delay| delay < CLEAR_LINK_NS)
        };
        let profiles = interval.by_source.profiles.values().filter(is_clear);
        let received = profiles.filter_map(|own| {
            share(
                own.counter(SNAPSHOTS_RECEIVED),
                own.counter(SNAPSHOTS_EXPECTED),
            )
        });
        let received = received.reduce(f64::max).filter(|&share| share < HELD);
        received.map(RateSymptom::MissingSnapshots)
    }

    /// The symptoms that show against a baseline. The fastest baseline that has one is named.
    fn infer(
        &self,
        now: &LoadSample,
        overall: &Measurements,
        info: &RunInfo,
    ) -> Option<RateSymptom> {
        if overall.counter(SNAPSHOTS_EXPECTED) > 0 {
            return None;
        }
        let baselines = info.load_samples.iter().chain(&self.baselines);
        let lighter = baselines.filter(|before| HELD * before.bots <= now.bots);
        let fastest = |has_symptom: &dyn Fn(&LoadSample) -> bool| {
            let found = lighter.clone().filter(|before| has_symptom(before));
            found
                .max_by(|a, b| a.updates.total_cmp(&b.updates))
                .copied()
        };
        let has_fewer_updates = |before: &LoadSample| {
            let is_busy = before.is_steady && now.threads >= BUSY_THREAD;
            let limit = if is_busy { HELD } else { 0.5 };
            // A server that has gone quiet is not a slow one.
            let has_fallen = now.updates > 0.0 && now.updates < limit * before.updates;
            has_fallen && (self.sees_snapshots || is_busy)
        };
        (fastest(&|before| self.has_slowed(before, now)).map(RateSymptom::Slowed))
            .or_else(|| fastest(&has_fewer_updates).map(RateSymptom::FewerUpdates))
    }

    /// Either figure may fall in a healthy server: the ticks for each bot as rooms fill, and the
    /// updates as the game calms down. So both must fall, and ticks must be short of time.
    fn has_slowed(&self, before: &LoadSample, now: &LoadSample) -> bool {
        // Other messages also grow rare when bots wait in a lobby, so they need a thread's limit.
        let is_busy =
            now.threads >= BUSY_THREAD && (self.sees_snapshots || now.threads <= ONE_THREAD);
        // Rooms that close take their work with them.
        let has_more_work = HELD * now.bots > before.bots || now.threads >= before.threads;
        // A fixed set of rooms gives the same ticks under any load.
        let kept_up = before.threads < FULL_THREAD || self.has_whole_rooms(before);
        let is_one_room =
            (self.tick_rate).is_some_and(|rate| (now.ticks / rate - 1.0).abs() < 0.05);
        let has_fixed_rooms = kept_up && (now.ticks / before.ticks - 1.0).abs() < 0.05
            || is_one_room && before.ticks <= now.ticks && before.updates < 1.0;
        let has_updates = before.updates >= 1.0;
        let (held, growth) = match before.is_steady && has_updates {
            true => (HELD, 2.0),
            false => (0.8, 1.5),
        };
        let has_collapsed = now.updates < DEEP_LOSS * before.updates;
        let has_stopped_growing =
            now.ticks < before.ticks * if has_collapsed { 2.0 } else { growth };
        // The more time a thread has to spare, the deeper the fall must be.
        let limit = held * now.threads.min(1.0);
        let has_fewer_ticks = now.ticks / now.bots < limit * before.ticks / before.bots;
        let has_fewer_updates = match has_updates {
            true => now.updates < limit * before.updates,
            false => (FULL_THREAD..ONE_THREAD).contains(&now.threads),
        };
        is_busy
            && has_more_work
            && !has_fixed_rooms
            && has_stopped_growing
            && has_fewer_ticks
            && has_fewer_updates
    }

    /// Whether some number of rooms at the full rate would give these ticks.
    fn has_whole_rooms(&self, load: &LoadSample) -> bool {
        let rooms = self.tick_rate.map(|rate| load.ticks / rate);
        rooms.is_some_and(|rooms| (rooms - rooms.round()).abs() <= 0.015 * rooms)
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

    /// The loss that is best shown, if there was one. Call it after the last interval.
    pub(crate) fn loss(&self, info: &RunInfo, measured_s: f64) -> Option<RateLoss> {
        let lasting = |loss: Option<RateLoss>| {
            let mut loss = loss?;
            let RateStretch { mean, readings, .. } = loss.stretch;
            let fills = loss.stretch.fills(measured_s) && (readings > 2 || self.is_deep(&loss));
            // A room with time to spare that ticks slowly for a while may be waiting for its match.
            let may_be_lobby =
                matches!(loss.symptom, RateSymptom::TooFewTicks) && mean.threads < BUSY_THREAD;
            // Without a stated rate, it may also have a budget that is a part of its tick period.
            let may_be_meant =
                info.tick_rate.is_none() && self.tick_rate < Some(mean.ticks / LEAST_BUDGET_SHARE);
            loss.is_certain &= !may_be_lobby || fills && !may_be_meant;
            (fills || readings >= LASTING_READINGS).then_some(loss)
        };
        let [suspected, certain] = self.worst.map(lasting);
        let losses = [certain, self.judge_peak(info), suspected]
            .into_iter()
            .flatten();
        losses.min_by_key(|loss| !loss.is_certain)
    }

    /// Whether a loss over two readings is more than one stall between them.
    fn is_deep(&self, loss: &RateLoss) -> bool {
        let now = loss.stretch.mean;
        let share = match loss.symptom {
            RateSymptom::Skipped(share) | RateSymptom::MissingSnapshots(share) => share,
            RateSymptom::TooFewTicks => self.tick_rate.map_or(1.0, |rate| now.ticks / rate),
            RateSymptom::Slowed(before) | RateSymptom::FewerUpdates(before) => {
                now.updates / before.updates
            }
            RateSymptom::Late(_) | RateSymptom::Saturated | RateSymptom::FullThread => 1.0,
        };
        share < DEEP_LOSS
    }

    /// Judges the most bots by the mean of their readings. An overloaded server's records come so
    /// unevenly that single readings may look healthy, and it may have been full from the start.
    fn judge_peak(&self, info: &RunInfo) -> Option<RateLoss> {
        let stretch = self.peak_level?;
        let now = stretch.mean;
        let mut baselines = info.load_samples.iter().chain(&self.baselines);
        let has_collapsed = |before: &&LoadSample| {
            let is_deep = before.bots < now.bots && now.updates < DEEP_LOSS * before.updates;
            is_deep && now.updates > 0.0 && self.has_slowed(before, &now)
        };
        let is_as_when_idle = |before: &LoadSample| {
            before.threads < BUSY_THREAD && (1.0..=now.updates / HELD).contains(&before.updates)
        };
        let symptom = match baselines.clone().find(has_collapsed) {
            Some(before) => RateSymptom::Slowed(*before),
            None if baselines.any(is_as_when_idle) => return None,
            None => self.judge_full_thread(&stretch)?,
        };
        Some(RateLoss {
            stretch,
            symptom,
            is_certain: !matches!(symptom, RateSymptom::FullThread),
        })
    }

    fn judge_full_thread(&self, stretch: &RateStretch) -> Option<RateSymptom> {
        let (now, rate) = (&stretch.mean, self.tick_rate?);
        // If records came late, a second's ticks may have crossed either end of the stretch.
        let doubt = if self.has_late_records {
            1.0 / stretch.seconds().max(4.0)
        } else {
            0.0
        };
        let full = FULL_THREAD * (1.0 - doubt)..1.1 + doubt;
        if self.reports_lateness || !full.contains(&now.threads) {
            return None;
        }
        if !self.has_whole_rooms(now) && (1.0..rate / 4.0).contains(&now.updates) {
            return Some(RateSymptom::Saturated);
        }
        // A single room has nothing to share its thread with.
        let may_wait = HELD * now.ticks > rate && now.updates < HELD * rate;
        may_wait.then_some(RateSymptom::FullThread)
    }
}
