//! Compares two means without the samples that something interrupted.
//!
//! On a busy machine, one sample in a hundred can make up a quarter of a mean, and most of its noise.

use lagswarm_metrics::Samples;

use super::limit::ChangeLimit;
use super::statistics::median;

/// A sample over this many times the usual mean is left out.
const CUT_OFF: f64 = 3.0;
/// Fewer pairs do not show what the usual mean is.
const MIN_PAIRS: usize = 3;

struct TrimmedMean {
    nanos: f64,
    count: f64,
    /// Coarse samples that were left out are known only roughly, which adds this to the mean.
    variance: f64,
}

/// The mean difference over pairs of intervals. A pair weighs more the surer its two means are.
pub(super) fn difference(limit: &ChangeLimit, pairs: &[[&Samples; 2]]) -> Option<f64> {
    let usual = |side: usize| median(pairs.iter().filter_map(|it| it[side].mean()).collect());
    let usual_ns = usual(0)?.max(usual(1)?);
    let weighted = pairs.iter().filter_map(|pair| {
        let [before, after] = pair.map(|samples| trim(samples, CUT_OFF * usual_ns));
        let (before, after) = (before?, after?);
        // The samples that are kept vary by about their own size.
        let variance = usual_ns.powi(2) / before.count.min(after.count);
        let weight = 1.0 / (variance + before.variance + after.variance);
        let means = [before, after].map(|mean| [mean.nanos / 1e6; 2]);
        Some((weight, limit.difference(means)[0]))
    });
    let weighted: Vec<_> = weighted.collect();
    let total: f64 = weighted.iter().map(|(weight, value)| weight * value).sum();
    let mean = total / weighted.iter().map(|pair| pair.0).sum::<f64>();
    (weighted.len() >= MIN_PAIRS && mean.is_finite()).then_some(mean)
}

/// Returns `None` if no sample is kept, or if one that is left out can be of any length.
fn trim(samples: &Samples, cut_off_ns: f64) -> Option<TrimmedMean> {
    let exact = (samples.bucket_middles()).map(|(nanos, count)| ([nanos as f64; 2], count));
    let coarse = samples.ranges().iter().map(|it| (it.0.ends(), it.1));
    let (mut total, mut count, mut variance) = (samples.total_ns(), 0.0, 0.0);
    let [mut least, mut most] = [0.0; 2];
    for ([low, high], times) in exact.chain(coarse).map(|it| (it.0, it.1 as f64)) {
        if low > cut_off_ns {
            total -= times * (low * high).sqrt();
            variance += times * (high - low).powi(2) / 12.0;
        } else {
            (count, least, most) = (count + times, least + times * low, most + times * high);
        }
    }
    (count > 0.0 && total.is_finite()).then(|| TrimmedMean {
        nanos: total.clamp(least, most) / count,
        count,
        variance: variance / count.powi(2),
    })
}
