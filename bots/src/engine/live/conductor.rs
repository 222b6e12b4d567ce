//! Starts a live run, cuts it into intervals, and ends it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, SystemTime};

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, Phase};
use lagswarm_net::Connector;

use super::Clock;
use super::background::Background;
use super::reach::{Hopeless, Reach};
use super::telemetry::Telemetry;
use super::transcript::Transcript;
use super::worker::{self, Mail, Remote};
use crate::driver::Driver;
use crate::engine::agenda::NEVER;
use crate::engine::roster::roster;
use crate::engine::script::Script;
use crate::engine::session::STOP_GRACE;
use crate::engine::tally::Part;
use crate::engine::threads::{self, Usage};
use crate::engine::{Error, Outcome, Plan};

/// How often `stop` is looked at.
const STOP_POLL: Duration = Duration::from_millis(20);
/// The time for workers to start before the first bot is due.
const LEAD_IN: Duration = Duration::from_millis(30);
/// How long before a given start time the telemetry is connected.
const PREPARATION: Duration = Duration::from_secs(2);
/// A start time may have passed by this much, or by the ramp if that is longer.
const MAX_LATE_START: Duration = Duration::from_secs(2);
/// With fewer, a further worker costs more in wake-ups than it takes on.
const BOTS_PER_WORKER: usize = 500;

/// What the workers of a run share.
pub(super) struct Run<'a> {
    pub(super) script: Script<'a>,
    pub(super) clock: Clock,
    pub(super) connector: Connector,
    pub(super) dialer: tokio::runtime::Handle,
    pub(super) reach: Reach<'a>,
    pub(super) transcript: Option<Transcript<'a>>,
}

struct Conductor<'a> {
    run: &'a Run<'a>,
    workers: Vec<Remote>,
    telemetry: Telemetry,
    usage: Usage,
    stop: &'a AtomicBool,
    stopped_at: Option<Time>,
    /// Why the run was cut short, if not by `stop`.
    hopeless: Option<Hopeless>,
}

pub(super) fn run<'a, D: Driver>(
    plan: &'a Plan,
    driver: &D,
    stop: &AtomicBool,
    connector: Connector,
    transcript: Option<Transcript<'a>>,
    intervals: &SyncSender<Interval>,
) -> Result<Outcome, Error> {
    check_start(plan)?;
    let mut telemetry = Telemetry::new(&plan.network)?;
    let stopped = || Outcome {
        stopped: true,
        ..Outcome::default()
    };
    if !wait_for_start(plan, PREPARATION, stop) {
        return Ok(stopped());
    }
    telemetry.connect(&connector)?;
    let dialer = Background::start("dial")?;
    if !wait_for_start(plan, LEAD_IN + STOP_POLL, stop) {
        return Ok(stopped());
    }
    let late_start =
        passed_start(plan).map(|(_, text)| text + ", so this run began that much late");
    let clock = Clock::starting_in(time_to_start(plan).max(LEAD_IN));
    let run = Run {
        script: Script::new(plan, clock.epoch),
        clock,
        connector,
        dialer: dialer.handle.clone(),
        reach: Reach::new(plan),
        transcript,
    };
    let mut outcome = play(&run, driver, telemetry, stop, intervals)?;
    outcome.warnings.extend(late_start);
    Ok(outcome)
}

fn check_start(plan: &Plan) -> Result<(), Error> {
    match passed_start(plan) {
        Some((late, text)) if late > MAX_LATE_START.max(plan.ramp) => {
            Err(Error::Plan(text + "; give a later one"))
        }
        _ => Ok(()),
    }
}

/// How long ago the start time passed, if it has, and that in words.
fn passed_start(plan: &Plan) -> Option<(Duration, String)> {
    let late = plan.start_at?.elapsed().ok()?;
    Some((
        late,
        format!("the start time passed {:.1}s ago", late.as_secs_f64()),
    ))
}

fn time_to_start(plan: &Plan) -> Duration {
    let left = plan
        .start_at
        .and_then(|start| start.duration_since(SystemTime::now()).ok());
    left.unwrap_or_default()
}

/// Sleeps until `margin` before the start time. False if the run is stopped meanwhile.
fn wait_for_start(plan: &Plan, margin: Duration, stop: &AtomicBool) -> bool {
    while time_to_start(plan) > margin && !stop.load(Ordering::Relaxed) {
        thread::sleep(STOP_POLL);
    }
    !stop.load(Ordering::Relaxed)
}

