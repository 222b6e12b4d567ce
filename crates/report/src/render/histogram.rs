//! Bins samples on a logarithmic scale, for the terminal's histograms and the pages' alike.

use lagswarm_metrics::Samples;

/// The share of the samples in each of `bins` equal steps. Those outside `range` fall in the first
/// or the last.
pub(crate) fn log_bins(samples: &Samples, range: [f64; 2], bins: usize) -> Vec<f64> {
    let mut shares = vec![0.0; bins];
    let total = samples.count() as f64;
    let place = |nanos: f64| (nanos / range[0]).ln() / (range[1] / range[0]).ln() * bins as f64;
    for (nanos, count) in samples.bucket_middles() {
        shares[(place(nanos as f64) as usize).min(bins - 1)] += count as f64 / total;
    }
    // A coarse sample may lie anywhere in its range, so it is spread over all of it.
    for (coarse, count) in samples.ranges() {
        let [first, end] = coarse.ends().map(|nanos| place(nanos).round() as usize);
        let first = first.min(bins - 1);
        let covered = &mut shares[first..end.clamp(first + 1, bins)];
        let each = *count as f64 / total / covered.len() as f64;
        covered.iter_mut().for_each(|share| *share += each);
    }
    shares
}

/// Where the scale should begin. The few samples near zero that follow a stall would stretch it.
pub(crate) fn low_end(samples: &Samples) -> Option<f64> {
    if samples.is_coarse() {
        let [low, high] = samples.percentile_range(0.1, 0)?;
        return Some(if low > 0.0 {
            low
        } else {
            high.min(samples.mean()?) / 4.0
        });
    }
    Some(samples.percentile(0.1)?.max(samples.percentile(5.0)? / 4.0))
}
