//! Bins samples on a logarithmic scale, for the terminal's histograms and the pages' alike.

use lagswarm_metrics::Samples;

/// The share of the samples in each of `bins` equal steps. Those outside `range` fall in the first
/// or the last.
pub(crate) fn log_bins(samples: &Samples, range: [f64; 2], bins: usize) -> Vec<f64> {
    let mut shares = vec![0.0; bins];
    let total = samples.count() as f64;
    for (nanos, count) in samples.bucket_middles() {
        let place = (nanos as f64 / range[0]).ln() / (range[1] / range[0]).ln();
        shares[((place * bins as f64) as usize).min(bins - 1)] += count as f64 / total;
    }
    shares
}

/// Where the scale should begin. The few samples near zero that follow a stall would stretch it.
pub(crate) fn low_end(samples: &Samples) -> Option<f64> {
    Some(samples.percentile(0.1)?.max(samples.percentile(5.0)? / 4.0))
}
