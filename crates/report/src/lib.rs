//! A lagswarm run's files: write, read, merge, judge and render.
//!
//! This crate is internal: its items serve the `lagswarm` program and may change in any release.
//! The files that it writes are the promise.
//!
//! ```
//! use lagswarm_report::{Ending, Flow, Recording, RunInfo, StoredRun, Verdict};
//! use lagswarm_metrics::Interval;
//! use lagswarm_base::time::Time;
//!
//! let info = RunInfo {
//!     counters: vec!["bots_joined".into()],
//!     thresholds: vec!["bots_joined >= 2".into()],
//!     ..RunInfo::default()
//! };
//! let runs = tempfile::tempdir()?;
//! let mut recording = Recording::create_under(runs.path(), info)?;
//!
//! let mut second = Interval { end: Time::from_micros(1_000_000), ..Interval::default() };
//! second.profiles.entry("lan".into()).or_default().counters.insert("bots_joined".into(), 1);
//! assert_eq!(recording.append(&second), Flow::Continue);
//!
//! let report = recording.finish(Ending::Completed);
//! assert_eq!(report.verdict(), Verdict::Failed);
//! let again = StoredRun::open(&[report.dir().into()], false)?.load()?;
//! assert_eq!(again.summary_json(), report.summary_json());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod compare;
mod distribution;
mod error;
mod folder;
mod html;
mod info;
mod naming;
mod render;
mod report;
mod slice;
mod tally;
#[cfg(test)]
mod testing;
mod threshold;
mod verdict;

pub use compare::Comparison;
pub use error::Error;
pub use folder::{Flow, Recording, StoredRun, replace_file};
pub use html::capacity_page;
pub use info::{LagLimits, ProfileInfo, RunInfo, Shard};
pub use render::format;
pub use report::Report;
pub use threshold::{Judged, Span, ThresholdError};
pub use verdict::{Blame, Ending, Reason, Verdict};
