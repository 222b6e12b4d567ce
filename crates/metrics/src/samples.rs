//! The sparse histogram.
//!
//! A dense HdrHistogram is over 100 KiB. A run has hundreds of histograms, which would miss the
//! cache on every sample, and a sliding window holds one for each second.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::bucket::Bucket;

/// How many pairs a search passes over in one long step.
const SKIP: usize = 16;

/// A histogram as `(nanoseconds, count)` pairs, in rising order of value. No count is 0.
///
/// `pairs` and `quantile` give values as they were put in. The other statistics, and the serialised
/// form, go by HdrHistogram's buckets, so that a report agrees with its histogram log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples(pub(crate) Vec<(u64, u64)>);

impl Samples {
    /// Takes pairs in any order; a value may repeat.
    pub fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.retain(|&(_, count)| count > 0);
        // A stable sort joins two sorted runs in linear time.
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

    /// The same samples with one value for each bucket, as they are after being stored.
    pub fn rounded(&self) -> Self {
        let round = |&(nanos, count): &_| (Bucket::of(nanos).value(), count);
        Self::from_pairs(self.0.iter().map(round).collect())
    }

    /// The `(nanoseconds, count)` pairs.
    pub fn pairs(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// The pairs, with each value moved to the middle of its bucket.
    pub fn bucket_middles(&self) -> impl Iterator<Item = (u64, u64)> {
        (self.0.iter()).map(|&(nanos, count)| (Bucket::of(nanos).middle(), count))
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many samples there are.
    pub fn count(&self) -> u64 {
        saturating_sum(self.0.iter().map(|pair| pair.1))
    }

    /// How many samples lie in buckets wholly above `nanos`.
    pub fn count_over(&self, nanos: u64) -> u64 {
        let is_over = |pair: &&(u64, u64)| Bucket::of(pair.0).lowest() > nanos;
        saturating_sum(self.0.iter().filter(is_over).map(|pair| pair.1))
    }

    /// The bottom of the lowest bucket.
    pub fn min(&self) -> Option<f64> {
        Some(Bucket::of(self.0.first()?.0).lowest() as f64)
    }

    /// The top of the highest bucket.
    pub fn max(&self) -> Option<f64> {
        Some(Bucket::of(self.0.last()?.0).highest() as f64)
    }

    /// The mean, in nanoseconds.
    pub fn mean(&self) -> Option<f64> {
        (!self.is_empty()).then(|| self.total_ns() / self.count() as f64)
    }

    /// The sum of all samples.
    pub fn total_ns(&self) -> f64 {
        let product = |(nanos, count)| nanos as f64 * count as f64;
        self.bucket_middles().map(product).sum()
    }

    /// The least value, in nanoseconds, that `quantile` of the samples do not exceed.
    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        let count = self.count();
        self.at_rank((quantile * count as f64).ceil() as u64, count)
    }

    /// The top of the bucket that holds the sample of the nearest rank, as HdrHistogram for C and
    /// for Python reports it. `percent` is from 0 to 100.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        self.percentile_with(percent, 0)
    }

    /// The same percentile, if there are `slower` more samples of infinite length.
    pub fn percentile_with(&self, percent: f64, slower: u64) -> Option<f64> {
        let count = self.count();
        let rank = (percent * count.saturating_add(slower) as f64 / 100.0 + 0.5) as u64;
        if slower > 0 && rank.max(1) > count {
            return Some(f64::INFINITY);
        }
        Some(Bucket::of(self.at_rank(rank, count)?).highest() as f64)
    }

    fn at_rank(&self, rank: u64, count: u64) -> Option<u64> {
        let mut seen = 0_u64;
        let mut reaches = |pair: &&(u64, u64), rank| {
            seen = seen.saturating_add(pair.1);
            seen >= rank
        };
        // A high rank is found sooner from the top, but only an exact count tells where it lies.
        let reached = match rank > count / 2 && count < u64::MAX {
            true => (self.0.iter()).rfind(|pair| reaches(pair, count.saturating_sub(rank) + 1)),
            false => self.0.iter().find(|pair| reaches(pair, rank)),
        };
        reached.or(self.0.last()).map(|pair| pair.0)
    }

