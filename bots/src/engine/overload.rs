//! Finds out when a swarm is so far behind its schedule that it will never catch up.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Samples, names};

use super::failure::rounded;
use super::partial_interval::PartialInterval;

/// A swarm with a shorter backlog runs on.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);
/// A swarm whose backlog shrinks by this much from one check to the next is catching up.
const LEAST_GAIN: Duration = Duration::from_millis(50);
/// A swarm is overloaded once it has failed so many more checks than it has passed.
const MAX_FAILED_CHECKS: u32 = 5;
/// The intervals that a stall has held up all come at once, and are one check.
const SHORTEST_CHECK: Duration = Duration::from_millis(500);
/// An interval is on time if its `generator_lag` p99 is within this.
const ON_TIME: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct OverloadDetector {
    checked_at: Time,
    backlog: Duration,
    failed_checks: u32,
    /// The most bots at the end of an interval that was on time.
    bots_held: u32,
}

impl OverloadDetector {
    /// Takes an interval that has just been gathered.
    pub(super) fn add(&mut self, now: Time, interval: &PartialInterval) {
        let mut lags = Samples::default();
        let profiles = interval.profiles.iter();
        let own_lags = profiles.filter_map(|it| it.metrics.get(names::GENERATOR_LAG));
        own_lags.for_each(|own| lags.merge(own));
        let lag = lags.quantile(0.99).map(Duration::from_nanos);
        if lag.is_some_and(|lag| lag.max(interval.backlog) <= ON_TIME) {
            self.bots_held = self.bots_held.max(interval.bots);
        }
        if now - self.checked_at >= SHORTEST_CHECK {
            self.failed_checks = match interval.backlog {
                backlog if backlog < LONGEST_BACKLOG => 0,
                backlog if backlog + LEAST_GAIN <= self.backlog => {
                    self.failed_checks.saturating_sub(1)
                }
                _ => self.failed_checks + 1,
            };
            (self.checked_at, self.backlog) = (now, interval.backlog);
        }
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.failed_checks >= MAX_FAILED_CHECKS
    }

    /// Explains why the swarm gives up.
    pub(super) fn cause(&self) -> String {
        let held = match self.bots_held {
            0 => "no bots".into(),
            1 => "1 bot".into(),
            bots => format!("{bots} bots"),
        };
        let backlog = rounded(self.backlog);
        format!("the swarm gave up {backlog} behind its schedule, and had held {held} on time")
    }
}

#[cfg(test)]
mod tests {
    use lagswarm_metrics::MetricsRecorder;

    use super::*;

    /// Plays intervals, each given as the second at which it is gathered and its backlog in
    /// milliseconds. A hundred bots join in each. Returns when and why the swarm gives up.
    fn play(intervals: impl IntoIterator<Item = (u64, u64)>) -> Option<(u64, String)> {
        let mut detector = OverloadDetector::default();
        (1..).zip(intervals).find_map(|(count, (second, millis))| {
            let (backlog, mut recorder) =
                (Duration::from_millis(millis), MetricsRecorder::default());
            recorder.record(names::GENERATOR_LAG, backlog);
            let mut interval = PartialInterval::default();
            (interval.profiles, interval.bots) = (vec![recorder.take()], 100 * count);
            interval.backlog = backlog;
            detector.add(Time::ZERO + Duration::from_secs(second), &interval);
            detector.is_overloaded().then(|| (second, detector.cause()))
        })
    }

    #[test]
    fn a_growing_backlog_ends_the_run_and_the_bots_held_are_named() {
        let intervals = (1..600_u64).map(|second| (second, second.saturating_sub(7) * 400));
        let cause = "the swarm gave up 2.8s behind its schedule, and had held 700 bots on time";
        assert_eq!(play(intervals), Some((14, cause.into())));
    }

    #[test]
    fn a_backlog_that_stays_or_grows_by_fits_ends_the_run_too() {
        assert_eq!(play((1..600).map(|second| (second, 3000))).unwrap().0, 5);
        let by_fits = (1..600).map(|second| (second, 1000 + second * 100 + second % 4 * 200));
        assert!(play(by_fits).unwrap().0 <= 15);
    }

    #[test]
    fn a_stall_that_the_swarm_recovers_from_does_not() {
        let held_up = [(40, 30_000); 30];
        let slow_recovery = (1..=300).map(|step| (40 + step, 30_000 - step * 100));
        assert_eq!(play(held_up.into_iter().chain(slow_recovery)), None);
        let repeated = (1..600).map(|second| (second, second % 2 * 1500));
        assert_eq!(play(repeated), None);
    }
}
