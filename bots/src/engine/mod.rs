//! Runs a swarm: it follows a [`Plan`], puts each bot behind its link, and hands over what was
//! measured, one interval at a time. It knows no game.
//!
//! One core, `swarm` and its `session`s, does no I/O and reads no clock. Sockets drive it in
//! [`run_live`], and a virtual clock drives the same code in [`run_virtual`].

mod agenda;
mod call;
mod failure;
mod live;
mod outcome;
mod pipe;
mod plan;
mod roster;
mod script;
mod session;
mod swarm;
mod tally;
mod threads;
mod timeline;
mod virtual_run;
mod wire;
mod world;

pub use live::{dry_run, run_live};
pub use outcome::{Error, Outcome};
pub use plan::{
    Churn, MAX_BOTS, MAX_STAGES, MAX_WORKERS, Network, Plan, Shard, Stage, Storm, Timeouts,
};
pub use tally::{counters, metrics};
pub use virtual_run::run_virtual;
pub use world::VIRTUAL_EPOCH;
