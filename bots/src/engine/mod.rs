//! Runs a swarm.

mod outcome;
mod plan;

pub use outcome::{Error, Outcome};
pub use plan::{
    Churn, MAX_BOTS, MAX_STAGES, MAX_WORKERS, Network, Plan, Shard, Stage, Storm, Timeouts,
};
