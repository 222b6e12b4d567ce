//! The server's own measure of a connection's round trip, and the high-ping cut-off.

use std::time::Duration;

use lagswarm_base::time::{Time, micros};
use lagswarm_shared::settings::Settings;

const WINDOW: usize = 31;
/// The first check comes as soon as there are this many samples.
const FIRST_CHECK: usize = 5;
/// Rewind returns only below this share of the limit, so that it does not flap at the edge.
const RETURN_PERCENT: u32 = 90;

#[derive(Debug, Default)]
pub(super) struct RoundTrip {
    recent_us: [u32; WINDOW],
    samples: usize,
    next_check: Time,
    pub(super) too_high: bool,
}

impl RoundTrip {
    pub(super) fn sample(&mut self, round_trip: Duration) {
        self.recent_us[self.samples % WINDOW] = micros(round_trip).try_into().unwrap_or(u32::MAX);
        self.samples += 1;
    }

    /// The median of the recent samples, so that one stall does not move it.
    pub(super) fn estimate(&self) -> Duration {
        let mut recent = self.recent_us;
        let recent = &mut recent[..self.samples.clamp(1, WINDOW)];
        Duration::from_micros((*recent.select_nth_unstable(recent.len() / 2).1).into())
    }

    /// Runs the check if it is due. If the result changes, returns whether rewind is now on.
    pub(super) fn check(&mut self, now: Time, settings: &Settings) -> Option<bool> {
        if now < self.next_check || self.samples < FIRST_CHECK {
            return None;
        }
        self.next_check = now + Duration::from_millis(settings.ping_check_ms.into());
        let percent = if self.too_high { RETURN_PERCENT } else { 100 };
        let limit = Duration::from_millis(settings.high_ping_ms.into()) * percent / 100;
        let too_high = self.estimate() > limit;
        (std::mem::replace(&mut self.too_high, too_high) != too_high).then_some(!too_high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewind_goes_off_above_the_limit_and_returns_only_well_below_it() {
        let mut round_trip = RoundTrip::default();
        let steps = [
            (0, 290, None),
            (4, 400, None),
            (5, 310, Some(false)),
            (10, 280, None),
            (15, 260, Some(true)),
        ];
        for (second, millis, expected) in steps {
            (0..WINDOW).for_each(|_| round_trip.sample(Duration::from_millis(millis)));
            round_trip.sample(Duration::from_secs(3));
            let now = Time::from_micros(second * 1_000_000);
            assert_eq!(
                round_trip.check(now, &Settings::default()),
                expected,
                "at {second} s"
            );
        }
    }
}
