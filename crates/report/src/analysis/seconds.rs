//! A set of a run's seconds, in a bounded number of stretches.

use std::fmt;

use crate::time_range::TimeRange;

/// The most separate stretches that are kept.
const MAX_RANGES: usize = 100;
const MAX_RANGES_NAMED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SecondSet {
    pub(crate) ranges: Vec<TimeRange>,
    /// The length of the stretches past [`MAX_RANGES`].
    unlisted_s: f64,
}

impl SecondSet {
    /// Stretches must come in the order of time.
    pub(crate) fn add(&mut self, range: TimeRange) {
        let has_room = self.ranges.len() < MAX_RANGES;
        match self.ranges.last_mut() {
            Some(last) if range.from_s <= last.to_s => last.to_s = range.to_s,
            _ if has_room => self.ranges.push(range),
            _ => self.unlisted_s += range.to_s - range.from_s,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }
}

impl fmt::Display for SecondSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (named, rest) = (self.ranges).split_at(self.ranges.len().min(MAX_RANGES_NAMED));
        let named: Vec<_> = named.iter().map(TimeRange::to_string).collect();
        f.write_str(&named.join(", "))?;
        if !rest.is_empty() {
            let rest_s: f64 = rest.iter().map(|range| range.to_s - range.from_s).sum();
            write!(f, " and {:.0} s more", rest_s + self.unlisted_s)?;
        }
        Ok(())
    }
}
