//! Traces: a match's frames and shots as JSON Lines, to be judged again. See `docs/traces.md`.

mod event;
mod fields;
mod lines;
mod outcome;
mod path;
mod reader;
mod recorder;
mod replay;
mod writer;

pub use event::{TraceEvent, TraceFrame, TraceHeader, TraceShot};
pub use lines::TraceError;
pub use outcome::StatedVerdict;
pub use path::ShotPath;
pub use reader::TraceReader;
pub use recorder::{TraceRecorder, TraceRecording};
pub use replay::{Disagreement, ReplayError, ReplaySummary, replay};
