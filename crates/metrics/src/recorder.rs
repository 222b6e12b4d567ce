//! Collects samples and counts on a hot path.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::bucket::{Bucket, MAX_SAMPLE_NS};
use crate::measurements::Measurements;
use crate::names::NAMES_OVER_LIMIT;
use crate::samples::Samples;
use crate::shifts::{RetracedShot, ShiftCounts};

/// The most metrics, and the most counters, that one recorder holds. What comes under further
/// names is counted as `names_over_limit`.
pub const MAX_NAMES: usize = 512;

/// Histograms and counters by name.
#[derive(Debug, Default)]
pub struct MetricsRecorder {
    metrics: FxHashMap<Box<str>, BatchedSamples>,
    counters: FxHashMap<Box<str>, u64>,
    shifts: Option<Box<ShiftCounts>>,
    over_limit: u64,
}

/// A histogram that takes samples in batches, because appending to a list is cheaper than a search.
#[derive(Debug, Default)]
struct BatchedSamples {
    recent: Vec<u64>,
    flushed: Samples,
}

/// Samples wait in a list until there are this many.
const BATCH: usize = 2048;

impl BatchedSamples {
    #[inline]
    fn record(&mut self, nanos: u64) {
        if self.recent.len() == BATCH {
            self.flush();
        }
        self.recent.push(Bucket::of(nanos).value());
    }

    fn flush(&mut self) {
        self.recent.sort_unstable();
        let runs = self.recent.chunk_by(|a, b| a == b);
        self.flushed.add(runs.map(|run| (run[0], run.len() as u64)));
        self.recent.clear();
    }
}

impl MetricsRecorder {
    /// Adds one sample to a metric.
    pub fn record(&mut self, metric: &str, value: Duration) {
        let nanos = value.as_nanos().min(MAX_SAMPLE_NS.into()) as u64;
        if let Some(series) = self.metrics.get_mut(metric) {
            series.record(nanos);
        } else if self.metrics.len() < MAX_NAMES {
            let series = self.metrics.entry(metric.into());
            series.or_default().record(nanos);
        } else {
            self.over_limit += 1;
        }
    }

    /// Adds to a counter.
    pub fn count(&mut self, counter: &str, gain: u64) {
        if let Some(total) = self.counters.get_mut(counter) {
            *total = total.saturating_add(gain);
        } else if self.counters.len() < MAX_NAMES {
            self.counters.insert(counter.into(), gain);
        } else {
            self.over_limit += 1;
        }
    }

    /// Counts a shot at each shift at which its verdict is right.
    pub fn count_shifts(&mut self, shot: &RetracedShot) {
        self.shifts.get_or_insert_default().add(shot);
    }

    /// Hands over what was recorded since the last call.
    pub fn take(&mut self) -> Measurements {
        let mut taken = Measurements {
            shifts: self.shifts.take(),
            ..Measurements::default()
        };
        for (name, series) in &mut self.metrics {
            if !series.recent.is_empty() {
                series.flush();
                let samples = std::mem::take(&mut series.flushed);
                taken.metrics.insert(name.to_string(), samples);
            }
        }
        let over_limit = (NAMES_OVER_LIMIT, &mut self.over_limit);
        let counters = self.counters.iter_mut().map(|(name, gain)| (&**name, gain));
        for (name, gain) in counters.chain([over_limit]) {
            if *gain > 0 {
                taken.counters.insert(name.into(), std::mem::take(gain));
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_three_digits_and_starts_afresh() {
        let mut recorder = MetricsRecorder::default();
        for millis in (1..=1000).cycle().take(5000) {
            recorder.record("rtt", Duration::from_millis(millis));
        }
        recorder.record("rtt", Duration::MAX);
        recorder.count("shots", 2);
        let taken = recorder.take();
        let rtt = &taken.metrics["rtt"];
        assert_eq!((rtt.count(), taken.counter("shots")), (5001, 2));
        assert!(rtt.quantile(0.5).unwrap().abs_diff(501_000_000) < 501_000);
        assert!(rtt.quantile(1.0).unwrap().abs_diff(MAX_SAMPLE_NS) < MAX_SAMPLE_NS / 1000);
        assert_eq!(recorder.take(), Measurements::default());
    }

    #[test]
    fn buckets_are_those_of_hdrhistogram() {
        let digits = crate::SIGNIFICANT_DIGITS;
        let full =
            hdrhistogram::Histogram::<u8>::new_with_bounds(1, MAX_SAMPLE_NS, digits).unwrap();
        for case in 0..100_000 {
            let nanos = lagswarm_base::seed::derive(0, case) >> (23 + case % 41);
            assert_eq!(Bucket::of(nanos).value(), full.median_equivalent(nanos));
        }
    }

    #[test]
    fn counts_names_past_the_limit() {
        let mut recorder = MetricsRecorder::default();
        for index in 0..MAX_NAMES + 3 {
            recorder.count(&format!("c{index}"), 1);
        }
        assert_eq!(recorder.take().counter("names_over_limit"), 3);
    }
}
