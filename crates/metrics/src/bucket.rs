//! HdrHistogram's buckets, at three significant digits.

/// The largest value that a histogram holds: one hour. Larger ones are recorded as this.
pub const MAX_SAMPLE_NS: u64 = 3_600_000_000_000;
/// The precision of every histogram.
pub const SIGNIFICANT_DIGITS: u8 = 3;
/// Three significant digits take 2^10 buckets for each doubling.
const BITS_PER_DOUBLING: u32 = 10;

/// The `2^shift` values from `lowest` on, which a histogram does not tell apart.
#[derive(Clone, Copy)]
pub(crate) struct Bucket {
    /// The bits of `lowest` above `shift`.
    leading: u64,
    shift: u32,
}

impl Bucket {
    pub(crate) fn of(nanos: u64) -> Self {
        let nanos = nanos.min(MAX_SAMPLE_NS);
        let shift = (nanos | 1).ilog2().saturating_sub(BITS_PER_DOUBLING);
        let leading = nanos >> shift;
        Self { leading, shift }
    }

    /// Returns `None` past the bucket of [`MAX_SAMPLE_NS`].
    pub(crate) fn from_index(index: u64) -> Option<Self> {
        (index <= Self::of(MAX_SAMPLE_NS).index()).then(|| Self::at(index))
    }

    /// `index` must be a bucket's.
    pub(crate) fn at(index: u64) -> Self {
        let shift = (index >> BITS_PER_DOUBLING).saturating_sub(1) as u32;
        let leading = index - (u64::from(shift) << BITS_PER_DOUBLING);
        Self { leading, shift }
    }

    pub(crate) fn index(self) -> u64 {
        (u64::from(self.shift) << BITS_PER_DOUBLING) + self.leading
    }

    pub(crate) fn lowest(self) -> u64 {
        self.leading << self.shift
    }

    pub(crate) fn middle(self) -> u64 {
        (self.leading * 2 + 1) << self.shift >> 1
    }

    pub(crate) fn highest(self) -> u64 {
        self.lowest() + (1 << self.shift) - 1
    }

    /// The value under which the bucket's samples are kept. The last middle is over the maximum.
    pub(crate) fn value(self) -> u64 {
        self.middle().min(MAX_SAMPLE_NS)
    }
}
