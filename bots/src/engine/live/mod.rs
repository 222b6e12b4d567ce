//! A run over real sockets.
//!
//! Workers drive the bots. Handshakes and telemetry have a thread each, so that neither holds up a
//! bot. The coordinator cuts the intervals, and the caller's thread does nothing but take them.

mod connect;
mod context;
mod coordinator;
mod inbox;
mod prefetch;
mod reachability;
mod sockets;
mod transcript;
mod transport;
mod udp;
mod websocket;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use lagswarm_metrics::Interval;

use self::transcript::Transcript;
use super::enet::EnetBots;
use super::outcome::{EngineError, EngineOutcome};
use super::plan::{LoadStage, Plan, PlanShard};
use super::threads;
use crate::driver::{Driver, Transport};

/// When this many intervals are waiting for a slow caller, the coordinator waits too.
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
) -> Result<EngineOutcome, EngineError> {
    run(plan, driver, stop, on_interval, None)
}

/// Runs the plan's first bot for the plan's duration, and gives `on_line` a line for each thing
/// that it sends, receives or notes. If the plan has more bots, one more plays unprinted.
///
/// # Errors
/// As for [`run_live`].
pub fn dry_run<D: Driver>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    on_line: impl FnMut(&str) + Send,
) -> Result<EngineOutcome, EngineError> {
    plan.validate()?;
    let bots = plan.peak_bots().min(2);
    let mut plan = Plan {
        bots,
        ramp: Duration::ZERO,
        stages: vec![LoadStage::hold(bots, plan.duration())],
        churn: None,
        storms: Vec::new(),
        reconnect: None,
        shard: PlanShard::WHOLE,
        start_at: None,
        ..plan.clone()
    };
    if bots > 1 {
        // The two must meet.
        plan.network.targets.truncate(1);
    }
    let on_line = Mutex::new(on_line);
    let on_line = |line: &str| on_line.lock().unwrap_or_else(PoisonError::into_inner)(line);
    let transcript = Transcript {
        on_line: &on_line,
        secrets: &plan.secrets,
        transport: plan.transport,
    };
    run(&plan, driver, stop, on_interval, Some(transcript))
}

fn run<D: Driver>(
    plan: &Plan,
    driver: &D,
    stop: &AtomicBool,
    on_interval: impl FnMut(Interval),
    transcript: Option<Transcript<'_>>,
) -> Result<EngineOutcome, EngineError> {
    plan.validate()?;
    let connector = connect::connector(&plan.network)?;
    let (sender, intervals) = sync_channel(MAX_WAITING_INTERVALS);
    thread::scope(|scope| {
        let work = move || {
            if plan.transport != Transport::Enet {
                return coordinator::run(plan, driver, stop, connector, transcript, &sender);
            }
            let bots = EnetBots::new(plan, driver);
            coordinator::run(plan, &bots, stop, connector, transcript, &sender)
        };
        let coordinator = threads::spawn(scope, "coordinator", work)?;
        intervals.into_iter().for_each(on_interval);
        threads::join(coordinator)?
    })
}
