//! The moment on a client's screen, in terms that the server can reproduce exactly.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::{FixedRateSchedule, Time, micros};
use serde::{Deserialize, Serialize};

/// A point on a match's timeline, in 65,536ths of a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TickTime(u64);

const STEPS: u64 = 65_536;

impl TickTime {
    /// The moment of a tick.
    #[inline]
    pub fn of_tick(tick: u64) -> Self {
        Self(tick.saturating_mul(STEPS))
    }

    /// The moment at a time on the server's clock.
    #[inline]
    pub fn at(time: Time, ticks: FixedRateSchedule) -> Self {
        let tick = ticks.index_at(time);
        let (start, end) = (ticks.time_of(tick), ticks.time_of(tick + 1));
        let length = micros(end - start).max(1);
        let fraction = micros(time - start).min(length) * STEPS / length;
        Self(Self::of_tick(tick).0.saturating_add(fraction))
    }

    /// Its time on the server's clock.
    #[inline]
    pub fn time(self, ticks: FixedRateSchedule) -> Time {
        let start = ticks.time_of(self.0 / STEPS);
        let length = ticks.time_of(self.0 / STEPS + 1).as_micros() - start.as_micros();
        start + Duration::from_micros(length * (self.0 % STEPS) / STEPS)
    }

    /// The moment as a number of ticks.
    #[inline]
    pub fn in_ticks(self) -> f64 {
        self.0 as f64 / STEPS as f64
    }

    /// The moment a whole number of ticks later.
    #[inline]
    pub fn after_ticks(self, ticks: u32) -> Self {
        Self(self.0.saturating_add(u64::from(ticks) * STEPS))
    }
}

/// Two consecutive snapshots, or the same one twice, and how far between them the screen is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScreenTime {
    /// The tick of the older snapshot.
    pub older: u64,
    /// The tick of the newer snapshot.
    pub newer: u64,
    /// How far the screen is from the older snapshot to the newer, in 65,536ths.
    pub fraction: u16,
}

impl ScreenTime {
    /// The point `fraction` 65,536ths of the way from the snapshot of one tick to that of another.
    pub fn new(older: u64, newer: u64, fraction: u16) -> Self {
        Self {
            older,
            newer,
            fraction,
        }
    }

    /// Finds `moment` among snapshots in order of tick, and also returns the older one's index.
    /// Returns `None` when it is before the first or after the last.
    pub fn locate<T>(
        moment: TickTime,
        snapshots: &VecDeque<T>,
        tick_of: impl Fn(&T) -> u64,
    ) -> Option<(Self, usize)> {
        let after = snapshots.partition_point(|held| TickTime::of_tick(tick_of(held)) <= moment);
        let index = after.checked_sub(1)?;
        let older = tick_of(&snapshots[index]);
        let newer = if moment == TickTime::of_tick(older) {
            older
        } else {
            tick_of(snapshots.get(after)?)
        };
        Some((Self::between(older, newer, moment), index))
    }

    /// Places `moment`, which must be from the older tick up to the newer.
    pub fn between(older: u64, newer: u64, moment: TickTime) -> Self {
        let past = moment.0 - TickTime::of_tick(older).0;
        Self::new(older, newer, (past / (newer - older).max(1)) as u16)
    }

    /// The moment that it shows.
    pub fn moment(self) -> TickTime {
        let ticks = self.newer.saturating_sub(self.older);
        let past = ticks.saturating_mul(self.fraction.into());
        TickTime(TickTime::of_tick(self.older).0.saturating_add(past))
    }

    /// The weight of the newer snapshot.
    #[inline]
    pub fn weight(self) -> f32 {
        f32::from(self.fraction) / STEPS as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_falls_between_uneven_snapshots() {
        let sent = VecDeque::from([3, 6, 14]);
        let locate = |moment| ScreenTime::locate(moment, &sent, |&tick| tick);
        let screen = ScreenTime::new;
        assert_eq!(
            locate(TickTime::of_tick(8)),
            Some((screen(6, 14, 16_384), 1))
        );
        assert_eq!(locate(TickTime::of_tick(14)), Some((screen(14, 14, 0), 2)));
        assert_eq!(locate(TickTime::of_tick(2)), None);
        assert_eq!(locate(TickTime::of_tick(15)), None);
        assert_eq!(screen(6, 14, 16_384).moment(), TickTime::of_tick(8));
    }

    #[test]
    fn times_survive_the_trip_after_a_month() {
        let ticks = FixedRateSchedule::new(Time::from_micros(5), 60);
        let time = Time::from_micros(30 * 86_400 * 1_000_000 + 12_345);
        let back = TickTime::at(time, ticks).time(ticks);
        assert!(time.as_micros() - back.as_micros() <= 1);
    }
}
