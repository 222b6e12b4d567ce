//! What to take from the lines of a log.

use std::path::PathBuf;
use std::time::Duration;

use lagswarm_metrics::{SampleRange, Samples};
use regex::bytes::Regex;

/// A time of fewer steps of its last digit than this is known only as a range.
const FINE_STEPS: f64 = 20.0;

/// A pattern whose named groups are times, and whose matches may be counted.
#[derive(Clone, Debug)]
pub struct LogRule {
    /// It is tried on each line.
    pub pattern: Regex,
    /// What 1 stands for in a group.
    pub unit: Duration,
    /// The counter of the lines that match.
    pub counter: Option<String>,
    /// It is `None` for the output of a launched server, until that has a file.
    pub file: Option<PathBuf>,
}

/// The times of one metric, while lines are being read.
#[derive(Default)]
pub(crate) struct LoggedTimes {
    exact: Vec<(u64, u64)>,
    coarse: Vec<(SampleRange, u64)>,
    coarse_total_ns: u64,
}

impl LogRule {
    /// The names of its metrics.
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.pattern.capture_names().flatten()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.metrics().chain(self.counter.as_deref())
    }
}

impl LoggedTimes {
    /// Returns `None` if the text is no time.
    ///
    /// A `3` may be rounded, cut off, or the difference of two readings of a clock that counts
    /// whole units. So all that it says for sure is "between 2 and 4".
    pub(crate) fn add(&mut self, text: &str, unit: Duration) -> Option<()> {
        let value: f64 = text
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite() && *it >= 0.0)?;
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let decimals = digits.split_once('.').map_or(0, |split| split.1.len());
        let step = 10_f64.powf(exponent.parse::<f64>().ok()? - decimals as f64);
        let nanos = |value: f64| (value * unit.as_nanos() as f64).round() as u64;
        if value >= FINE_STEPS * step {
            self.exact.push((nanos(value), 1));
        } else {
            let range = SampleRange::new(nanos(value - step), Some(nanos(value + step)));
            self.coarse.push((range, 1));
            self.coarse_total_ns = self.coarse_total_ns.saturating_add(nanos(value));
        }
        Some(())
    }

    pub(crate) fn into_samples(self) -> Samples {
        let mut samples = Samples::from_pairs(self.exact);
        samples.merge(&Samples::from_ranges(self.coarse, self.coarse_total_ns));
        samples
    }
}
