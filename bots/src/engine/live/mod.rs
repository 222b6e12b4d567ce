//! A run over real sockets.
//!
//! Workers drive the bots. Handshakes and telemetry have a thread each, so that neither holds up a
//! bot. The conductor cuts the intervals, and the caller's thread does nothing but take them.

mod background;
mod conductor;
mod dial;
mod endings;
mod reach;
mod socket_wire;
mod telemetry;
mod transcript;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use lagswarm_base::time::Time;
use lagswarm_metrics::Interval;

use self::transcript::Transcript;
use super::{Error, Outcome, Plan, Shard, Stage, threads};
use crate::driver::Driver;

/// The intervals that may wait for a slow caller before the cutting of further ones waits too.
const MAX_WAITING_INTERVALS: usize = 120;

/// Runs a plan against its targets. `on_interval` is called on this thread, and may take its time.
///
/// Setting `stop` ends the run within about two seconds, with the server's last figures.
///
/// # Errors
/// The plan is impossible, a target cannot be reached, or the swarm itself failed.
pub fn run_live<D: Driver>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
) -> Result<Outcome, Error> {
    run(plan, driver, stop, on_interval, None)
}

/// Runs the plan's first bot alone for the plan's duration, and gives `on_line` a line for each
/// thing that it sends or receives.
///
/// # Errors
/// As for [`run_live`].
pub fn dry_run<D: Driver>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    on_line: impl FnMut(&str) + Send,
) -> Result<Outcome, Error> {
    plan.validate()?;
    let plan = Plan {
        bots: 1,
        ramp: Duration::ZERO,
        stages: vec![Stage::hold(1, plan.duration())],
        churn: None,
        storms: Vec::new(),
        reconnect: None,
        shard: Shard::WHOLE,
        start_at: None,
        ..plan.clone()
    };
    let on_line = Mutex::new(on_line);
    let on_line = |line: &str| on_line.lock().unwrap_or_else(PoisonError::into_inner)(line);
    let transcript = Transcript::new(&on_line, &plan.secrets);
    run(&plan, driver, stop, on_interval, Some(transcript))
}

fn run<D: Driver>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    transcript: Option<Transcript<'_>>,
) -> Result<Outcome, Error> {
    plan.validate()?;
    let connector = dial::connector(&plan.network)?;
    let (sender, intervals) = sync_channel(MAX_WAITING_INTERVALS);
    thread::scope(|scope| {
        let conduct = move || conductor::run(plan, driver, stop, connector, transcript, &sender);
        let conductor = threads::spawn(scope, "conductor", conduct)?;
        intervals.into_iter().for_each(on_interval);
        threads::join(conductor)?
    })
}

/// The run's time, on the monotonic clock.
#[derive(Clone, Copy)]
struct Clock {
    zero: Instant,
    /// The time of day at zero.
    epoch: SystemTime,
}

impl Clock {
    fn starting_in(wait: Duration) -> Self {
        Self {
            zero: Instant::now() + wait,
            epoch: SystemTime::now() + wait,
        }
    }

    #[inline]
    fn now(self) -> Time {
        Time::ZERO + self.zero.elapsed()
    }

    fn instant(self, time: Time) -> Instant {
        self.zero + (time - Time::ZERO)
    }
}
