//! Times the parts of a tick, by the wall clock or without the time in which the thread did not run.

use std::time::{Duration, Instant};

use lagswarm_system::thread_cpu_time;

/// Reading the thread's CPU time is a system call, so a shorter lap is taken as it is. Another
/// thread's turn on the core lasts longer than this.
const SHORTEST_CHECKED: Duration = Duration::from_micros(50);

pub(crate) struct Stopwatch {
    lap_start: Instant,
    /// The thread's CPU time when the lap began: the last reading, and the laps since then.
    cpu_time: Option<Duration>,
}

impl Stopwatch {
    pub(crate) fn start(counts_cpu_time: bool) -> Self {
        let cpu_time = counts_cpu_time.then(thread_cpu_time).flatten();
        Self {
            lap_start: Instant::now(),
            cpu_time,
        }
    }

    /// Returns the time since the last lap. The system call falls between two laps.
    #[inline]
    pub(crate) fn lap(&mut self) -> Duration {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.lap_start, now);
        match self.cpu_time {
            Some(before) if elapsed >= SHORTEST_CHECKED => {
                *self = Self::start(true);
                let ran = self.cpu_time.map(|after| after.saturating_sub(before));
                ran.map_or(elapsed, |ran| ran.min(elapsed))
            }
            before => {
                self.cpu_time = before.map(|before| before + elapsed);
                elapsed
            }
        }
    }
}
