//! A chart's axis: its scale, its ends and its labels.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::format::{round_number, round_time};
use crate::threshold::quantity::Unit;

/// Values that span more than this factor get a logarithmic axis.
const WIDE_SPREAD: f64 = 25.0;
const MAX_LABELS: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct ChartAxis {
    pub(super) low: f64,
    pub(super) high: f64,
    is_logarithmic: bool,
    labels: Vec<(f64, String)>,
}

/// How an axis labels a figure of this unit.
pub(super) fn label_of(unit: Unit) -> fn(f64) -> String {
    match unit {
        Unit::Millis | Unit::Offset => |ms| round_time(ms * 1e6),
        Unit::Count | Unit::Number => round_number,
        Unit::PerSecond => |rate| format!("{}/s", round_number(rate)),
        Unit::Fraction => |share| format!("{}%", round_number(share * 100.0)),
    }
}

impl ChartAxis {
    /// From 0 to a round number that holds `most`.
    pub(super) fn linear(most: f64, label: fn(f64) -> String) -> Self {
        let most = if most > 0.0 && most.is_finite() {
            most * 1.02
        } else {
            1.0
        };
        let step = round_step(most / 4.0);
        Self::between(0.0, step * (most / step).ceil(), step, label)
    }

    /// Like [`linear`](Self::linear), for whole numbers.
    pub(super) fn counting(most: f64) -> Self {
        Self::linear(most.max(3.9), round_number)
    }

    /// An axis for the time since the run began.
    pub(super) fn seconds(end: f64, labels: usize) -> Self {
        let end = end.max(1.0);
        let least = end / labels as f64;
        let steps = [
            1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0,
        ];
        let step = steps.into_iter().find(|&step| step >= least);
        let step = step.unwrap_or_else(|| 3600.0 * round_step((least / 3600.0).max(1.0)));
        let label: fn(f64) -> String = match step {
            3600.0.. => |seconds| format!("{} h", seconds / 3600.0),
            60.0.. => |seconds| format!("{} min", seconds / 60.0),
            _ => |seconds| format!("{seconds} s"),
        };
        Self::between(0.0, end, step, label)
    }

    /// An axis with a label at each step from `low`, which may be negative.
    pub(super) fn between(low: f64, high: f64, step: f64, label: fn(f64) -> String) -> Self {
        let steps = 0..=((high - low) / step + 1e-9) as u32;
        let values = steps.map(|index| low + f64::from(index) * step);
        Self {
            low,
            high,
            is_logarithmic: false,
            labels: values.map(|value| (value, label(value))).collect(),
        }
    }

    /// Between two round numbers that hold `least` and `most`.
    pub(super) fn spanning(least: f64, most: f64, label: fn(f64) -> String) -> Self {
        let most = if most > least { most } else { least + 1.0 };
        let step = round_step((most - least) / 6.0);
        let steps = (least / step + 1e-9).floor() as i32..=(most / step - 1e-9).ceil() as i32;
        let values = Vec::from_iter(steps.map(|index| f64::from(index) * step));
        Self {
            low: values[0],
            high: values[values.len() - 1],
            is_logarithmic: false,
            labels: values.into_iter().map(|at| (at, label(at))).collect(),
        }
    }

    /// Labels at 0, 1, 2 and so on, with room at both ends.
    pub(super) fn categories(labels: Vec<String>) -> Self {
        Self {
            low: -0.4,
            high: labels.len() as f64 - 0.6,
            is_logarithmic: false,
            labels: (0..).map(f64::from).zip(labels).collect(),
        }
    }

    /// For times in nanoseconds: from 0 unless they are spread widely.
    pub(super) fn times(values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = values
            .into_iter()
            .filter(|&value| value > 0.0)
            .fold((f64::MAX, 0.0), |(least, most), value| {
                (value.min(least), value.max(most))
            });
        if most / least > WIDE_SPREAD {
            Self::log_times(least, most)
        } else {
            Self::linear(most, round_time)
        }
    }

    /// A logarithmic axis with a little room around two times, labelled as finely as fits.
    pub(super) fn log_times(least: f64, most: f64) -> Self {
        let (low, high) = (least.max(1.0) / 1.15, most.max(least).max(1.0) * 1.15);
        let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
        let within = |digits: &[f64]| -> Vec<f64> {
            let scale = |power| digits.iter().map(move |digit| digit * 10_f64.powi(power));
            let values = powers.clone().flat_map(scale);
            values.filter(|at| (low..=high).contains(at)).collect()
        };
        let step = round_step((high - low) / 5.0);
        let even: Vec<_> = ((low / step).ceil() as u32..=(high / step) as u32)
            .map(|n| f64::from(n) * step)
            .collect();
        let choices = [
            within(&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]),
            within(&[1.0, 2.0, 5.0]),
            within(&[1.0, 3.0]),
            within(&[1.0]),
        ];
        let values = match choices.into_iter().find(|all| all.len() <= MAX_LABELS) {
            _ if high / low < 4.0 => even,
            Some(values) => values,
            None => within(&[1.0]).into_iter().step_by(2).collect(),
        };
        Self {
            low,
            high,
            is_logarithmic: true,
            labels: values.into_iter().map(|at| (at, round_time(at))).collect(),
        }
    }

    /// Percentiles, on which 90%, 99% and 99.9% stand at 1, 2 and 3.
    pub(super) fn nines(most: f64) -> Self {
        let names = ["p90", "p99", "p99.9", "p99.99", "p99.999"];
        let labels = (1..).map(f64::from).zip(names);
        let labels = [(2_f64.log10(), "p50")].into_iter().chain(labels);
        Self {
            low: 0.0,
            high: most,
            is_logarithmic: false,
            labels: labels
                .filter(|label| label.0 <= most)
                .map(|(at, name)| (at, name.into()))
                .collect(),
        }
    }

    /// The same grid lines, without labels.
    pub(super) fn unlabelled(mut self) -> Self {
        self.labels.iter_mut().for_each(|label| label.1.clear());
        self
    }

    /// Every other label, for a low chart.
    pub(super) fn sparse(mut self) -> Self {
        if self.labels.len() > 3 {
            self.labels = self.labels.into_iter().step_by(2).collect();
        }
        self
    }

    pub(super) fn has_labels(&self) -> bool {
        self.labels.iter().any(|label| !label.1.is_empty())
    }

    /// The value at a fraction of the way along.
    pub(super) fn at(&self, fraction: f64) -> f64 {
        match self.is_logarithmic {
            true => self.low * (self.high / self.low).powf(fraction),
            false => self.low + (self.high - self.low) * fraction,
        }
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that is not under `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

impl Ranged for ChartAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let fraction = match self.is_logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        first + (fraction.clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.weight().allow_light_points() {
            true => Vec::new(),
            false => self.labels.iter().map(|label| label.0).collect(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for ChartAxis {
    fn format_ext(&self, value: &f64) -> String {
        let label = self.labels.iter().find(|label| label.0 == *value);
        label.map(|label| label.1.clone()).unwrap_or_default()
    }
}
