//! The server's clock.

use std::time::{Instant, UNIX_EPOCH};

use lagswarm_base::time::Time;

/// Unix time that never steps: the time of day at the start, plus monotonic time since then.
#[derive(Clone, Copy)]
pub(super) struct UnixClock {
    start: Instant,
    unix: Time,
}

impl UnixClock {
    pub(super) fn start() -> Self {
        let unix = Time::ZERO + UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            start: Instant::now(),
            unix,
        }
    }

    #[inline]
    pub(super) fn now(self) -> Time {
        self.unix + self.start.elapsed()
    }

    pub(super) fn instant(self, time: Time) -> Instant {
        self.start + (time - self.unix)
    }
}
