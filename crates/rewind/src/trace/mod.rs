//! Traces: a match's frames and shots as JSON Lines, to be judged again. See `docs/traces.md`.

mod event;
mod fields;
mod header;
mod held_poses;
mod lines;
mod notes;
mod outcome;
mod path;
mod reader;
mod recorder;
mod replay;
mod writer;

pub use event::{TraceEvent, TraceFrame, TraceShot};
pub use header::{RigNames, TraceHeader};
pub use lines::TraceError;
pub use notes::TraceNotes;
pub use outcome::StatedVerdict;
pub use path::{MAX_PELLETS, MAX_STEPS, ShotPath, view_of_step};
pub use reader::TraceReader;
pub use recorder::{TraceRecorder, TraceRecording};
pub use replay::{Disagreement, ReplayError, ReplaySummary, replay};
