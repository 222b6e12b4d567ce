//! Integer time.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A moment, in whole microseconds since its clock's zero. Arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(u64);

impl Time {
    /// The clock's zero.
    pub const ZERO: Self = Self(0);

    /// The moment this many microseconds after zero.
    #[inline]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since zero.
    #[inline]
    pub const fn as_micros(self) -> u64 {
        self.0
    }
}

/// Whole microseconds in `duration`, saturating.
#[inline]
pub fn micros(duration: Duration) -> u64 {
    let whole = duration.as_secs().saturating_mul(1_000_000);
    whole.saturating_add(duration.subsec_micros().into())
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl AddAssign<Duration> for Time {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero when `earlier` is in fact later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// An absolute schedule of evenly spaced, numbered events. It never drifts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedRateSchedule {
    start: Time,
    per_second: u64,
}

impl FixedRateSchedule {
    /// Event 0 falls on `start`. A rate of 0 is taken as 1.
    pub fn new(start: Time, per_second: u32) -> Self {
        Self {
            start,
            per_second: per_second.max(1).into(),
        }
    }

    /// When the event with this index is due.
    #[inline]
    pub fn time_of(self, index: u64) -> Time {
        let offset = index.saturating_mul(1_000_000).div_ceil(self.per_second);
        Time(self.start.0.saturating_add(offset))
    }

    /// The index of the last event at or before `time`. It is 0 before the start.
    #[inline]
    pub fn index_at(self, time: Time) -> u64 {
        let elapsed = time.0.saturating_sub(self.start.0);
        elapsed.saturating_mul(self.per_second) / 1_000_000
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_exact_after_a_year() {
        let schedule = FixedRateSchedule::new(Time::from_micros(7), 60);
        let year_s = 365 * 86_400;
        assert_eq!(
            schedule.time_of(year_s * 60).as_micros(),
            year_s * 1_000_000 + 7
        );
        for index in year_s * 60..year_s * 60 + 100 {
            let time = schedule.time_of(index);
            assert_eq!(schedule.index_at(time), index);
            assert_eq!(
                schedule.index_at(time - Duration::from_micros(1)),
                index - 1
            );
        }
    }
}
