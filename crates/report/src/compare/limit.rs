//! A change that the user will not accept: `tick.p99 +10%`, `rtt.p50 +5ms`, `hit_agreement -1%`.

use crate::error::ThresholdError;
use crate::format;
use crate::info::RunInfo;
use crate::report::Report;
use crate::threshold::condition::parse_limit;
use crate::threshold::quantity::Unit;
use crate::threshold::scope::ScopedQuantity;

const FORM: &str = "name a figure and the change that should fail, as in `tick.p99 +10%`, `rtt.p50 +5ms` or `hit_agreement -1%`";
/// Keeps a change of exactly the amount allowed from failing by the rounding of the two figures.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Debug)]
pub(crate) struct ChangeLimit {
    pub(crate) text: String,
    pub(crate) figure: String,
    pub(crate) unit: Unit,
    /// Whether a change is a share of the figure before. If not, it is in the figure's unit.
    pub(crate) is_relative: bool,
    /// The largest change that passes. It is negative if a fall is what fails.
    pub(crate) amount: f64,
}

/// A limit on a change, written as a threshold, from which a run can tell the figure's name and kind.
pub fn as_threshold(fail_on: &str) -> String {
    split(fail_on).map_or(String::new(), |(figure, _, amount)| {
        format!("{figure} < {amount}")
    })
}

/// Returns the figure, the sign and the amount.
fn split(text: &str) -> Option<(&str, f64, &str)> {
    let (at, sign) = text.rmatch_indices(['+', '-']).next()?;
    let figure = text[..at].trim_end_matches(['<', '>', ' ']).trim();
    let amount = text[at + 1..].trim();
    let is_number = amount.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let sign = if sign == "+" { 1.0 } else { -1.0 };
    (is_number && !figure.is_empty()).then_some((figure, sign, amount))
}

impl ChangeLimit {
    /// A name that only one of the runs knows has no data in the other.
    pub(crate) fn parse(text: &str, runs: [&RunInfo; 2]) -> Result<Self, ThresholdError> {
        Self::read(text.trim(), runs).map_err(|problem| ThresholdError {
            text: text.into(),
            problem,
        })
    }

    fn read(text: &str, runs: [&RunInfo; 2]) -> Result<Self, String> {
        let (figure, sign, amount) = split(text).ok_or(FORM)?;
        let [before, after] = runs.map(|info| ScopedQuantity::parse_total(figure, info));
        let unit = before.or(after)?.quantity.unit();
        // A share's percent is its own unit, so there it means percentage points.
        let is_relative = amount.ends_with('%') && unit != Unit::Fraction;
        if is_relative && unit == Unit::Offset {
            return Err("an offset may be 0, so give the change as a time, such as `+10ms`".into());
        }
        Ok(Self {
            text: text.into(),
            figure: figure.into(),
            unit,
            is_relative,
            amount: sign * parse_limit(amount, if is_relative { Unit::Fraction } else { unit })?,
        })
    }

    pub(super) fn selector(&self, run: &Report) -> Option<ScopedQuantity> {
        ScopedQuantity::parse_total(&self.figure, &run.info).ok()
    }

    /// Whether the figure rose onto an answer that never came, in the later run alone.
    pub(super) fn went_unanswered(&self, runs: &[Report; 2]) -> bool {
        let is_unanswered =
            |run: &Report| (self.selector(run)).is_some_and(|it| it.is_unanswered(&run.totals));
        self.amount.is_sign_positive() && runs.each_ref().map(is_unanswered) == [false, true]
    }

    /// The least and the most difference between two ranges, on a scale on which noise is even:
    /// exchanging the two only turns its sign. Means are taken on this scale.
    pub(super) fn difference(&self, [before, after]: [[f64; 2]; 2]) -> [f64; 2] {
        [(before[1], after[0]), (before[0], after[1])].map(|(before, after)| match after - before {
            plain if plain == 0.0 || !self.is_relative => plain,
            plain if plain.is_infinite() => plain.signum(),
            plain => plain / (after.abs() + before.abs()),
        })
    }

    /// The change that a [`difference`](Self::difference) stands for.
    pub(super) fn change(&self, difference: f64) -> f64 {
        let bounded = difference.clamp(-1.0, 1.0);
        match self.is_relative {
            true => 2.0 * bounded / (1.0 - bounded),
            false => difference,
        }
    }

    /// Whether every change in the interval passes, or none does. It is `None` if some do.
    pub(super) fn passes(&self, changes: [f64; 2]) -> Option<bool> {
        let allowed = self.amount.abs() + ROUNDING * self.amount.abs().max(1.0);
        let [low, high] = changes.map(|change| change * self.amount.signum() <= allowed);
        (low == high).then_some(low)
    }

    /// A change with its sign, such as `+12.5%`.
    pub(crate) fn show(&self, change: f64) -> String {
        let sign = if change < 0.0 { "-" } else { "+" };
        match self.unit {
            _ if change.is_infinite() => format!("{sign}∞"),
            _ if self.is_relative => format!("{sign}{:.1}%", change.abs() * 100.0),
            Unit::Count => format!("{sign}{}", format::number(change.abs())),
            _ if change == 0.0 => "0".into(),
            unit => unit.show_change(0.0, change),
        }
    }

    pub(crate) fn show_interval(&self, [low, high]: [f64; 2]) -> String {
        format!("{} to {}", self.show(low), self.show(high))
    }
}
