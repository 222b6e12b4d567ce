//! A finished run, judged and ready to be shown.

use std::path::{Path, PathBuf};

use lagswarm_metrics::{Measurements, Samples};

use crate::analysis::shots::SampledShots;
use crate::analysis::time_series::TimeSeries;
use crate::analysis::totals::RunTotals;
use crate::info::RunInfo;
use crate::latencies::rank;
use crate::load_sample::LoadSample;
use crate::threshold::monitor::ThresholdResult;
use crate::threshold::quantity::exact_value;
use crate::threshold::scope::ScopedQuantity;
use crate::verdict::assessment::Assessment;
use crate::verdict::finding::{Finding, Severity};
use crate::verdict::outcome::RunOutcome;

/// Everything that is known of one run.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) info: RunInfo,
    pub(crate) totals: RunTotals,
    pub(crate) time_series: TimeSeries,
    pub(crate) shots: SampledShots,
    pub(crate) thresholds: Vec<ThresholdResult>,
    pub(crate) assessment: Assessment,
    pub(crate) dir: PathBuf,
    /// Whether `report.html` and the rest were written.
    pub(crate) is_rendered: bool,
}

impl Report {
    /// How the run went.
    pub fn verdict(&self) -> RunOutcome {
        self.assessment.verdict()
    }

    /// What the program should exit with.
    pub fn exit_code(&self) -> u8 {
        self.assessment.exit_code()
    }

    /// Everything that the user should know, the worst first.
    pub fn findings(&self) -> &[Finding] {
        &self.assessment.findings.0
    }

    /// Why the run did not pass, the most serious reason first.
    pub fn reasons(&self) -> &[Finding] {
        &self.findings()[..self.assessment.findings.sources().count()]
    }

    /// Why the run did not reach its planned end, if it did not.
    pub fn cut_short_by(&self) -> Option<&str> {
        self.assessment.cut_short_by.as_deref()
    }

    pub(crate) fn reason_texts(&self) -> impl Iterator<Item = &str> {
        self.reasons().iter().map(|reason| reason.text.as_str())
    }

    /// What the user should know, though it does not change the verdict.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let warnings = self
            .findings()
            .iter()
            .filter(|it| it.severity == Severity::Warning);
        warnings.map(|warning| warning.text.clone()).collect()
    }

    /// Each threshold's outcome, in the order given.
    pub fn thresholds(&self) -> &[ThresholdResult] {
        &self.thresholds
    }

    /// How the server ran with the most bots, for a later run to be compared with.
    pub fn load_sample(&self) -> Option<LoadSample> {
        self.totals.rates.peak_load()
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The left side of a threshold, such as `tick.p99` or `hit_agreement{profile=4g}`, over the
    /// whole run: milliseconds, a count, a count a second or a fraction of 1. `None` when the
    /// name is unknown or has no data, or when only a [range](Self::range) is known.
    pub fn value(&self, quantity: &str) -> Option<f64> {
        exact_value(self.range(quantity)?)
    }

    /// The least and the most that such a figure can be. They differ only if samples are coarse.
    pub fn range(&self, quantity: &str) -> Option<[f64; 2]> {
        let selector = ScopedQuantity::parse_total(quantity, &self.info).ok()?;
        selector.total(&self.totals)
    }

    /// A metric over the whole run, if it has samples.
    pub(crate) fn metric(&self, name: &str) -> Option<&Samples> {
        self.totals.overall.metric(name)
    }

    /// The same metric, if it can be drawn.
    pub(crate) fn distribution(&self, name: &str) -> Option<&Samples> {
        self.metric(name).filter(|samples| samples.has_shape())
    }

    /// The least, the mean and the most of a gauge's readings.
    pub(crate) fn gauge(&self, name: &str) -> [Option<f64>; 3] {
        ["min", "mean", "max"].map(|figure| self.value(&format!("{name}.{figure}")))
    }

    /// The profiles that measured anything, in the scenario's order.
    pub(crate) fn profiles(&self) -> Vec<(&str, &Measurements)> {
        let profiles = self.totals.by_source.profiles.iter();
        let mut profiles: Vec<_> = profiles.map(|(name, own)| (name.as_str(), own)).collect();
        let listed = || self.info.profiles.iter().map(|profile| &*profile.name);
        profiles.sort_by_key(|profile| rank(listed(), profile.0));
        profiles
    }

    /// The profiles, if there are several. The rows of a single one would repeat the totals.
    pub(crate) fn profile_rows(&self) -> Vec<(&str, &Measurements)> {
        Some(self.profiles())
            .filter(|all| all.len() > 1)
            .unwrap_or_default()
    }

    /// The latencies that bots measured, the most important first.
    pub(crate) fn latencies(&self) -> Vec<&str> {
        let profiles = self.totals.by_source.profiles.values();
        let of_bots = |name: &&str| profiles.clone().any(|own| own.metric(name).is_some());
        let names = self.totals.overall.metrics.keys().map(String::as_str);
        self.info.rank_latencies(names.filter(of_bots))
    }

    /// Whether a metric has samples worth showing. On a virtual clock nothing is ever late, and
    /// a row of zeros would pass for a finding.
    pub(crate) fn is_worth_showing(&self, metric: &str) -> bool {
        let max = self.metric(metric).and_then(Samples::max);
        max.is_some_and(|max| max > 0.0 || !self.info.is_virtual)
    }
}
