//! A threshold's condition, and how it is read from text.

use lagswarm_base::units::parse_duration;

use super::quantity::Unit;
use super::scope::ScopedQuantity;
use crate::error::ThresholdError;
use crate::info::RunInfo;

const MAX_TEXT_BYTES: usize = 512;

const FORM: &str = "write it like `tick.p99 < 4ms` or `shots_denied.mismatch == 0`";

/// Longer signs stand first, so that `<=` is not read as `=`.
const SIGNS: [(&str, Operator); 9] = [
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("≤", Operator::AtMost),
    ("≥", Operator::AtLeast),
    ("<", Operator::Under),
    (">", Operator::Over),
    ("=", Operator::Equal),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Threshold {
    pub(super) text: String,
    pub(super) selector: ScopedQuantity,
    pub(super) comparison: Operator,
    /// In the quantity's own unit.
    pub(super) limit: f64,
    /// Whether a breach ends the run.
    pub(super) abort: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Under,
    AtMost,
    Over,
    AtLeast,
    Equal,
    Unequal,
}

impl RunInfo {
    /// Checks a threshold's form, and its names against this run's.
    ///
    /// # Errors
    /// Says in one line what is wrong, and what may have been meant.
    pub fn check_threshold(&self, text: &str) -> Result<(), ThresholdError> {
        Threshold::parse(text, self).map(drop)
    }
}

impl Threshold {
    pub(super) fn holds(&self, value: f64) -> bool {
        match self.comparison {
            Operator::Under => value < self.limit,
            Operator::AtMost => value <= self.limit,
            Operator::Over => value > self.limit,
            Operator::AtLeast => value >= self.limit,
            Operator::Equal => value == self.limit,
            Operator::Unequal => value != self.limit,
        }
    }

    /// Grows as a value gets worse.
    pub(super) fn badness(&self, value: f64) -> f64 {
        match self.comparison {
            Operator::Under | Operator::AtMost => value,
            Operator::Over | Operator::AtLeast => -value,
            Operator::Equal => (value - self.limit).abs(),
            Operator::Unequal => -(value - self.limit).abs(),
        }
    }

    pub(crate) fn parse(text: &str, info: &RunInfo) -> Result<Self, ThresholdError> {
        Self::read(text.trim(), info).map_err(|problem| ThresholdError {
            text: text.chars().take(MAX_TEXT_BYTES).collect(),
            problem,
        })
    }

    fn read(text: &str, info: &RunInfo) -> Result<Self, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(format!("a threshold has at most {MAX_TEXT_BYTES} bytes"));
        }
        let before_abort = text.strip_suffix("abort");
        let (left, comparison, limit) = split_at_sign(before_abort.unwrap_or(text))?;
        let selector = ScopedQuantity::parse(left, info)?;
        let unit = selector.quantity.unit();
        let is_exact = matches!(comparison, Operator::Equal | Operator::Unequal);
        if is_exact && matches!(unit, Unit::Millis | Unit::Offset) {
            return Err("times are kept to three digits: compare them with <, <=, > or >=".into());
        }
        Ok(Self {
            text: text.into(),
            limit: parse_limit(limit, unit)?,
            selector,
            comparison,
            abort: before_abort.is_some(),
        })
    }
}

/// Splits at the last sign, since a scope or a user's own name may hold others.
pub(super) fn split_at_sign(text: &str) -> Result<(&str, Operator, &str), String> {
    let is_sign = |c: char| "<>=≤≥".contains(c);
    let (at, last) = text.rmatch_indices(is_sign).next().unwrap_or_default();
    let (head, limit) = text.split_at(at + last.len());
    if limit.contains('}') {
        return Err(
            "a scope goes before the comparison, as in `rtt.p99{profile=4g} < 150ms`".into(),
        );
    }
    let split = SIGNS.iter().find_map(|&(sign, comparison)| {
        Some((head.strip_suffix(sign)?.trim(), comparison, limit.trim()))
    });
    split
        .filter(|(left, _, limit)| !left.is_empty() && !limit.is_empty())
        .filter(|(left, ..)| !left.ends_with(['<', '=']))
        .ok_or_else(|| format!("this is not a comparison: {FORM}"))
}

/// A limit in its quantity's unit.
pub(crate) fn parse_limit(text: &str, unit: Unit) -> Result<f64, String> {
    // Scaling the text and not the number keeps `0.1%` the very float that 1 / 1000 is.
    let scaled = |digits: &str, exponent: &str| {
        let number = format!("{}{exponent}", digits.trim().replace('_', "")).parse::<f64>();
        number.ok().filter(|n| n.is_finite() && *n >= 0.0)
    };
    let number = |digits| scaled(digits, "");
    match unit {
        Unit::Millis => parse_duration(text)
            .map(|range| range.as_nanos() as f64 / 1e6)
            .map_err(|error| error.to_string()),
        Unit::Offset => {
            let (sign, size) = text
                .strip_prefix('-')
                .map_or((1.0, text), |size| (-1.0, size));
            let size = size.trim_start_matches('+');
            Ok(sign * number(size).map_or_else(|| parse_limit(size, Unit::Millis), Ok)?)
        }
        Unit::Count => number(text).ok_or_else(|| {
            format!("`{text}` is not a count; for a share, divide: `PART / WHOLE < 1%`")
        }),
        Unit::Number => (text.replace('_', "").parse().ok())
            .filter(|level: &f64| level.is_finite())
            .ok_or_else(|| format!("`{text}` is not a plain number, as a gauge's level is")),
        Unit::PerSecond => number(text.strip_suffix("/s").unwrap_or(text))
            .ok_or_else(|| format!("`{text}` is not a rate such as `100/s`")),
        Unit::Fraction => match (text.strip_suffix('%'), number(text)) {
            (Some(digits), _) => scaled(digits, "e-2"),
            (None, Some(0.0)) => Some(0.0),
            // `< 1` may mean 1% or 100%, and the second would hardly ever fail.
            (None, Some(fraction)) if fraction < 1.0 => Some(fraction),
            (None, Some(_)) => {
                return Err(format!("`{text}` needs a unit: did you mean `{text}%`?"));
            }
            (None, None) => None,
        }
        .ok_or_else(|| format!("`{text}` is not a share such as `1%`")),
    }
}
