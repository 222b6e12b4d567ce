//! Confidence intervals for the mean of paired differences.

/// The fewest differences that say anything of their own spread.
pub(crate) const MIN_PAIRS: usize = 4;
/// An interval reaches this many standard errors to each side. One look would need fewer, but the
/// gate looks after every second round, and each look is another chance to be wrong.
const STANDARD_ERRORS: f64 = 4.0;

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let lower = values.get(values.len().checked_sub(1)? / 2)?;
    Some(lower.midpoint(values[values.len() / 2]))
}

/// How far the true mean may lie from that of the values. It is `None` if they are too few.
pub(super) fn margin(values: &[f64]) -> Option<f64> {
    let (count, mean) = (values.len() as f64, mean(values));
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let margin = STANDARD_ERRORS * (squares / (count - 1.0) / count).sqrt();
    // An infinite value makes the mean infinite, which no margin changes.
    (values.len() >= MIN_PAIRS).then_some(if margin.is_nan() { 0.0 } else { margin })
}
