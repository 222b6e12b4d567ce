//! What lagswarm measures: histograms, counters, and the one catalogue of their names.
//!
//! A worker adds to a [`Recorder`] under a name from [`names`]. About once a second the workers'
//! [`Measurements`] are merged into an [`Interval`], which is all that the report learns of a run.
//!
//! ```
//! use lagswarm_metrics::{Recorder, catalogue, names};
//!
//! let mut recorder = Recorder::default();
//! recorder.count(names::BYTES_SENT, 32);
//! assert_eq!(recorder.take().counter("bytes_sent"), 32);
//! assert_eq!(catalogue::find("bytes_sent").unwrap().unit, "bytes");
//! ```
//!
//! This crate is internal: its items may change in any release, except those that `lagswarm`
//! exports again.

pub mod catalogue;
mod disconnect;
mod entry;
mod interval;
pub mod names;
mod recorder;
mod samples;
pub mod telemetry;

pub use disconnect::DisconnectReason;
pub use entry::{Entry, Origin, SeriesKind};
pub use interval::{DrawnBox, Interval, Phase, ProcessUsage, ShotSample};
pub use recorder::{MAX_NAMES, Recorder};
pub use samples::{MAX_SAMPLE_NS, Measurements, SIGNIFICANT_DIGITS, Samples};
