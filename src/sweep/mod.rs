//! The runs of a sweep: which there are, and how they share the machine.

mod plan;
mod pool;

pub(crate) use plan::{MAX_RUNS, SweepPlan};
pub(crate) use pool::SweepPool;
