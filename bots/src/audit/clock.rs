//! Follows the server's time by the arrivals of its snapshots alone.
//!
//! It follows the mean arrival and not the quickest, because a server that rewinds by a measured
//! round trip uses the mean too. It also learns the server's rate, since a loop that counts ticks
//! often runs a little slow.

use lagswarm_base::time::Time;

/// About how many snapshots the estimate averages.
const MEMORY: u32 = 32;
/// A snapshot counts as at most this early or late, so that a stall hardly moves the clock.
const MAX_SURPRISE_S: f64 = 0.1;
const MAX_DRIFT: f64 = 0.2;
/// If snapshots are this far off for [`JUMP_AFTER_S`], the server's clock has jumped.
const JUMP_S: f64 = 0.25;
const JUMP_AFTER_S: f64 = 1.0;

/// Its times are in seconds on the server's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct ArrivalClock {
    /// The time of a snapshot that would have arrived at `arrived`, with a usual delay.
    estimate_s: f64,
    arrived: Time,
    newest_s: f64,
    drift: f64,
    snapshots: u32,
    /// When a snapshot last came near its expected time.
    last_expected: Time,
}

impl ArrivalClock {
    pub(super) fn new(time_s: f64, now: Time) -> Self {
        Self {
            estimate_s: time_s,
            arrived: now,
            newest_s: time_s,
            drift: 0.0,
            snapshots: 1,
            last_expected: now,
        }
    }

    /// Returns the time of a snapshot that would arrive now.
    pub(super) fn read(&self, now: Time) -> f64 {
        let elapsed = (now - self.arrived).as_secs_f64() - (self.arrived - now).as_secs_f64();
        self.estimate_s + elapsed * (1.0 + self.drift)
    }

    /// `time_s` must be after that of the last snapshot.
    pub(super) fn handle_snapshot(&mut self, time_s: f64, now: Time) {
        let expected = self.read(now);
        let surprise = time_s - expected;
        if surprise.abs() < JUMP_S {
            self.last_expected = now;
        } else {
            // An outage is no sign of a jump, and its backlog comes all at once.
            let silence = now - self.arrived;
            if silence.as_secs_f64() > JUMP_AFTER_S {
                self.last_expected += silence;
            }
            if (now - self.last_expected).as_secs_f64() > JUMP_AFTER_S {
                *self = Self::new(time_s, now);
            } else {
                (self.estimate_s, self.arrived, self.newest_s) = (expected, now, time_s);
            }
            return;
        }
        let surprise = surprise.clamp(-MAX_SURPRISE_S, MAX_SURPRISE_S);
        self.snapshots = MEMORY.min(self.snapshots + 1);
        // This gain damps the two corrections critically.
        let drift_gain = 0.25 / f64::from(MEMORY * MEMORY) / (time_s - self.newest_s).max(0.005);
        self.drift = (self.drift + surprise * drift_gain).clamp(-MAX_DRIFT, MAX_DRIFT);
        self.estimate_s = expected + surprise / f64::from(self.snapshots);
        (self.arrived, self.newest_s) = (now, time_s);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The clock's errors in ms over the last 40 of 60 s, against the mean delay of 70 ms.
    fn errors(server_time: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut rng = fastrand::Rng::with_seed(1);
        let at = |seconds: f64| Time::from_micros((seconds * 1e6) as u64);
        let mut clock = ArrivalClock::new(server_time(0.0), at(0.09));
        let errors = (1..1200).map(|index| {
            let sent = f64::from(index) * 0.05;
            let now = sent + 0.05 + 0.04 * rng.f64();
            clock.handle_snapshot(server_time(sent), at(now));
            (clock.read(at(now)) - server_time(now - 0.07)) * 1e3
        });
        errors.collect::<Vec<_>>().split_off(400)
    }

    #[test]
    fn it_is_smooth_and_unbiased_under_jitter_drift_and_jumps() {
        let clocks: [fn(f64) -> f64; 3] = [
            |time| 1.8e9 + time,
            |time| time * 0.97 - 500.0,
            |time| time + if time > 5.0 { 100.0 } else { 0.0 },
        ];
        for errors in clocks.map(errors) {
            let mean = errors.iter().sum::<f64>() / errors.len() as f64;
            assert!(mean.abs() < 1.5, "{mean}");
            assert!(errors.iter().all(|error| error.abs() < 7.0));
            assert!(errors.windows(2).all(|two| (two[1] - two[0]).abs() < 1.0));
        }
    }
}
