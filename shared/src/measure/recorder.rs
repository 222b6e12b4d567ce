//! Collects samples and counts on a hot path.

use std::time::Duration;

use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;

use super::{MAX_SAMPLE_NS, Measurements, SIGNIFICANT_DIGITS, Samples};

/// The most metrics, and the most counters, that one recorder holds. What comes under further
/// names is counted as `names_over_limit`.
pub const MAX_NAMES: usize = 512;

/// Histograms and counters by name. It allocates only while it meets new names and values.
#[derive(Debug, Default)]
pub struct Recorder {
    metrics: FxHashMap<Box<str>, Series>,
    counters: FxHashMap<Box<str>, u64>,
    over_limit: u64,
}

#[derive(Debug)]
struct Series {
    histogram: Histogram<u32>,
    /// One value from each bucket in use. Walking every bucket instead would stall the worker.
    used: Vec<u64>,
}

impl Series {
    fn new() -> Self {
        let histogram = Histogram::new_with_bounds(1, MAX_SAMPLE_NS, SIGNIFICANT_DIGITS)
            .expect("the bounds are constants that the histogram accepts");
        Self {
            histogram,
            used: Vec::new(),
        }
    }

    fn record(&mut self, nanos: u64) {
        if self.histogram.count_at(nanos) == 0 {
            self.used.push(nanos);
        }
        self.histogram.saturating_record(nanos);
    }

    fn take(&mut self) -> Samples {
        let histogram = &self.histogram;
        let bucket = |nanos| {
            let middle = histogram.median_equivalent(nanos).min(MAX_SAMPLE_NS);
            (middle, histogram.count_at(nanos).into())
        };
        let pairs = self.used.drain(..).map(bucket).collect();
        self.histogram.reset();
        Samples::from_pairs(pairs)
    }
}

impl Recorder {
    /// Adds one sample to a metric.
    pub fn record(&mut self, metric: &str, value: Duration) {
        let nanos = value.as_nanos().min(MAX_SAMPLE_NS.into()) as u64;
        if let Some(series) = self.metrics.get_mut(metric) {
            series.record(nanos);
        } else if self.metrics.len() < MAX_NAMES {
            let series = self.metrics.entry(metric.into());
            series.or_insert_with(Series::new).record(nanos);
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

    /// Hands over what was recorded since the last call.
    pub fn take(&mut self) -> Measurements {
        let mut taken = Measurements::default();
        for (name, series) in &mut self.metrics {
            if !series.used.is_empty() {
                taken.metrics.insert(name.to_string(), series.take());
            }
        }
        let over_limit = ("names_over_limit", &mut self.over_limit);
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
        let mut recorder = Recorder::default();
        for millis in 1..=1000 {
            recorder.record("rtt", Duration::from_millis(millis));
        }
        recorder.record("rtt", Duration::MAX);
        recorder.count("shots", 2);
        let taken = recorder.take();
        let rtt = &taken.metrics["rtt"];
        assert_eq!((rtt.count(), taken.counter("shots")), (1001, 2));
        assert!(rtt.quantile(0.5).unwrap().abs_diff(501_000_000) < 501_000);
        assert!(rtt.quantile(1.0).unwrap().abs_diff(MAX_SAMPLE_NS) < MAX_SAMPLE_NS / 1000);
        assert_eq!(recorder.take(), Measurements::default());
    }

    #[test]
    fn counts_names_past_the_limit() {
        let mut recorder = Recorder::default();
        for index in 0..MAX_NAMES + 3 {
            recorder.count(&format!("c{index}"), 1);
        }
        assert_eq!(recorder.take().counter("names_over_limit"), 3);
    }
}
