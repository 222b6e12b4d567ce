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

pub use event::{Event, Frame, Header, Path, Shot};
pub use lines::TraceError;
pub use outcome::Stated;
pub use reader::Reader;
pub use recorder::{Recorder, Recording};
pub use replay::{Disagreement, ReplayError, Summary, replay};

/// The newest version of the format.
const FORMAT: u32 = 1;
