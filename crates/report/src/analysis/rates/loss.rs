//! Decides, at the end of a run, which loss of a rate to report and how certain it is.

use super::{
    BUSY_THREAD, DEEP_LOSS, FULL_THREAD, HELD, LASTING_READINGS, RateLoss, RateMonitor,
    RateStretch, RateSymptom,
};
use crate::info::RunInfo;
use crate::load_sample::LoadSample;

/// A server's budget is taken to be at least this share of the time between its ticks.
const LEAST_BUDGET_SHARE: f64 = 0.25;

impl RateMonitor {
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
            is_deep && now.updates > 0.0 && self.has_slowed(before, &now, info)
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
