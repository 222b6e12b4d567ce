//! Checks that the server's time runs as fast as `time_unit` says.

use std::ops::RangeInclusive;
use std::time::Duration;

use lagswarm_bots::driver::Time;

/// Each stretch of this length is judged alone, so that a stall or a restart spoils only one.
const WINDOW: Duration = Duration::from_secs(1);
/// The audit's screen follows a clock that is a little further off than this.
const PLAUSIBLE: RangeInclusive<f64> = 0.85..=1.15;

#[derive(Default)]
pub(super) struct PaceCheck {
    /// The arrival and the time of the first snapshot, and of the window's first.
    first: Option<(Time, f64)>,
    start: Option<(Time, f64)>,
    windows: u64,
    plausible: u64,
    /// How much of the server's time made a second, on average up to the last window that did not fit.
    odd_rate: f64,
}

impl PaceCheck {
    /// Returns true if this snapshot ends a window that does not fit.
    pub(super) fn observe(&mut self, now: Time, time: f64, unit: Duration) -> bool {
        let first = *self.first.get_or_insert((now, time));
        let start = *self.start.get_or_insert(first);
        if now - start.0 < WINDOW {
            return false;
        }
        // A wild network spoils most windows, but not the mean since the start.
        let rates =
            [first, start].map(|(arrived, then)| (time - then) / (now - arrived).as_secs_f64());
        let fits = (rates.iter()).any(|rate| PLAUSIBLE.contains(&(rate * unit.as_secs_f64())));
        self.start = Some((now, time));
        self.windows += 1;
        match fits {
            true => self.plausible += 1,
            false => self.odd_rate = rates[0],
        }
        !fits
    }

    /// Whether shots can be timed. Before that, their verdicts would blame the server for the unit.
    pub(super) fn is_confirmed(&self) -> bool {
        self.plausible > 0
    }

    pub(super) fn is_wrong(&self) -> bool {
        4 * self.plausible < self.windows
    }

    pub(super) fn describe(&self, unit: Duration) -> String {
        let (rate, expected) = (self.odd_rate, 1.0 / unit.as_secs_f64());
        let advice = match rate > 0.0 {
            true => format!("so 1 of it is about {:.3}ms", 1e3 / rate),
            false => "so it is no clock".into(),
        };
        format!(
            "says that `time` gains {expected:.1} a second, but it gained {rate:.1}, {advice}; a snapshot is"
        )
    }
}
