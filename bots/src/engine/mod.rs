//! Runs a swarm: it follows a [`Plan`], puts each bot behind its link, and hands over what was
//! measured, one interval at a time. It knows no game.
//!
//! The core, which is `swarm` and its sessions, does no I/O and reads no clock. Sockets drive it in
//! [`run_live`], and a virtual clock drives the same code in [`run_virtual`].

mod assignment;
mod attribution;
mod delay_queue;
mod enet;
mod factory;
mod failure;
mod live;
mod outcome;
mod overload;
mod partial_interval;
mod plan;
mod planner;
mod requests;
mod schedule;
mod session;
mod shot_keeper;
mod stats;
mod swarm;
mod threads;
mod timer_queue;
mod transport;
mod virtual_match;
mod virtual_run;

pub use live::{dry_run, run_live};
pub use outcome::{EngineError, EngineOutcome};
pub use plan::{Churn, LoadStage, Network, Plan, PlanShard, Storm, Timeouts, VirtualFaults};
pub use plan::{MAX_BOTS, MAX_STAGES, MAX_WORKERS};
pub use stats::{counters, metrics};
pub use timer_queue::TimerQueue;
pub use virtual_match::VIRTUAL_EPOCH;
pub use virtual_run::run_virtual;