fn play<D: Driver>(
    run: &Run<'_>,
    driver: &D,
    telemetry: Telemetry,
    stop: &AtomicBool,
    intervals: &SyncSender<Interval>,
) -> Result<Outcome, Error> {
    let seats = roster(run.script.plan);
    let count = match run.script.plan.workers {
        0 => (seats.len().div_ceil(BOTS_PER_WORKER)).clamp(1, threads::cores()),
        wanted => wanted.min(seats.len()),
    };
    let no_sockets = |error| Error::Swarm(format!("cannot watch sockets: {error}"));
    thread::scope(|scope| {
        let (mut workers, mut handles) = (Vec::new(), Vec::new());
        for first in 0..count {
            let share = seats.iter().copied().skip(first).step_by(count).collect();
            let (remote, work) = worker::prepare(run, driver, share).map_err(no_sockets)?;
            workers.push(remote);
            handles.push(threads::spawn(scope, "bots", work)?);
        }
        let conductor = Conductor {
            run,
            workers,
            telemetry,
            usage: Usage::from_now(),
            stop,
            stopped_at: None,
            hopeless: None,
        };
        let outcome = conductor.conduct(intervals);
        for ended in threads::join_all(handles)? {
            ended.map_err(no_sockets)?;
        }
        outcome
    })
}

impl Conductor<'_> {
    fn conduct(mut self, intervals: &SyncSender<Interval>) -> Result<Outcome, Error> {
        let script = &self.run.script;
        let mut next = script.timeline.interval_from(Time::ZERO);
        self.order(&next);
        loop {
            let mut current = next;
            let mut whole = self.gather(&mut current)?;
            let is_last = current.phase == Phase::Drain && whole.busy == 0;
            next = script
                .timeline
                .interval_after(&current, self.stopped_at.is_some());
            if !is_last {
                self.order(&next);
            }
            let figures =
                self.telemetry
                    .collect(current.phase, is_last, next.end - self.run.clock.now());
            (whole.servers, whole.overdue) = (figures.measurements, figures.overdue);
            current.tick_budget_ns = figures.tick_budget_ns;
            current.server_process = figures.process;
            current.swarm_process = self.usage.so_far();
            if intervals.send(whole.fill(current, script.plan)).is_err() || is_last {
                return self.conclude();
            }
        }
    }

    fn order(&self, interval: &Interval) {
        let latest_end = self.stopped_at.map_or_else(
            || self.run.script.latest_end(),
            |time| time + 2 * STOP_GRACE,
        );
        for Remote { mailbox, .. } in &self.workers {
            if interval.start >= latest_end {
                mailbox.post(Mail::Abandon);
            }
            let (at, if_done) = (interval.end, interval.phase == Phase::Drain);
            mailbox.post(Mail::Cut { at, if_done });
        }
    }

    /// Waits for every worker's part. A stop ends the interval early.
    fn gather(&mut self, interval: &mut Interval) -> Result<Part, Error> {
        let mut whole = Part::default();
        let mut index = 0;
        while index < self.workers.len() {
            if self.stopped_at.is_none() && self.must_stop() {
                let now = self.run.clock.now();
                self.stopped_at = Some(now);
                if interval.phase != Phase::Drain {
                    interval.end = now.clamp(interval.start, interval.end);
                }
                self.workers
                    .iter()
                    .for_each(|worker| worker.mailbox.post(Mail::Stop));
            }
            match self.workers[index].parts.recv_timeout(STOP_POLL) {
                Ok(part) => {
                    whole.merge(part);
                    index += 1;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::Swarm("a worker has gone".into()));
                }
            }
        }
        Ok(whole)
    }

    fn must_stop(&mut self) -> bool {
        self.hopeless = self.run.reach.check(self.run.clock.now());
        self.hopeless.is_some() || self.stop.load(Ordering::Relaxed)
    }

    fn conclude(self) -> Result<Outcome, Error> {
        let stopped = self.stopped_at.is_some() && self.hopeless.is_none();
        let mut warnings = self.telemetry.warnings(&self.run.script.plan.secrets);
        let cut_short = self.stopped_at.is_some();
        // A run shorter than the patience with its targets ends before that has run out.
        match if cut_short {
            self.hopeless
        } else {
            self.run.reach.check(NEVER)
        } {
            Some(Hopeless::Unreachable(error)) => return Err(error),
            Some(Hopeless::AllRefused) if cut_short => {
                warnings
                    .push("the run ended early, because the server turned every bot away".into());
            }
            _ => {}
        }
        Ok(Outcome { stopped, warnings })
    }
}
