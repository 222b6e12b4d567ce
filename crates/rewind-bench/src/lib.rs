//! The rewind's benchmark, and the gate that compares it with a baseline. See `docs/gate.md`.

mod allocations;
mod callgrind;
mod digest;
mod gate;
mod measure;
mod player_model;
mod render;
mod results;
mod scene;
mod workload;

pub use allocations::{Allocated, CountingAllocator};
pub use callgrind::{CallgrindError, count_instructions};
pub use gate::GateComparison;
pub use measure::{measure, play_for_callgrind};
pub use player_model::{BOXES, RunnerState};
pub use results::{BaselineError, BenchResults, WorkloadResults};
pub use scene::{Scene, ShotKind};
pub use workload::{Workload, WorkloadError};
