//! Samples of which only a range is known, such as those in a Prometheus histogram's buckets.

use serde::{Deserialize, Serialize};

use crate::bucket::MAX_SAMPLE_NS;

/// The times above `low`, up to and including `high`, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "(u64, Option<u64>)", into = "(u64, Option<u64>)")]
pub struct SampleRange {
    low: u64,
    /// `u64::MAX` for a range without an end.
    high: u64,
}

impl SampleRange {
    /// `high` is `None` for a range without an end.
    pub fn new(low: u64, high: Option<u64>) -> Self {
        let low = low.min(MAX_SAMPLE_NS);
        let high = high.filter(|&high| high <= MAX_SAMPLE_NS);
        let high = high.map_or(u64::MAX, |high| high.max(low));
        Self { low, high }
    }

    /// Its two ends. The second may be infinite.
    pub fn ends(self) -> [f64; 2] {
        let high = self.high().map_or(f64::INFINITY, |high| high as f64);
        [self.low as f64, high]
    }

    /// The one time that stands for the range where two cannot: its top, if it has one.
    pub(crate) fn top(self) -> u64 {
        self.high().unwrap_or(self.low)
    }

    fn high(self) -> Option<u64> {
        (self.high < u64::MAX).then_some(self.high)
    }
}

impl TryFrom<(u64, Option<u64>)> for SampleRange {
    type Error = &'static str;
    fn try_from(ends: (u64, Option<u64>)) -> Result<Self, Self::Error> {
        let range = Self::new(ends.0, ends.1);
        let is_kept = ends == range.into();
        is_kept.then_some(range).ok_or("a range is malformed")
    }
}

impl From<SampleRange> for (u64, Option<u64>) {
    fn from(range: SampleRange) -> Self {
        (range.low, range.high())
    }
}

/// How many samples lie in each range, and their exact sum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CoarseSamples {
    /// In rising order, without a count of 0. Ranges may overlap.
    pub(crate) ranges: Vec<(SampleRange, u64)>,
    pub(crate) total_ns: u64,
}

impl CoarseSamples {
    /// Takes ranges in any order; one may repeat. Returns `None` without any sample.
    pub(crate) fn new(mut ranges: Vec<(SampleRange, u64)>, total_ns: u64) -> Option<Box<Self>> {
        crate::pairs::normalise(&mut ranges);
        (!ranges.is_empty()).then(|| Box::new(Self { ranges, total_ns }))
    }

    pub(crate) fn add(sum: &mut Option<Box<Self>>, other: Option<&Self>) {
        let Some(other) = other else { return };
        let mut own = sum.take().unwrap_or_default();
        own.ranges.extend_from_slice(&other.ranges);
        *sum = Self::new(own.ranges, own.total_ns.saturating_add(other.total_ns));
    }

    pub(crate) fn subtract(sum: &mut Option<Box<Self>>, other: Option<&Self>) {
        let Some(other) = other else { return };
        let mut own = sum.take().unwrap_or_default();
        for (range, count) in &other.ranges {
            if let Ok(index) = own.ranges.binary_search_by_key(range, |own| own.0) {
                own.ranges[index].1 = own.ranges[index].1.saturating_sub(*count);
            }
        }
        *sum = Self::new(own.ranges, own.total_ns.saturating_sub(other.total_ns));
    }

    /// The least that the samples can have been, had each taken `nanos` less.
    pub(crate) fn shortened(&self, nanos: u64) -> Option<Box<Self>> {
        let shorten = |&(range, count): &(SampleRange, u64)| {
            let high = range.high().map(|high| high.saturating_sub(nanos));
            let low = range.low.saturating_sub(nanos);
            (SampleRange::new(low, high), count)
        };
        let count = crate::saturating_sum(self.ranges.iter().map(|range| range.1));
        let total_ns = self.total_ns.saturating_sub(count.saturating_mul(nanos));
        Self::new(self.ranges.iter().map(shorten).collect(), total_ns)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::{DenseSamples, Samples};

    /// Puts exact times into the buckets that these edges make.
    fn bucketed(times: &[u64], edges: &[u64]) -> Samples {
        let range = |&time: &u64| {
            let low = edges.iter().copied().rfind(|&edge| edge < time);
            let high = edges.iter().copied().find(|&edge| edge >= time);
            (SampleRange::new(low.unwrap_or(0), high), 1)
        };
        Samples::from_ranges(times.iter().map(range).collect(), times.iter().sum())
    }

    fn exact(times: &[u64]) -> Samples {
        Samples::from_pairs(times.iter().map(|&time| (time, 1)).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        // Times under 2,048 ns have a bucket each, so the exact histogram is the truth.
        #[test]
        fn a_range_holds_the_true_percentile_and_the_mean_is_exact(
            times in [vec(1..2000_u64, 1..50), vec(1..2000_u64, 0..50), vec(1..2000_u64, 0..50)],
            percent in 0.0..=100.0_f64,
        ) {
            let mut mixed = bucketed(&times[0], &[100, 500, 1000]);
            mixed.merge(&bucketed(&times[1], &[300, 1500]));
            mixed.merge(&exact(&times[2]));
            let truth = exact(&times.concat());
            let [low, high] = mixed.percentile_range(percent, 0).unwrap();
            prop_assert!((low..=high).contains(&truth.percentile(percent).unwrap()));
            prop_assert_eq!((mixed.count(), mixed.mean()), (truth.count(), truth.mean()));

            let stored = serde_json::to_string(&mixed)?;
            prop_assert_eq!(&serde_json::from_str::<Samples>(&stored)?, &mixed);
            let mut dense = DenseSamples::default();
            dense.add(&mixed);
            prop_assert_eq!(&dense.take(), &mixed);
            mixed.subtract(&bucketed(&times[0], &[100, 500, 1000]));
            mixed.subtract(&bucketed(&times[1], &[300, 1500]));
            prop_assert_eq!(mixed, exact(&times[2]));
        }
    }

    #[test]
    fn a_percentile_is_no_wider_than_its_bucket() {
        let samples = bucketed(&[50, 200, 300, 2000], &[100, 500, 1000]);
        assert_eq!(samples.percentile_range(50.0, 0), Some([100.0, 500.0]));
        assert_eq!(
            samples.percentile_range(100.0, 0),
            Some([1000.0, f64::INFINITY])
        );
        assert_eq!(samples.max(), Some(1000.0));
    }
}
