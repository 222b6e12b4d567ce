//! What lagswarm measures: histograms, counters, and the one catalogue of their names.
//!
//! A worker adds to a [`MetricsRecorder`] under a name from [`names`]. About once a second the
//! workers' [`Measurements`] are merged into an [`Interval`], which the report reads.
//!
//! ```
//! use lagswarm_metrics::{MetricsRecorder, catalogue, names};
//!
//! let mut recorder = MetricsRecorder::default();
//! recorder.count(names::BYTES_SENT, 32);
//! assert_eq!(recorder.take().counter("bytes_sent"), 32);
//! assert_eq!(catalogue::find("bytes_sent").unwrap().unit, "bytes");
//! ```
//!
//! This crate is internal: its items may change in any release, except those that `lagswarm`
//! exports again.

mod bucket;
pub mod catalogue;
mod coarse;
mod dense;
mod disconnect;
mod entry;
mod interval;
mod measurements;
pub mod names;
mod packing;
mod pairs;
mod recorder;
mod samples;
pub mod shifts;
pub mod shots;
pub mod telemetry;

pub use bucket::{MAX_SAMPLE_NS, SIGNIFICANT_DIGITS};
pub use coarse::SampleRange;
pub use dense::DenseSamples;
pub use disconnect::DisconnectReason;
pub use entry::{Entry, Origin, SeriesKind};
pub use interval::{DrawnBox, Interval, MachineLoad, ProcessUsage, RunPhase, ShotSample};
pub use measurements::Measurements;
pub use pairs::saturating_sum;
pub use recorder::{MAX_NAMES, MetricsRecorder};
pub use samples::Samples;
