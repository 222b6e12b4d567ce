//! A stretch of a run.

use std::fmt;

use serde::Serialize;

/// A stretch of a run, in seconds from its start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TimeRange {
    /// Its beginning.
    pub from_s: f64,
    /// Its end.
    pub to_s: f64,
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from_s, self.to_s].map(|seconds| (seconds * 10.0).round() / 10.0);
        write!(f, "{from}–{to} s")
    }
}