    /// Adds the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        match self.is_empty() {
            true => self.0.clone_from(&other.0),
            false => self.add(other.0.iter().copied()),
        }
    }

    /// Adds pairs whose values rise strictly.
    pub(crate) fn add(&mut self, pairs: impl Iterator<Item = (u64, u64)>) {
        // A long run has met nearly every value already, so most sums need no new room.
        let new = self.update_counts(pairs, u64::saturating_add);
        let mut unmoved = self.0.len();
        self.0.reserve_exact(new.len());
        self.0.extend_from_slice(&new);
        // Filling from the back moves each pair only once.
        for (earlier, &pair) in new.iter().enumerate().rev() {
            while unmoved > 0 && self.0[unmoved - 1].0 > pair.0 {
                self.0[unmoved + earlier] = self.0[unmoved - 1];
                unmoved -= 1;
            }
            self.0[unmoved + earlier] = pair;
        }
    }

    /// Removes samples that were merged in before.
    pub fn subtract(&mut self, other: &Self) {
        self.update_counts(other.0.iter().copied(), u64::saturating_sub);
        self.0.retain(|pair| pair.1 > 0);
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
            while self.0.get(next + SKIP).is_some_and(|own| own.0 <= value) {
                next += SKIP;
            }
            next += self.0[next..]
                .iter()
                .take_while(|own| own.0 < value)
                .count();
            match self.0.get_mut(next).filter(|own| own.0 == value) {
                Some(own) => own.1 = update(own.1, count),
                None => absent.push((value, count)),
            }
        }
        absent
    }

    /// One LEB128 number for each bucket: the step from the last bucket, times four, plus a count
    /// of 1 to 3. A larger count follows as a number of its own. Most buckets take one byte.
    fn pack(&self) -> std::io::Result<Vec<u8>> {
        let (mut bytes, mut next) = (Vec::new(), 0);
        for (nanos, count) in self.rounded().0 {
            let index = Bucket::of(nanos).index();
            let inline = if count < 4 { count } else { 0 };
            leb128::write::unsigned(&mut bytes, (index - next) << 2 | inline)?;
            if inline == 0 {
                leb128::write::unsigned(&mut bytes, count)?;
            }
            next = index + 1;
        }
        Ok(bytes)
    }

    fn unpack(mut bytes: &[u8]) -> Option<Self> {
        let (mut pairs, mut next) = (Vec::with_capacity(bytes.len()), 0);
        while !bytes.is_empty() {
            let number = leb128::read::unsigned(&mut bytes).ok()?;
            let index = next + (number >> 2);
            let count = match number & 3 {
                0 => leb128::read::unsigned(&mut bytes).ok().filter(|&n| n > 0)?,
                inline => inline,
            };
            pairs.push((Bucket::from_index(index)?.value(), count));
            next = index + 1;
        }
        Some(Self(pairs))
    }
}

/// A sum that cannot overflow, for counts that come from a server or a file.
pub fn saturating_sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    let sum: u128 = counts.into_iter().map(u128::from).sum();
    sum.try_into().unwrap_or(u64::MAX)
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(self.pack().map_err(serde::ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).ok();
        let unpacked = bytes.as_deref().and_then(Self::unpack);
        unpacked.ok_or_else(|| de::Error::custom("a histogram is malformed"))
    }
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::bucket::{MAX_SAMPLE_NS, SIGNIFICANT_DIGITS};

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
            prop_assert_eq!(Samples::unpack(&both.pack()?), Some(both.clone()));
            both.subtract(&of(&first));
            prop_assert_eq!(both, of(&second));
        }

        #[test]
        fn unpacks_any_bytes_within_range(bytes in vec(any::<u8>(), 0..40)) {
            let max = Samples::unpack(&bytes).and_then(|unpacked| unpacked.max());
            prop_assert!(max.unwrap_or(0.0) < MAX_SAMPLE_NS as f64 * 1.001);
        }
    }
}
