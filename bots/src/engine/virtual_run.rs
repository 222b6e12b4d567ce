//! A run without sockets, as fast as the CPU allows.
//!
//! A match and its bots share nothing with the others, so the results do not depend on how the
//! matches are spread over threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, RunPhase};
use lagswarm_net::ServerCore;

use super::assignment::assign_bots;
use super::enet::EnetBots;
use super::factory::BotFactory;
use super::outcome::{EngineError, EngineOutcome};
use super::partial_interval::PartialInterval;
use super::plan::Plan;
use super::planner::BotPlanner;
use super::stats::ThreadStats;
use super::threads::{self, UsageMeter};
use super::virtual_match::{VIRTUAL_EPOCH, VirtualMatch};
use crate::driver::{Driver, Transport};

/// On Windows, reading the process's usage can take longer than a virtual second does.
const USAGE_PERIOD: Duration = Duration::from_millis(250);

/// Tells a thread to run one interval.
#[derive(Clone, Copy)]
struct IntervalCommand {
    /// The interval's start, if the bots are to stop then.
    stop_at: Option<Time>,
    end: Time,
}

/// Runs a plan on a virtual clock, against one `make_core(index)` for each `clients_per_match`
/// bots.
///
/// `stop` is checked between intervals. The plan's network and start time are not used.
///
/// # Errors
/// The plan is impossible, or a thread could not start or panicked.
pub fn run_virtual<D: Driver, S: ServerCore>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    make_core: impl Fn(u32) -> S + Sync,
    clients_per_match: u32,
) -> Result<EngineOutcome, EngineError> {
    plan.validate()?;
    if plan.transport == Transport::Enet {
        let bots = EnetBots::new(plan, driver);
        return run(plan, &bots, stop, on_interval, make_core, clients_per_match);
    }
    run(
        plan,
        driver,
        stop,
        on_interval,
        make_core,
        clients_per_match,
    )
}

fn run<D: BotFactory, S: ServerCore>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    make_core: impl Fn(u32) -> S + Sync,
    clients_per_match: u32,
) -> Result<EngineOutcome, EngineError> {
    let planner = BotPlanner::new(plan, SystemTime::UNIX_EPOCH + VIRTUAL_EPOCH);
    let slots = assign_bots(plan);
    let groups: Vec<_> = slots.chunks(clients_per_match.max(1) as usize).collect();
    let count = match plan.workers {
        0 => threads::cores().min(groups.len()),
        wanted => wanted.min(groups.len()),
    };
    let make_match = &|index: usize| {
        let core = make_core(index as u32 * plan.shard.count + plan.shard.index);
        VirtualMatch::start(&planner, driver, groups[index], core)
    };
    thread::scope(|scope| {
        let (mut channels, mut handles) = (Vec::new(), Vec::new());
        for first in 0..count {
            let ((command, commands), (partial, partials)) = (sync_channel(1), sync_channel(1));
            let indices = (first..groups.len()).step_by(count);
            let work =
                move || run_matches(plan, indices.map(make_match).collect(), &commands, &partial);
            handles.push(threads::spawn(scope, "matches", work)?);
            channels.push((command, partials));
        }
        let outcome = coordinate(&planner, channels, stop, on_interval);
        threads::join_all(handles)?;
        Ok(outcome.expect("a thread closes its channel early only by panicking"))
    })
}

fn run_matches<D: BotFactory, S: ServerCore>(
    plan: &Plan,
    mut matches: Vec<VirtualMatch<'_, D, S>>,
    commands: &Receiver<IntervalCommand>,
    partials: &SyncSender<PartialInterval>,
) {
    let mut stats = ThreadStats::new(plan);
    for command in commands {
        for game in &mut matches {
            if let Some(now) = command.stop_at {
                game.stop(now);
            }
            game.run_interval(command.end, &mut stats);
        }
        if partials.send(stats.take()).is_err() {
            return;
        }
    }
}

/// Keeps the threads in step. Returns `None` if one of them has panicked.
fn coordinate(
    planner: &BotPlanner<'_>,
    threads: Vec<(SyncSender<IntervalCommand>, Receiver<PartialInterval>)>,
    stop: &AtomicBool,
    mut on_interval: impl FnMut(Interval),
) -> Option<EngineOutcome> {
    let run_interval = |stop_at, end| {
        let mut senders = threads.iter().map(|(sender, _)| sender);
        senders.try_for_each(|sender| sender.send(IntervalCommand { stop_at, end }).ok())
    };
    let usage = UsageMeter::from_now();
    let mut read_at = Instant::now();
    let mut outcome = EngineOutcome::default();
    let mut next = planner.schedule.interval_from(Time::ZERO);
    run_interval(None, next.end)?;
    loop {
        let mut merged = PartialInterval::default();
        for (_, partials) in &threads {
            merged.merge(partials.recv().ok()?);
        }
        let is_last = next.phase == RunPhase::Drain && merged.busy_swarms == 0;
        if is_last || read_at.elapsed() >= USAGE_PERIOD {
            (read_at, next.swarm_process) = (Instant::now(), usage.so_far());
        }
        let current = next;
        let stops_now = !is_last && !outcome.stopped && stop.load(Ordering::Relaxed);
        outcome.stopped |= stops_now;
        next = planner.schedule.interval_after(&current, outcome.stopped);
        if !is_last {
            // The threads work on while the caller stores this interval.
            run_interval(stops_now.then_some(next.start), next.end)?;
        }
        on_interval(merged.into_interval(current, planner.plan));
        if is_last {
            return Some(outcome);
        }
    }
}
