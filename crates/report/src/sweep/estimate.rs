//! The mean of a figure over a setting's runs, and how well they pin it down.

use crate::format::round_number;
use crate::threshold::quantity::Unit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MeanEstimate {
    /// It is infinite if the figure fell on an answer that never came.
    pub(crate) mean: f64,
    /// Half the width of the 95% confidence interval. One run gives none.
    pub(crate) margin: Option<f64>,
    pub(crate) runs: usize,
}

impl MeanEstimate {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        let (first, runs) = (*values.first()?, values.len());
        // Equal values must have no margin at all, which rounding in their sum would give them.
        let mean = match values.iter().all(|&value| value == first) {
            true => first,
            false => values.iter().sum::<f64>() / runs as f64,
        };
        let margin = (runs > 1 && mean.is_finite()).then(|| {
            let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            student_t(runs - 1) * (squares / (runs * (runs - 1)) as f64).sqrt()
        });
        Some(Self { mean, margin, runs })
    }

    /// The ends of the confidence interval.
    pub(crate) fn bounds(self) -> [f64; 2] {
        let margin = self.margin.unwrap_or(0.0);
        [self.mean - margin, self.mean + margin]
    }

    /// `12.3 ms ± 450 µs` or `4.5% ± 1.2`, with the number of runs if it is under `repeats`.
    pub(crate) fn show(self, unit: Unit, repeats: usize) -> String {
        let show = |value: f64| match unit {
            Unit::Count => round_number(value),
            _ => unit.show(value),
        };
        let mut text = match self.margin {
            _ if self.mean.is_infinite() => "no answer".into(),
            None => show(self.mean),
            Some(margin) if unit == Unit::Fraction && margin > 0.0 => {
                // Digits beyond the margin's second are noise.
                let (mean, margin) = (self.mean * 100.0, margin * 100.0);
                let decimals = (1.0 - margin.log10().floor()).clamp(1.0, 9.0) as usize;
                format!("{mean:.decimals$}% ± {margin:.decimals$}")
            }
            Some(margin) => format!(
                "{} ± {}",
                show(self.mean),
                show(margin).trim_start_matches('+')
            ),
        };
        if self.runs < repeats {
            text += &format!(" ({} of {repeats})", self.runs);
        }
        text
    }
}

/// The 97.5th percentile of Student's t, to within 0.1%.
fn student_t(degrees: usize) -> f64 {
    const FIRST: [f64; 8] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306];
    let inverse = 1.0 / degrees as f64;
    let expansion = 1.96 + 2.372 * inverse + 3.1 * inverse * inverse;
    FIRST.get(degrees - 1).copied().unwrap_or(expansion)
}
