//! A finished run, judged and ready to be shown.

use std::path::{Path, PathBuf};

use crate::analysis::{Analysis, Gallery, Timeline, Totals};
use crate::info::{NOT_LATENCIES, RunInfo};
use crate::render;
use crate::tally::Tally;
use crate::threshold::{Judged, Selector, Watch};
use crate::verdict::{Ending, Judgement, Reason, Verdict};

/// Everything that is known of one run.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) info: RunInfo,
    pub(crate) totals: Totals,
    pub(crate) timeline: Timeline,
    pub(crate) gallery: Gallery,
    pub(crate) thresholds: Vec<Judged>,
    pub(crate) judgement: Judgement,
    pub(crate) dir: PathBuf,
    /// Whether `report.html` and the rest were written.
    pub(crate) is_rendered: bool,
}

impl Report {
    pub(crate) fn new(analysis: Analysis, endings: &[Ending], dir: &Path) -> Self {
        let Analysis {
            info,
            mut totals,
            timeline,
            gallery,
            watches,
        } = analysis;
        totals.close();
        let thresholds: Vec<_> = watches.into_iter().map(Watch::finish).collect();
        Self {
            judgement: Judgement::of(&info, &totals, &thresholds, endings),
            info,
            totals,
            timeline,
            gallery,
            thresholds,
            dir: dir.into(),
            is_rendered: false,
        }
    }

    /// How the run went.
    pub fn verdict(&self) -> Verdict {
        self.judgement.verdict()
    }

    /// What the program should exit with.
    pub fn exit_code(&self) -> u8 {
        self.judgement.exit_code()
    }

    /// Why it did not pass, the weightiest reason first.
    pub fn reasons(&self) -> &[Reason] {
        &self.judgement.reasons
    }

    /// What the user should know, though it does not change the verdict.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.judgement.warnings
    }

    /// Each threshold's outcome, in the order given.
    pub fn thresholds(&self) -> &[Judged] {
        &self.thresholds
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The left side of a threshold, such as `tick.p99` or `hit_agreement{profile=4g}`, over the
    /// whole run: milliseconds, a count, a count a second or a fraction of 1. `None` when the
    /// name is unknown or has no data.
    pub fn value(&self, quantity: &str) -> Option<f64> {
        Selector::parse_total(quantity, &self.info)
            .ok()?
            .total(&self.totals)
    }

    /// The summary for a terminal, ending with the verdict and the run's folder.
    pub fn terminal(&self, colour: bool) -> String {
        render::terminal::summary(self, colour)
    }

    /// The text of `summary.json`.
    pub fn summary_json(&self) -> String {
        render::summary::json(self)
    }

    /// The profiles that measured anything, in the scenario's order.
    pub(crate) fn profiles(&self) -> Vec<(&str, &Tally)> {
        let profiles = self.totals.tallies.profiles.iter();
        let mut profiles: Vec<_> = profiles
            .map(|(name, tally)| (name.as_str(), tally))
            .collect();
        let listed = |name| {
            self.info
                .profiles
                .iter()
                .position(|profile| profile.name == name)
        };
        profiles.sort_by_key(|profile| listed(profile.0).unwrap_or(usize::MAX));
        profiles
    }

    /// The bots' metrics that have samples and tell what a player feels, the most telling first.
    pub(crate) fn latencies(&self) -> Vec<&str> {
        let measured = |name: &&str| {
            let mut profiles = self.totals.tallies.profiles.values();
            profiles.any(|tally| tally.metric(name).is_some())
        };
        let names = self
            .totals
            .overall
            .metrics
            .keys()
            .map(String::as_str)
            .filter(measured);
        self.info.rank_latencies(names)
    }

    /// Those of [`NOT_LATENCIES`] that have samples.
    pub(crate) fn swarm_metrics(&self) -> impl Iterator<Item = &str> {
        NOT_LATENCIES
            .into_iter()
            .filter(|name| self.is_telling(name))
    }

    /// Whether a metric has samples worth showing. On a virtual clock nothing is ever late, and
    /// a row of zeros would pass for a finding.
    pub(crate) fn is_telling(&self, metric: &str) -> bool {
        let max = self
            .totals
            .overall
            .metric(metric)
            .and_then(|samples| samples.max());
        max.is_some_and(|max| max > 0.0 || !self.info.is_virtual)
    }

    pub(crate) fn stage_name(&self, index: usize) -> String {
        let name = self.info.stages.get(index).cloned();
        name.unwrap_or_else(|| format!("stage {}", index.saturating_add(1)))
    }
}
