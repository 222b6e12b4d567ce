//! The signs of a lost rate in one reading.

use lagswarm_metrics::names::{
    LINK_DELAY, SNAPSHOTS_EXPECTED, SNAPSHOTS_LOST, SNAPSHOTS_RECEIVED, TICK_LATE, TICKS,
    TICKS_SKIPPED,
};
use lagswarm_metrics::{Measurements, Samples};

use super::{BUSY_THREAD, DEEP_LOSS, FULL_THREAD, HELD, RateMonitor, RateSymptom};
use crate::info::RunInfo;
use crate::load_sample::LoadSample;
use crate::store::interval::StoredInterval;

/// One thread's ticks can seem to fill this much, because records do not come on the second.
const ONE_THREAD: f64 = 1.25;
/// A loop that wakes now and then to run several ticks is up to this late, and still keeps up.
const HARMLESS_LATENESS_NS: f64 = 50e6;
/// A link whose round trip is shorter than this has no growing queue.
const CLEAR_LINK_NS: f64 = 250e6;

impl RateMonitor {
    /// The symptoms that need no baseline.
    pub(super) fn measure(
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
                .and_then(|late| Some(late.percentile_range(50.0, 0)?[0]));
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
                own.counter(SNAPSHOTS_RECEIVED) + own.counter(SNAPSHOTS_LOST),
                own.counter(SNAPSHOTS_EXPECTED),
            )
        });
        let received = received.reduce(f64::max).filter(|&share| share < HELD);
        received.map(RateSymptom::MissingSnapshots)
    }

    /// The symptoms that show against a baseline. The fastest baseline that has one is named.
    pub(super) fn infer(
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
        (fastest(&|before| self.has_slowed(before, now, info)).map(RateSymptom::Slowed))
            .or_else(|| fastest(&has_fewer_updates).map(RateSymptom::FewerUpdates))
    }

    /// Either figure may fall in a healthy server: the ticks for each bot as rooms fill, and the
    /// updates as the game calms down. So both must fall, and ticks must be short of time.
    pub(super) fn has_slowed(&self, before: &LoadSample, now: &LoadSample, info: &RunInfo) -> bool {
        // Other messages also grow rare when bots wait in a lobby, so they need a thread's limit.
        let is_busy =
            now.threads >= BUSY_THREAD && (self.sees_snapshots || now.threads <= ONE_THREAD);
        // Rooms that close take their work with them.
        let has_more_work = HELD * now.bots > before.bots || now.threads >= before.threads;
        let has_fixed_rooms = self.may_have_fixed_rooms(before, now, info);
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

    /// A fixed set of rooms gives the same ticks under any load, and so does a full thread. Ticks
    /// that grew with the bots until the thread was full tell the two apart.
    fn may_have_fixed_rooms(&self, before: &LoadSample, now: &LoadSample, info: &RunInfo) -> bool {
        let is_near = |ticks: f64| (now.ticks / ticks - 1.0).abs() < 0.05;
        let kept_up = before.threads < FULL_THREAD || self.has_whole_rooms(before);
        if before.updates < 1.0 {
            let is_one_room = self.tick_rate.is_some_and(is_near) && before.ticks <= now.ticks;
            return is_one_room || kept_up && is_near(before.ticks);
        }
        let had_fewer_rooms = |first: &LoadSample| {
            first.is_steady && first.bots < before.bots && first.ticks < 0.8 * before.ticks
        };
        let mut baselines = info.load_samples.iter().chain(&self.baselines);
        let has_filled_up = now.threads >= HELD && baselines.any(had_fewer_rooms);
        kept_up && is_near(before.ticks) && !has_filled_up
    }

    /// Whether some number of rooms at the full rate would give these ticks.
    pub(super) fn has_whole_rooms(&self, load: &LoadSample) -> bool {
        let rooms = self.tick_rate.map(|rate| load.ticks / rate);
        rooms.is_some_and(|rooms| (rooms - rooms.round()).abs() <= 0.015 * rooms)
    }
}
