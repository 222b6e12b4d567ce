//! Starts a live run, cuts it into intervals, and ends it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_metrics::{Interval, RunPhase};
use lagswarm_net::{BackgroundRuntime, Connector};
use lagswarm_telemetry::Telemetry;

use super::context::{RunClock, RunContext};
use super::inbox::WorkerCommand;
use super::reachability::{AbortReason, Reachability};
use super::transcript::Transcript;
use super::worker::{self, WorkerHandle};
use crate::driver::Transport;
use crate::engine::assignment::assign_bots;
use crate::engine::factory::BotFactory;
use crate::engine::outcome::{EngineError, EngineOutcome};
use crate::engine::overload::OverloadDetector;
use crate::engine::partial_interval::PartialInterval;
use crate::engine::plan::Plan;
use crate::engine::planner::BotPlanner;
use crate::engine::session::STOP_GRACE;
use crate::engine::threads::{self, UsageMeter};

/// How often `stop` is checked.
const STOP_POLL: Duration = Duration::from_millis(20);
/// The time for workers to start before the first bot is due.
const LEAD_IN: Duration = Duration::from_millis(30);
/// How long before a given start time the telemetry is connected.
const PREPARATION: Duration = Duration::from_secs(2);
/// A start time may have passed by this much, or by the ramp if that is longer.
const MAX_LATE_START: Duration = Duration::from_secs(2);
/// With fewer bots than this, a worker costs more in wake-ups than it saves.
const BOTS_PER_WORKER: usize = 500;
const UDP_BOTS_PER_WORKER: usize = 1000;

struct Coordinator<'a> {
    run: &'a RunContext<'a>,
    workers: Vec<WorkerHandle>,
    telemetry: Telemetry,
    usage: UsageMeter,
    stop: &'a AtomicBool,
    stopped_at: Option<Time>,
    /// Why the run was cut short, if not by `stop`.
    abort_reason: Option<AbortReason>,
    overload: OverloadDetector,
}

pub(super) fn run<'a, D: BotFactory>(
    plan: &'a Plan,
    driver: &D,
    stop: &AtomicBool,
    connector: Connector,
    transcript: Option<Transcript<'a>>,
    intervals: &SyncSender<Interval>,
) -> Result<EngineOutcome, EngineError> {
    if let Some((late, text)) = passed_start(plan)
        && late > MAX_LATE_START.max(plan.ramp)
    {
        return Err(EngineError::Plan(text + "; give a later one"));
    }
    let mut telemetry = Telemetry::new(&plan.network.telemetry).map_err(EngineError::Plan)?;
    let stopped = || EngineOutcome {
        stopped: true,
        ..EngineOutcome::default()
    };
    if !wait_for_start(plan, PREPARATION, stop) {
        return Ok(stopped());
    }
    telemetry.connect(&connector).map_err(EngineError::Swarm)?;
    let runtime = BackgroundRuntime::start("connect").map_err(EngineError::Swarm)?;
    if !wait_for_start(plan, LEAD_IN + STOP_POLL, stop) {
        return Ok(stopped());
    }
    let late_start =
        passed_start(plan).map(|(_, text)| text + ", so this run began that much late");
    let wait = time_to_start(plan).max(LEAD_IN);
    let (clock, epoch) = (RunClock(Instant::now() + wait), SystemTime::now() + wait);
    let run = RunContext {
        planner: BotPlanner::new(plan, epoch),
        clock,
        connector,
        connect_runtime: runtime.handle.clone(),
        reachability: Reachability::new(plan),
        transcript,
    };
    let mut outcome = run_workers(&run, driver, telemetry, stop, intervals)?;
    outcome.warnings.extend(late_start);
    Ok(outcome)
}

/// If the start time has passed, returns by how much, and a sentence that says so.
fn passed_start(plan: &Plan) -> Option<(Duration, String)> {
    let late = plan.start_at?.elapsed().ok()?;
    let text = format!("the start time passed {:.1}s ago", late.as_secs_f64());
    Some((late, text))
}

fn time_to_start(plan: &Plan) -> Duration {
    let left = |start: SystemTime| start.duration_since(SystemTime::now()).ok();
    plan.start_at.and_then(left).unwrap_or_default()
}

/// Sleeps until `margin` before the start time. Returns false if the run is stopped meanwhile.
fn wait_for_start(plan: &Plan, margin: Duration, stop: &AtomicBool) -> bool {
    while time_to_start(plan) > margin && !stop.load(Ordering::Relaxed) {
        thread::sleep(STOP_POLL);
    }
    !stop.load(Ordering::Relaxed)
}

