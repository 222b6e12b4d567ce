//! A lagswarm run's files: write, read, merge, judge and render.
//!
//! Data flows one way: `store` → `analysis` → `threshold` → `verdict` → `report` → `render` and
//! `html` → `output`.
//!
//! This crate is internal: its items serve the `lagswarm` program and may change in any release.
//! The files that it writes stay compatible.
//!
//! ```
//! use lagswarm_report::{RunEnd, RunControl, RunWriter, RunInfo, StoredRun, RunOutcome};
//! use lagswarm_metrics::Interval;
//! use lagswarm_base::time::Time;
//!
//! let info = RunInfo {
//!     counters: vec!["bots_joined".into()],
//!     thresholds: vec!["bots_joined >= 2".into()],
//!     ..RunInfo::default()
//! };
//! let runs = tempfile::tempdir()?;
//! let mut writer = RunWriter::create_under(runs.path(), info)?;
//!
//! let mut second = Interval { end: Time::from_micros(1_000_000), ..Interval::default() };
//! second.profiles.entry("lan".into()).or_default().counters.insert("bots_joined".into(), 1);
//! assert_eq!(writer.append(&second), RunControl::Continue);
//!
//! let report = writer.finish(RunEnd::Completed);
//! assert_eq!(report.verdict(), RunOutcome::Failed);
//! let again = StoredRun::open(&[report.dir().into()], false)?.load()?;
//! assert_eq!(again.summary_json(), report.summary_json());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod builder;
mod compare;
mod error;
pub mod format;
mod html;
mod info;
mod latencies;
mod layout;
mod load_sample;
mod naming;
mod output;
mod render;
mod report;
mod store;
mod sweep;
#[cfg(test)]
mod testing;
mod threshold;
mod time_range;
mod verdict;

pub use compare::comparison::RunComparison;
pub use compare::gate::{Gate, GateVerdict};
pub use compare::limit::as_threshold;
pub use error::{ReportError, ThresholdError};
pub use html::capacity_page;
pub use info::{LagLimits, ProfileInfo, RunInfo, ShardInfo};
pub use load_sample::LoadSample;
pub use output::rendered::replace_file;
pub use output::stored_run::StoredRun;
pub use output::stored_shots::{ShotFilter, ShotStory, StoredShots};
pub use output::writer::{RunControl, RunWriter};
pub use render::terminal::SummaryStyle;
pub use report::Report;
pub use store::run_end::RunEnd;
pub use sweep::grid::{SweepGrid, VariedKey};
pub use sweep::results::SweepResults;
pub use threshold::monitor::ThresholdResult;
pub use time_range::TimeRange;
pub use verdict::finding::{Finding, Severity};
pub use verdict::outcome::{FailureSource, RunOutcome};
