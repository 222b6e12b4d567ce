//! Traces: a match's frames and shots as JSON Lines, to be judged again. See `docs/traces.md`.

mod event;
mod fields;
mod outcome;
mod reader;
mod recorder;
mod replay;
mod writer;

pub use event::{Event, Frame, Header, Path, Shot};
pub use outcome::Stated;
pub use reader::{Reader, TraceError};
pub use recorder::{Recorder, Recording};
pub use replay::{Disagreement, ReplayError, Summary, replay};
pub use writer::Writer;

/// The newest version of the format.
const FORMAT: u32 = 1;
