//! A run without sockets, as fast as the CPU allows.
//!
//! Each match is a world of its own that shares nothing with the others, so the figures do not
//! depend on how the worlds are spread over threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::SystemTime;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, Phase};
use lagswarm_net::ServerCore;

use super::roster::roster;
use super::script::Script;
use super::swarm::Swarm;
use super::tally::{Part, Tally};
use super::threads::{self, Usage};
use super::world::{VIRTUAL_EPOCH, World};
use super::{Error, Outcome, Plan};
use crate::driver::Driver;

/// Tells a thread to run one interval.
#[derive(Clone, Copy)]
struct Order {
    /// When the bots are to stop, if at this interval's start.
    stop_at: Option<Time>,
    end: Time,
}

/// Runs a plan on a virtual clock, against one `make_core(world)` for each `clients_per_match` bots.
///
/// `stop` is looked at between intervals. The plan's network and start time are not used.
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
) -> Result<Outcome, Error> {
    plan.validate()?;
    let script = Script::new(plan, SystemTime::UNIX_EPOCH + VIRTUAL_EPOCH);
    let seats = roster(plan);
    let matches: Vec<_> = seats.chunks(clients_per_match.max(1) as usize).collect();
    let wanted = if plan.workers == 0 {
        threads::cores()
    } else {
        plan.workers
    };
    let count = wanted.min(matches.len());
    let make_world = &|index: usize| {
        let swarm = Swarm::new(&script, driver, matches[index].iter().copied());
        let core = make_core(index as u32 * plan.shard.count + plan.shard.index);
        World::new(swarm, matches[index].len(), core)
    };
    thread::scope(|scope| {
        let (mut channels, mut handles) = (Vec::new(), Vec::new());
        for first in 0..count {
            let ((order, orders), (part, parts)) = (sync_channel(1), sync_channel(1));
            let indices = (first..matches.len()).step_by(count);
            let work = move || serve(plan, indices.map(make_world).collect(), &orders, &part);
            handles.push(threads::spawn(scope, "world", work)?);
            channels.push((order, parts));
        }
        let outcome = conduct(&script, channels, stop, on_interval);
        threads::join_all(handles)?;
        Ok(outcome.expect("a thread hangs up early only by panicking"))
    })
}

fn serve<D: Driver, S: ServerCore>(
    plan: &Plan,
    mut worlds: Vec<World<'_, D, S>>,
    orders: &Receiver<Order>,
    parts: &SyncSender<Part>,
) {
    let mut tally = Tally::new(plan);
    for order in orders {
        let mut states = Part::default();
        for world in &mut worlds {
            if let Some(now) = order.stop_at {
                world.stop(now);
            }
            world.run_until(order.end, &mut tally);
            world.report(&mut states);
        }
        states.merge(tally.take());
        if parts.send(states).is_err() {
            return;
        }
    }
}

/// Keeps the threads in step. `None` if one of them has gone.
fn conduct(
    script: &Script<'_>,
    threads: Vec<(SyncSender<Order>, Receiver<Part>)>,
    stop: &AtomicBool,
    mut on_interval: impl FnMut(Interval),
) -> Option<Outcome> {
    let tell = |order| {
        threads
            .iter()
            .try_for_each(|(orders, _)| orders.send(order).ok())
    };
    let usage = Usage::from_now();
    let mut outcome = Outcome::default();
    let mut next = script.timeline.interval_from(Time::ZERO);
    tell(Order {
        stop_at: None,
        end: next.end,
    })?;
    loop {
        let mut whole = Part::default();
        for (_, parts) in &threads {
            whole.merge(parts.recv().ok()?);
        }
        let current = Interval {
            swarm_process: usage.so_far(),
            ..next
        };
        let is_last = current.phase == Phase::Drain && whole.busy == 0;
        let stops_now = !is_last && !outcome.stopped && stop.load(Ordering::Relaxed);
        outcome.stopped |= stops_now;
        next = script.timeline.interval_after(&current, outcome.stopped);
        if !is_last {
            // The threads work on while the caller stores this interval.
            tell(Order {
                stop_at: stops_now.then_some(next.start),
                end: next.end,
            })?;
        }
        on_interval(whole.fill(current, script.plan));
        if is_last {
            return Some(outcome);
        }
    }
}