fn run_workers<D: BotFactory>(
    run: &RunContext<'_>,
    driver: &D,
    telemetry: Telemetry,
    stop: &AtomicBool,
    intervals: &SyncSender<Interval>,
) -> Result<EngineOutcome, EngineError> {
    let slots = assign_bots(run.planner.plan);
    let bots_per_worker = match run.planner.plan.transport {
        Transport::WebSocket => BOTS_PER_WORKER,
        Transport::Udp | Transport::Enet => UDP_BOTS_PER_WORKER,
    };
    let count = match run.planner.plan.workers {
        0 => (slots.len().div_ceil(bots_per_worker)).clamp(1, threads::cores()),
        wanted => wanted.min(slots.len()),
    };
    let poll_failed = |error| EngineError::Swarm(format!("cannot watch sockets: {error}"));
    thread::scope(|scope| {
        let (mut workers, mut handles) = (Vec::new(), Vec::new());
        for first in 0..count {
            let share = slots.iter().copied().skip(first).step_by(count).collect();
            let (worker, work) = worker::prepare(run, driver, share).map_err(poll_failed)?;
            workers.push(worker);
            handles.push(threads::spawn(scope, "bots", work)?);
        }
        let coordinator = Coordinator {
            run,
            workers,
            telemetry,
            usage: UsageMeter::from_now(),
            stop,
            stopped_at: None,
            abort_reason: None,
            overload: OverloadDetector::default(),
        };
        let outcome = coordinator.run_intervals(intervals);
        for ended in threads::join_all(handles)? {
            ended.map_err(poll_failed)?;
        }
        outcome
    })
}

impl Coordinator<'_> {
    fn run_intervals(
        mut self,
        intervals: &SyncSender<Interval>,
    ) -> Result<EngineOutcome, EngineError> {
        let planner = &self.run.planner;
        let mut next = planner.schedule.interval_from(Time::ZERO);
        self.start_interval(&next);
        loop {
            let mut current = next;
            let mut merged = self.gather(&mut current)?;
            let is_last = current.phase == RunPhase::Drain && merged.busy_swarms == 0;
            self.check_overload(&merged);
            let stopped = self.stopped_at.is_some();
            next = planner.schedule.interval_after(&current, stopped);
            if !is_last {
                self.start_interval(&next);
            }
            let limit = (!is_last).then(|| next.end - self.run.clock.now());
            let reports = self.telemetry.collect(&mut current, limit);
            merged.servers.extend(reports.current);
            merged.overdue = reports.overdue;
            if next.phase == RunPhase::Drain {
                // The gauges were read a moment after bots began to leave.
                current.server_gauges.clear();
            }
            current.swarm_process = self.usage.so_far();
            if intervals
                .send(merged.into_interval(current, planner.plan))
                .is_err()
                || is_last
            {
                return self.finish();
            }
        }
    }

    fn broadcast(&self, command: impl Fn() -> WorkerCommand) {
        for worker in &self.workers {
            worker.inbox.send(command());
        }
    }

    /// Ends the run if the swarm will never catch up. Its backlog would only fill the memory.
    fn check_overload(&mut self, merged: &PartialInterval) {
        let now = self.run.clock.now();
        self.overload.add(now, merged);
        if self.stopped_at.is_none() && self.overload.is_overloaded() {
            (self.stopped_at, self.abort_reason) = (Some(now), Some(AbortReason::Overloaded));
            self.broadcast(|| WorkerCommand::Abandon(self.overload.cause()));
        }
    }

    fn start_interval(&self, interval: &Interval) {
        let after_stop = self.stopped_at.map(|time| time + 2 * STOP_GRACE);
        if interval.start >= after_stop.unwrap_or_else(|| self.run.planner.latest_end()) {
            self.broadcast(|| WorkerCommand::Abandon(self.overload.cause()));
        }
        let (at, if_done) = (interval.end, interval.phase == RunPhase::Drain);
        self.broadcast(|| WorkerCommand::Report { at, if_done });
    }

    /// Waits for every worker's share of the interval. A stop ends the interval early.
    fn gather(&mut self, interval: &mut Interval) -> Result<PartialInterval, EngineError> {
        let mut merged = PartialInterval::default();
        let mut index = 0;
        while index < self.workers.len() {
            if self.stopped_at.is_none() && self.must_stop() {
                let now = self.run.clock.now();
                self.stopped_at = Some(now);
                if interval.phase != RunPhase::Drain {
                    interval.end = now.clamp(interval.start, interval.end);
                }
                self.broadcast(|| WorkerCommand::Stop);
            }
            match self.workers[index].partials.recv_timeout(STOP_POLL) {
                Ok(partial) => {
                    merged.merge(partial);
                    index += 1;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(EngineError::Swarm(
                        "a worker thread ended unexpectedly".into(),
                    ));
                }
            }
        }
        Ok(merged)
    }

    fn must_stop(&mut self) -> bool {
        self.abort_reason = self.run.reachability.check(self.run.clock.now());
        self.abort_reason.is_some() || self.stop.load(Ordering::Relaxed)
    }

    fn finish(self) -> Result<EngineOutcome, EngineError> {
        let stopped = self.stopped_at.is_some() && self.abort_reason.is_none();
        let mut warnings = self.telemetry.warnings(&self.run.planner.plan.secrets);
        warnings.extend(self.run.connector.warnings());
        let cut_short = self.stopped_at.is_some();
        // A run may be shorter than the grace period of its targets, so they are checked again.
        let recheck = || self.run.reachability.check(NEVER);
        match if cut_short {
            self.abort_reason
        } else {
            recheck()
        } {
            Some(AbortReason::Unreachable(error)) => return Err(error),
            Some(AbortReason::AllRefused) if cut_short => {
                let warning = "the run ended early, because the server turned every bot away";
                warnings.push(warning.into());
            }
            _ => {}
        }
        Ok(EngineOutcome { stopped, warnings })
    }
}
