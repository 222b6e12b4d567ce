//! The rewind's benchmark, and the gate that compares it with a baseline. See `docs/gate.md`.

mod allocations;
mod callgrind;
mod digest;
mod figure;
mod gate;
mod measure;
mod render;
mod results;
mod scene;
mod workload;

pub use allocations::{Allocated, CountingAllocator};
pub use callgrind::{CallgrindError, count_instructions};
pub use gate::Comparison;
pub use measure::{measure, play_for_callgrind};
pub use results::{BaselineError, Figures, Results};
pub use scene::{Scene, ShotKind};
pub use workload::{Workload, WorkloadError};
