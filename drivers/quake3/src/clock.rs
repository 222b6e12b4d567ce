//! The time on a bot's screen.
//!
//! The audit's own screen stands still when snapshots stop. This one must go on, since the same
//! time stamps the bot's commands, and so moves its player.

use std::time::Duration;

use lagswarm_bots::driver::Time;

/// About how long a time the estimate averages.
const MEMORY_MS: f64 = 1000.0;
/// A snapshot counts as at most this late, so that a stall hardly moves the clock.
const MAX_LATENESS_MS: f64 = 100.0;
/// A snapshot this early shows that the server's clock has jumped.
const JUMP_MS: f64 = 250.0;

pub(crate) struct ScreenClock {
    /// The server's time less the bot's, for a snapshot that arrives after the mean delay.
    offset_ms: f64,
    newest: i32,
    snapshots: f64,
}

fn millis(time: Time) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl ScreenClock {
    pub(crate) fn new(time: i32, arrived: Time) -> Self {
        Self {
            offset_ms: f64::from(time) - millis(arrived),
            newest: time,
            snapshots: 1.0,
        }
    }

    pub(crate) fn handle_snapshot(&mut self, time: i32, arrived: Time) {
        let surprise = f64::from(time) - millis(arrived) - self.offset_ms;
        if surprise > JUMP_MS {
            *self = Self::new(time, arrived);
            return;
        }
        self.snapshots += 1.0;
        let step_ms = f64::from(time) - f64::from(std::mem::replace(&mut self.newest, time));
        let gain = (step_ms / MEMORY_MS).clamp(1.0 / self.snapshots, 0.5);
        self.offset_ms += surprise.max(-MAX_LATENESS_MS) * gain;
    }

    /// The server's time that the screen should show.
    pub(crate) fn read(&self, now: Time, interpolation: Duration) -> i32 {
        (millis(now) + self.offset_ms - interpolation.as_secs_f64() * 1e3) as i32
    }
}
