//! A sparse histogram on HdrHistogram's own buckets.
//!
//! A run has hundreds of histograms, and a sliding window holds one for each second. Dense ones
//! would take a quarter of a megabyte each.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use lagswarm_metrics::{MAX_SAMPLE_NS, Samples};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Three significant digits take 2^10 buckets for each doubling.
const BITS_PER_DOUBLING: u32 = 10;

/// The position of a value among the buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Bucket(u64);

impl Bucket {
    fn of(nanos: u64) -> Self {
        let nanos = nanos.min(MAX_SAMPLE_NS);
        let shift = (nanos | 1).ilog2().saturating_sub(BITS_PER_DOUBLING);
        Self((u64::from(shift) << BITS_PER_DOUBLING) + (nanos >> shift))
    }

    fn shift(self) -> u64 {
        (self.0 >> BITS_PER_DOUBLING).saturating_sub(1)
    }

    fn lowest(self) -> u64 {
        (self.0 - (self.shift() << BITS_PER_DOUBLING)) << self.shift()
    }

    fn middle(self) -> u64 {
        self.lowest() + (1 << self.shift()) / 2
    }

    fn highest(self) -> u64 {
        self.lowest() + (1 << self.shift()) - 1
    }
}

/// Counts by bucket, in rising order. No count is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Distribution(Vec<(Bucket, u64)>);

impl From<&Samples> for Distribution {
    fn from(samples: &Samples) -> Self {
        let pairs = samples.pairs().iter().filter(|pair| pair.1 > 0);
        Self::gather(
            pairs
                .map(|&(nanos, count)| (Bucket::of(nanos), count))
                .collect(),
        )
    }
}

impl Distribution {
    fn gather(mut pairs: Vec<(Bucket, u64)>) -> Self {
        // Stable, because that sort joins two sorted runs in linear time.
        pairs.sort_by_key(|pair| pair.0);
        let buckets = pairs.chunk_by(|a, b| a.0 == b.0);
        Self(
            buckets
                .map(|same| (same[0].0, sum(same.iter().map(|pair| pair.1))))
                .collect(),
        )
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn count(&self) -> u64 {
        sum(self.0.iter().map(|pair| pair.1))
    }

    /// Each bucket's middle in nanoseconds, with its count.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.0
            .iter()
            .map(|&(bucket, count)| (bucket.middle(), count))
    }

    /// How many samples lie in buckets wholly above `nanos`.
    pub(crate) fn count_over(&self, nanos: u64) -> u64 {
        let over = self.0.iter().filter(|pair| pair.0 > Bucket::of(nanos));
        sum(over.map(|pair| pair.1))
    }

    /// The share of the samples in each of `bins` equal steps of a logarithmic scale. Those
    /// outside `range` fall in the first or the last.
    pub(crate) fn log_bins(&self, range: [f64; 2], bins: usize) -> Vec<f64> {
        let mut shares = vec![0.0; bins];
        let total = self.count() as f64;
        for (nanos, count) in self.buckets() {
            let place = (nanos as f64 / range[0]).ln() / (range[1] / range[0]).ln();
            shares[((place * bins as f64) as usize).min(bins - 1)] += count as f64 / total;
        }
        shares
    }

    /// Where a logarithmic histogram should begin. The few samples near zero that follow a stall
    /// would stretch it by decades.
    pub(crate) fn low_end(&self) -> Option<f64> {
        Some(self.percentile(0.1)?.max(self.percentile(5.0)? / 4.0))
    }

    pub(crate) fn min(&self) -> Option<f64> {
        self.0.first().map(|pair| pair.0.lowest() as f64)
    }

    pub(crate) fn max(&self) -> Option<f64> {
        self.0.last().map(|pair| pair.0.highest() as f64)
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        (!self.is_empty()).then(|| self.total_ns() / self.count() as f64)
    }

    pub(crate) fn total_ns(&self) -> f64 {
        self.buckets()
            .map(|(nanos, count)| nanos as f64 * count as f64)
            .sum()
    }

