//! Histograms and counters in a sparse form that is cheap to send and to merge.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The largest value that a histogram holds: one hour. Larger ones are recorded as this.
pub const MAX_SAMPLE_NS: u64 = 3_600_000_000_000;
/// The precision of every histogram.
pub const SIGNIFICANT_DIGITS: u8 = 3;

/// A histogram as `(nanoseconds, count)` pairs, in rising order of value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Samples(Vec<(u64, u64)>);

impl Samples {
    /// Takes pairs in any order; a value may repeat.
    pub fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.retain(|&(_, count)| count > 0);
        // Stable, because that sort joins two sorted runs in linear time.
        pairs.sort_by_key(|&(value, _)| value);
        pairs.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(next.1);
            }
            same
        });
        Self(pairs)
    }

    /// The `(nanoseconds, count)` pairs.
    pub fn pairs(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// How many samples there are.
    pub fn count(&self) -> u64 {
        self.0
            .iter()
            .fold(0, |sum, pair| sum.saturating_add(pair.1))
    }

    /// The least value, in nanoseconds, that `quantile` of the samples do not exceed.
    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        let rank = ((quantile * self.count() as f64).ceil() as u64).max(1);
        let mut seen = 0_u64;
        let reached = self.0.iter().find(|pair| {
            seen = seen.saturating_add(pair.1);
            seen >= rank
        });
        reached.or(self.0.last()).map(|pair| pair.0)
    }

    /// Adds the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.add(other.0.iter().copied());
    }

    pub(crate) fn add(&mut self, pairs: impl Iterator<Item = (u64, u64)>) {
        self.0.extend(pairs);
        *self = Self::from_pairs(std::mem::take(&mut self.0));
    }
}

/// Histograms and counters by name, for one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurements {
    /// Only metrics that have samples.
    pub metrics: BTreeMap<String, Samples>,
    /// What each counter gained.
    pub counters: BTreeMap<String, u64>,
}

impl Measurements {
    /// Adds everything in `other`.
    pub fn merge(&mut self, other: &Self) {
        for (name, samples) in &other.metrics {
            self.metrics.entry(name.clone()).or_default().merge(samples);
        }
        for (name, &gain) in &other.counters {
            let total = self.counters.entry(name.clone()).or_default();
            *total = total.saturating_add(gain);
        }
    }

    /// A counter's value; 0 when it is absent.
    pub fn counter(&self, name: &str) -> u64 {
        self.counters.get(name).copied().unwrap_or(0)
    }
}
