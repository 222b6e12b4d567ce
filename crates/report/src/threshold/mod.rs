//! Thresholds: `QUANTITY{SCOPE} COMPARISON LIMIT`, as in `rtt.p99{profile=4g} < 150ms`.

mod names;
mod parse;
mod quantity;
#[cfg(test)]
mod tests;
mod watch;

use serde::Serialize;

pub(crate) use parse::{Selector, parse_limit};
pub(crate) use quantity::{RATIOS, Unit};
pub(crate) use watch::Watch;

use crate::render::format;

/// A threshold that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}`: {}", format::printable(text), format::printable(problem))]
pub struct ThresholdError {
    /// The threshold as written.
    pub text: String,
    /// What is wrong with it, and what may have been meant.
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Threshold {
    text: String,
    selector: Selector,
    comparison: Comparison,
    /// In the quantity's own unit.
    limit: f64,
    /// Whether a breach ends the run.
    abort: bool,
}

impl Threshold {
    fn holds(&self, value: f64) -> bool {
        match self.comparison {
            Comparison::Under => value < self.limit,
            Comparison::AtMost => value <= self.limit,
            Comparison::Over => value > self.limit,
            Comparison::AtLeast => value >= self.limit,
            Comparison::Equal => value == self.limit,
            Comparison::Unequal => value != self.limit,
        }
    }

    /// Grows as a value gets worse.
    fn badness(&self, value: f64) -> f64 {
        match self.comparison {
            Comparison::Under | Comparison::AtMost => value,
            Comparison::Over | Comparison::AtLeast => -value,
            Comparison::Equal => (value - self.limit).abs(),
            Comparison::Unequal => -(value - self.limit).abs(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Under,
    AtMost,
    Over,
    AtLeast,
    Equal,
    Unequal,
}

/// A stretch of a run, in seconds from its start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Span {
    /// Its beginning.
    pub from_s: f64,
    /// Its end.
    pub to_s: f64,
}

/// How a run fared against one threshold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Judged {
    /// The threshold as written.
    #[serde(rename = "threshold")]
    pub text: String,
    /// False also when there was no data.
    pub passed: bool,
    /// Milliseconds, a count, a count a second or a fraction of 1. With a window it is the worst
    /// window's; without data, `None`.
    pub value: Option<f64>,
    /// That value with its unit and the bad seconds, or why there is none.
    pub finding: String,
    /// When a threshold with a window was breached.
    pub bad_seconds: Vec<Span>,
    /// If it failed because joining took too long: by how many milliseconds.
    #[serde(skip)]
    pub(crate) joining_excess_ms: Option<f64>,
}