    /// The top of the bucket that holds the sample of the nearest rank, as HdrHistogram for C and
    /// for Python reports it. `percent` is from 0 to 100.
    pub(crate) fn percentile(&self, percent: f64) -> Option<f64> {
        let rank = (percent * self.count() as f64 / 100.0 + 0.5) as u64;
        let mut seen = 0_u64;
        let reached = self.0.iter().find(|pair| {
            seen = seen.saturating_add(pair.1);
            seen >= rank
        });
        reached
            .or(self.0.last())
            .map(|pair| pair.0.highest() as f64)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        // A long run has met nearly every bucket already, so most sums need no new room.
        let mut new = Vec::new();
        self.meet(other, |mine, pair| match mine {
            Some(count) => *count = count.saturating_add(pair.1),
            None => new.push(pair),
        });
        if !new.is_empty() {
            self.0.reserve_exact(new.len());
            self.0.append(&mut new);
            self.0.sort_by_key(|pair| pair.0);
        }
    }

    /// Takes away what was added before.
    pub(crate) fn subtract(&mut self, other: &Self) {
        self.meet(other, |mine, pair| {
            if let Some(count) = mine {
                *count = count.saturating_sub(pair.1);
            }
        });
        self.0.retain(|pair| pair.1 > 0);
    }

    /// Visits each of `other`'s buckets, with this one's count for it.
    fn meet(&mut self, other: &Self, mut visit: impl FnMut(Option<&mut u64>, (Bucket, u64))) {
        let mut mine = self.0.iter_mut().peekable();
        for &pair in &other.0 {
            while mine.next_if(|own| own.0 < pair.0).is_some() {}
            visit(
                mine.next_if(|own| own.0 == pair.0).map(|own| &mut own.1),
                pair,
            );
        }
    }

    /// One LEB128 number for each bucket: the step from the last bucket, times four, plus a count
    /// of 1 to 3. A larger count follows as a number of its own. Most buckets take one byte.
    fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * 2);
        let mut next = 0;
        for &(Bucket(index), count) in &self.0 {
            let inline = if count < 4 { count } else { 0 };
            put_number(&mut bytes, (index - next) << 2 | inline);
            if inline == 0 {
                put_number(&mut bytes, count);
            }
            next = index + 1;
        }
        bytes
    }

    fn unpack(mut bytes: &[u8]) -> Option<Self> {
        let mut pairs = Vec::new();
        let mut next = 0;
        while !bytes.is_empty() {
            let number = take_number(&mut bytes)?;
            let bucket = Bucket(next + (number >> 2));
            let count = match number & 3 {
                0 => take_number(&mut bytes)?,
                inline => inline,
            };
            if count == 0 || bucket > Bucket::of(MAX_SAMPLE_NS) {
                return None;
            }
            pairs.push((bucket, count));
            next = bucket.0 + 1;
        }
        Some(Self(pairs))
    }
}

/// A sum that saturates, since counts can come from a server or a file.
pub(crate) fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

fn put_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(self.pack()))
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).ok();
        let unpacked = bytes.as_deref().and_then(Self::unpack);
        unpacked.ok_or_else(|| de::Error::custom("a histogram is malformed"))
    }
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;
    use lagswarm_metrics::SIGNIFICANT_DIGITS;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn pairs() -> impl Strategy<Value = Vec<(u64, u64)>> {
        let nanos = (0..=MAX_SAMPLE_NS, 0..42_u32).prop_map(|(nanos, shift)| nanos >> shift);
        vec((nanos, 1..300_u64), 1..60)
    }

    fn of(pairs: &[(u64, u64)]) -> Distribution {
        Distribution::from(&Samples::from_pairs(pairs.to_vec()))
    }

    proptest! {
        #![proptest_config(seeded())]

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
            both.add(&of(&second));
            prop_assert_eq!(&both, &of(&[first.clone(), second.clone()].concat()));
            prop_assert_eq!(Distribution::unpack(&both.pack()), Some(both.clone()));
            both.subtract(&of(&first));
            prop_assert_eq!(both, of(&second));
        }

        #[test]
        fn unpacks_any_bytes_within_range(bytes in vec(any::<u8>(), 0..40)) {
            let max = Distribution::unpack(&bytes).and_then(|unpacked| unpacked.max());
            prop_assert!(max.unwrap_or(0.0) < MAX_SAMPLE_NS as f64 * 1.001);
        }
    }
}
