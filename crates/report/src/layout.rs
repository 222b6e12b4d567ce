//! The files in a run's folder.
//!
//! `run.json` and `intervals.jsonl` are the record. Every other file is rendered from those two,
//! and can be rendered again.

/// The newest version of the record. Every later release reads every earlier version.
pub(crate) const FORMAT: u64 = 2;
/// The version of a record that cannot hold coarse samples, which earlier releases read too.
pub(crate) const EXACT_FORMAT: u64 = 1;

pub(crate) const HEADER: &str = "run.json";
pub(crate) const JOURNAL: &str = "intervals.jsonl";
pub(crate) const HLOG: &str = "histograms.hlog";
pub(crate) const SCENARIO: &str = "scenario.toml";
pub(crate) const PAGE: &str = "report.html";

// A sweep's folder has these beside the folders of its runs.
pub(crate) const SWEEP_PAGE: &str = "sweep.html";
pub(crate) const SWEEP_TABLE: &str = "sweep.csv";
pub(crate) const SWEEP_CHARTS: &str = "charts";
