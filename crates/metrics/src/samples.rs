//! The sparse histogram.
//!
//! A dense HdrHistogram is over 100 KiB. A run has hundreds of histograms, which would miss the
//! cache on every sample, and a sliding window holds one for each second.

use crate::bucket::Bucket;
use crate::coarse::{CoarseSamples, SampleRange};
use crate::pairs::{at_rank, normalise, saturating_sum};

/// How many pairs a search passes over in one long step.
const SKIP: usize = 16;

/// A histogram of times. Some of its samples may be coarse: only a range is known for them.
///
/// `pairs` and `quantile` give the exact samples as they were put in. The other statistics, and the
/// serialised form, go by HdrHistogram's buckets, so that a report agrees with its histogram log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples {
    /// `(nanoseconds, count)`, in rising order of value. No count is 0.
    pub(crate) pairs: Vec<(u64, u64)>,
    pub(crate) coarse: Option<Box<CoarseSamples>>,
}

impl Samples {
    /// Takes pairs in any order; a value may repeat.
    pub fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        normalise(&mut pairs);
        let coarse = None;
        Self { pairs, coarse }
    }

    /// Takes the counts of coarse samples in any order, and the exact sum of those samples.
    pub fn from_ranges(ranges: Vec<(SampleRange, u64)>, total_ns: u64) -> Self {
        Self {
            pairs: Vec::new(),
            coarse: CoarseSamples::new(ranges, total_ns),
        }
    }

    /// The same samples with one value for each bucket, as they are after being stored.
    pub fn rounded(&self) -> Self {
        self.shortened(0)
    }

    /// The [rounded](Self::rounded) samples, had each taken `nanos` less.
    pub fn shortened(&self, nanos: u64) -> Self {
        let shorten =
            |&(value, count): &(u64, u64)| (Bucket::of(value.saturating_sub(nanos)).value(), count);
        Self {
            coarse: self.coarse.as_ref().and_then(|it| it.shortened(nanos)),
            ..Self::from_pairs(self.pairs.iter().map(shorten).collect())
        }
    }

    /// The exact samples, as `(nanoseconds, count)`.
    pub fn pairs(&self) -> &[(u64, u64)] {
        &self.pairs
    }

    /// The coarse samples, with the count of each range.
    pub fn ranges(&self) -> &[(SampleRange, u64)] {
        self.coarse.as_ref().map_or(&[], |coarse| &coarse.ranges)
    }

    /// Whether some samples are coarse, so that percentiles are ranges.
    pub fn is_coarse(&self) -> bool {
        self.coarse.is_some()
    }

    /// Whether more is known of the samples than their count and their sum.
    pub fn has_shape(&self) -> bool {
        !self.is_coarse() || self.max() > Some(0.0)
    }

    /// The exact samples, with each value moved to the middle of its bucket.
    pub fn bucket_middles(&self) -> impl Iterator<Item = (u64, u64)> {
        (self.pairs.iter()).map(|&(nanos, count)| (Bucket::of(nanos).middle(), count))
    }

    /// The coarse samples, each at the top of its range, or at the bottom of one without an end.
    pub fn range_tops(&self) -> impl Iterator<Item = (u64, u64)> {
        (self.ranges().iter()).map(|&(range, count)| (range.top(), count))
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && !self.is_coarse()
    }

    /// How many samples there are.
    pub fn count(&self) -> u64 {
        let coarse = self.ranges().iter().map(|range| range.1);
        saturating_sum(self.pairs.iter().map(|pair| pair.1).chain(coarse))
    }

    /// How many samples lie in buckets and ranges wholly above `nanos`.
    pub fn count_over(&self, nanos: u64) -> u64 {
        let exact = (self.pairs.iter()).filter(|pair| Bucket::of(pair.0).lowest() > nanos);
        let coarse = (self.ranges().iter()).filter(|it| it.0.ends()[0] >= nanos as f64);
        saturating_sum(exact.map(|it| it.1).chain(coarse.map(|it| it.1)))
    }

    /// The bottom of the lowest bucket or range.
    pub fn min(&self) -> Option<f64> {
        let exact = self.pairs.first().map(|it| Bucket::of(it.0).lowest());
        let coarse = self.ranges().first().map(|it| it.0.ends()[0]);
        let exact = exact.map(|nanos| nanos as f64);
        exact.into_iter().chain(coarse).reduce(f64::min)
    }

    /// The top of the highest bucket, or of the [range tops](Self::range_tops).
    pub fn max(&self) -> Option<f64> {
        let exact = self.pairs.last().map(|it| Bucket::of(it.0).highest());
        let all = self.range_tops().map(|it| it.0).chain(exact);
        Some(all.max()? as f64)
    }

    /// The mean, in nanoseconds. Coarse samples make it no less exact.
    pub fn mean(&self) -> Option<f64> {
        (!self.is_empty()).then(|| self.total_ns() / self.count() as f64)
    }

    /// The sum of all samples.
    pub fn total_ns(&self) -> f64 {
        let product = |(nanos, count)| nanos as f64 * count as f64;
        let coarse = self.coarse.as_ref().map_or(0, |coarse| coarse.total_ns);
        self.bucket_middles().map(product).sum::<f64>() + coarse as f64
    }

    /// The least value, in nanoseconds, that `quantile` of the exact samples do not exceed.
    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        let count = saturating_sum(self.pairs.iter().map(|pair| pair.1));
        at_rank(&self.pairs, (quantile * count as f64).ceil() as u64, count)
    }

    /// The top of the bucket that holds the sample of the nearest rank, as HdrHistogram for C and
    /// for Python reports it. `percent` is from 0 to 100.
    ///
    /// Of coarse samples it gives the top of the [range](Self::percentile_range), or its bottom if
    /// it has no end. That serves a chart, but no verdict.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let [low, high] = self.percentile_range(percent, 0)?;
        Some(if high.is_finite() { high } else { low })
    }

    /// The least and the most that a percentile can be, if there are `slower` more samples of
    /// infinite length. The two are equal unless samples are coarse.
    pub fn percentile_range(&self, percent: f64, slower: u64) -> Option<[f64; 2]> {
        let count = self.count();
        let rank = (percent * count.saturating_add(slower) as f64 / 100.0 + 0.5) as u64;
        if slower > 0 && rank.max(1) > count {
            return Some([f64::INFINITY; 2]);
        }
        let top = |nanos| Bucket::of(nanos).highest() as f64;
        if !self.is_coarse() {
            return Some([top(at_rank(&self.pairs, rank, count)?); 2]);
        }
        let [low, high] = [0, 1].map(|end| {
            let exact = self.pairs.iter().map(|it| (top(it.0), it.1));
            let coarse = self.ranges().iter().map(|it| (it.0.ends()[end], it.1));
            let mut all: Vec<_> = exact.chain(coarse).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            at_rank(&all, rank, count)
        });
        Some([low?, high?])
    }

    /// Adds the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        match self.pairs.is_empty() {
            true => self.pairs.clone_from(&other.pairs),
            false => self.add(other.pairs.iter().copied()),
        }
        CoarseSamples::add(&mut self.coarse, other.coarse.as_deref());
    }

    /// Adds pairs whose values rise strictly.
    pub(crate) fn add(&mut self, pairs: impl Iterator<Item = (u64, u64)>) {
        // A long run has met nearly every value already, so most sums need no new room.
        let new = self.update_counts(pairs, u64::saturating_add);
        let mut unmoved = self.pairs.len();
        self.pairs.reserve_exact(new.len());
        self.pairs.extend_from_slice(&new);
        // Filling from the back moves each pair only once.
        for (earlier, &pair) in new.iter().enumerate().rev() {
            while unmoved > 0 && self.pairs[unmoved - 1].0 > pair.0 {
                self.pairs[unmoved + earlier] = self.pairs[unmoved - 1];
                unmoved -= 1;
            }
            self.pairs[unmoved + earlier] = pair;
        }
    }

    /// Removes samples that were merged in before.
    pub fn subtract(&mut self, other: &Self) {
        self.update_counts(other.pairs.iter().copied(), u64::saturating_sub);
        self.pairs.retain(|pair| pair.1 > 0);
        CoarseSamples::subtract(&mut self.coarse, other.coarse.as_deref());
    }

    /// Updates the count of each value that is here already, and returns the other pairs.
    fn update_counts(
        &mut self,
        pairs: impl Iterator<Item = (u64, u64)>,
        update: impl Fn(u64, u64) -> u64,
    ) -> Vec<(u64, u64)> {
        let (mut next, mut absent) = (0, Vec::new());
        for (value, count) in pairs {
            // A second has far fewer values than a run, so the search takes long steps first.
            while self
                .pairs
                .get(next + SKIP)
                .is_some_and(|own| own.0 <= value)
            {
                next += SKIP;
            }
            next += self.pairs[next..]
                .iter()
                .take_while(|own| own.0 < value)
                .count();
            match self.pairs.get_mut(next).filter(|own| own.0 == value) {
                Some(own) => own.1 = update(own.1, count),
                None => absent.push((value, count)),
            }
        }
        absent
    }
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::bucket::{MAX_SAMPLE_NS, SIGNIFICANT_DIGITS};
    use crate::packing::{pack, unpack};

    fn pairs() -> impl Strategy<Value = Vec<(u64, u64)>> {
        let nanos = (0..=MAX_SAMPLE_NS, 0..42_u32).prop_map(|(nanos, shift)| nanos >> shift);
        vec((nanos, 1..300_u64), 1..60)
    }

    fn of(pairs: &[(u64, u64)]) -> Samples {
        Samples::from_pairs(pairs.to_vec()).rounded()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_hdrhistogram(pairs in pairs(), percent in 1.0..100.0_f64) {
            let mut theirs = Histogram::<u64>::new_with_max(MAX_SAMPLE_NS, SIGNIFICANT_DIGITS)?;
            for &(nanos, count) in &pairs {
                theirs.record_n(nanos, count)?;
            }
            let ours = of(&pairs);
            prop_assert_eq!(ours.count(), theirs.len());
            prop_assert_eq!(ours.min(), Some(theirs.min() as f64));
            prop_assert_eq!(ours.max(), Some(theirs.max() as f64));
            prop_assert!((ours.mean().unwrap() - theirs.mean()).abs() <= theirs.mean() * 1e-9);
            // That crate rounds a rank up; half a sample less makes it the nearest.
            let quantile = percent / 100.0 - 0.5 / theirs.len() as f64;
            let expected = theirs.value_at_quantile(quantile.max(1e-12)) as f64;
            prop_assert_eq!(ours.percentile(percent), Some(expected));
        }

        #[test]
        fn adds_subtracts_and_packs_without_loss(first in pairs(), second in pairs()) {
            let mut both = of(&first);
            both.merge(&of(&second));
            prop_assert_eq!(&both, &of(&[first.clone(), second.clone()].concat()));
            let mut dense = crate::DenseSamples::default();
            dense.add(&of(&first));
            dense.add(&Samples::from_pairs(second.clone()));
            prop_assert_eq!(&dense.take(), &both);
            dense.add(&of(&first));
            prop_assert_eq!(dense.take(), of(&first));
            prop_assert_eq!(unpack(&pack(&both)?), Some(both.clone()));
            both.subtract(&of(&first));
            prop_assert_eq!(both, of(&second));
        }

        #[test]
        fn unpacks_any_bytes_within_range(bytes in vec(any::<u8>(), 0..40)) {
            let max = unpack(&bytes).and_then(|unpacked| unpacked.max());
            prop_assert!(max.unwrap_or(0.0) < MAX_SAMPLE_NS as f64 * 1.001);
        }
    }
}
