//! What is measured, on its way from a worker to a run's folder.

mod interval;
mod recorder;
mod samples;

pub use interval::{DrawnBox, Interval, Phase, ProcessUsage, ShotSample};
pub use recorder::{MAX_NAMES, Recorder};
pub use samples::{MAX_SAMPLE_NS, Measurements, SIGNIFICANT_DIGITS, Samples};
