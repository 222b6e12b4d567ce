//! The figures that a sweep takes from each of its runs.

use lagswarm_metrics::names::{BOTS_DROPPED, GENERATOR_LAG, REWIND, TICK};

use super::estimate::MeanEstimate;
use super::grid::SweepGrid;
use crate::error::ThresholdError;
use crate::info::RunInfo;
use crate::report::Report;
use crate::threshold::quantity::{REWIND_OFFSET, Unit, exact_value};
use crate::threshold::scope::ScopedQuantity;
use crate::verdict::finding::{Finding, Severity};
use crate::verdict::outcome::RunOutcome;

pub(super) const FROZEN_VIEW: &str = "frozen_view_rate";
pub(super) const AGREEMENT: &str = "hit_agreement";
pub(super) const BEHIND_COVER: &str = "behind_cover_rate";

/// A sweep as far as it has come.
#[derive(Debug)]
pub struct SweepResults {
    pub(crate) name: String,
    pub(crate) grid: SweepGrid,
    pub(crate) repeats: usize,
    pub(crate) figures: Vec<SweepFigure>,
    /// The networks of the settings that have several.
    pub(crate) profiles: Vec<String>,
    /// It is `None` if they differ between the settings.
    pub(crate) thresholds: Option<Vec<String>>,
    /// Whether the user chose the figures to show.
    pub(super) has_chosen_figures: bool,
    /// Each setting's runs that have ended, in the order of their repeats.
    pub(crate) runs: Vec<Vec<SweepRun>>,
}

#[derive(Debug)]
pub(crate) struct SweepFigure {
    /// As a threshold names it.
    pub(crate) name: String,
    pub(crate) unit: Unit,
    /// The others are only in the CSV.
    pub(crate) is_shown: bool,
}

#[derive(Debug)]
pub(crate) struct SweepRun {
    /// Counted from 1.
    pub(crate) repeat: usize,
    pub(crate) outcome: RunOutcome,
    pub(crate) is_cut_short: bool,
    /// The worst failure or warning.
    pub(crate) finding: Option<Finding>,
    /// The name of its folder, if it began.
    pub(crate) folder: Option<String>,
    /// One for each figure. A run that does not count has none, so nothing can average it in.
    values: Vec<Option<f64>>,
}

impl SweepRun {
    pub(crate) fn counts(&self) -> bool {
        self.outcome <= RunOutcome::Failed
    }

    pub(crate) fn value(&self, figure: usize) -> Option<f64> {
        *self.values.get(figure)?
    }
}

impl SweepResults {
    /// A sweep with no runs yet. `infos` describes each setting, and `shown` names the figures to
    /// chart, or is empty for the usual ones.
    ///
    /// # Errors
    /// No setting has one of those figures.
    pub fn new(
        grid: SweepGrid,
        repeats: usize,
        infos: &[RunInfo],
        shown: &[String],
    ) -> Result<Self, ThresholdError> {
        // Most settings declare the same names, and looking one up is not cheap.
        let mut kinds = Vec::from_iter(infos);
        kinds.dedup_by_key(|&mut info| {
            let of_server = (&info.server_metrics, &info.server_counters);
            (&info.metrics, &info.counters, &info.profiles, of_server)
        });
        let mixes = kinds.iter().filter(|info| info.profiles.len() > 1);
        let profiles = mixes.flat_map(|info| &info.profiles).map(|it| &it.name);
        let mut sweep = Self {
            name: infos[0].name.clone(),
            runs: infos.iter().map(|_| Vec::new()).collect(),
            grid,
            repeats,
            figures: Vec::new(),
            profiles: distinct(profiles),
            thresholds: Some(infos[0].thresholds.clone())
                .filter(|first| infos.iter().all(|info| info.thresholds == *first)),
            has_chosen_figures: !shown.is_empty(),
        };
        for name in shown {
            let added = sweep.add_figure(name.trim(), true, &kinds);
            added.map_err(|problem| ThresholdError {
                text: name.clone(),
                problem,
            })?;
        }
        sweep.add_usual_figures(&kinds);
        Ok(sweep)
    }

    fn add_usual_figures(&mut self, infos: &[&RunInfo]) {
        let of_hits = [AGREEMENT, FROZEN_VIEW, BEHIND_COVER].map(String::from);
        let latencies = distinct(infos.iter().flat_map(|info| info.latencies()));
        let latency = latencies.first().map(|metric| format!("{metric}.p99"));
        // Of a page's or a log's samples, only the mean is sure to be exact.
        let is_scraped = infos.iter().any(|info| info.is_scraped);
        let tick = format!("{TICK}.{}", if is_scraped { "mean" } else { "p99" });
        let headlines = latency.into_iter().chain([tick]);
        // What a driver lacks is left out.
        for name in of_hits.iter().cloned().chain(headlines) {
            let _ = self.add_figure(&name, !self.has_chosen_figures, infos);
        }
        let shown = self.figures.iter().filter(|figure| figure.is_shown);
        let by_profile = distinct(shown.map(|figure| &figure.name).chain(&of_hits));
        let others = ["mismatch_rate", REWIND_OFFSET, "tick_overrun_rate"];
        let mut names = distinct(others.into_iter().chain([BOTS_DROPPED]));
        for metric in (latencies.iter().map(String::as_str)).chain([TICK, REWIND, GENERATOR_LAG]) {
            names.extend(["mean", "p50", "p99"].map(|it| format!("{metric}.{it}")));
        }
        for name in by_profile {
            names.extend(self.profiles.iter().map(|it| scoped(&name, Some(it))));
        }
        for name in names {
            let _ = self.add_figure(&name, false, infos);
        }
    }

    fn add_figure(&mut self, name: &str, is_shown: bool, infos: &[&RunInfo]) -> Result<(), String> {
        let parse = |info: &&RunInfo| ScopedQuantity::parse_total(name, info);
        let found = infos.iter().find_map(|info| parse(info).ok());
        let unit = found.map_or_else(|| parse(&infos[0]), Ok)?.quantity.unit();
        if self.find(name).is_none() {
            let name = name.into();
            self.figures.push(SweepFigure {
                name,
                unit,
                is_shown,
            });
        }
        Ok(())
    }

    /// Adds a run that has ended, or else why it could not begin. Repeats are counted from 1.
    pub fn record(&mut self, setting: usize, repeat: usize, report: Result<&Report, String>) {
        let mut run = SweepRun {
            repeat,
            outcome: RunOutcome::Invalid,
            is_cut_short: false,
            finding: None,
            folder: None,
            values: Vec::new(),
        };
        match report {
            Ok(report) => {
                let worst = report.findings().first();
                run.outcome = report.verdict();
                run.is_cut_short = report.cut_short_by().is_some();
                run.finding = worst.filter(|it| it.severity > Severity::Note).cloned();
                run.folder = (report.dir().file_name()).map(|it| it.to_string_lossy().into());
                let figures = self.figures.iter().filter(|_| run.counts());
                run.values = figures.map(|it| read(report, &it.name)).collect();
                let failure = run.finding.clone().filter(|it| it.source().is_some());
                run.finding = failure.or(self.check_figures(report)).or(run.finding);
            }
            Err(text) => {
                run.finding = Some(Finding {
                    severity: Severity::Warning,
                    text,
                    advice: String::new(),
                });
            }
        }
        if let Some(finding) = &mut run.finding {
            // It may quote a server's output, and must fit in one row.
            finding.text = finding.text.replace('\n', " ");
        }
        let runs = &mut self.runs[setting];
        runs.insert(runs.partition_point(|it| it.repeat < repeat), run);
    }

    /// Only a run shows whether a name of the server's own is a time or a gauge, and whether its
    /// samples are coarse. Returns a warning if a figure to show is only a range.
    fn check_figures(&mut self, report: &Report) -> Option<Finding> {
        for figure in &mut self.figures {
            let found = ScopedQuantity::parse_total(&figure.name, &report.info);
            figure.unit = found.map_or(figure.unit, |it| it.quantity.unit());
        }
        let is_range = |name| report.range(name).is_some_and(|[low, high]| low < high);
        let coarse = (self.figures.iter()).find(|it| it.is_shown && is_range(&it.name))?;
        Some(Finding {
            severity: Severity::Warning,
            text: format!(
                "`{}` is left out, because the server gives only a range for it",
                coarse.name
            ),
            advice: "show the mean, which is exact".into(),
        })
    }

    /// It is invalid if any run is, and failed if no setting passed in all its runs.
    pub fn outcome(&self) -> RunOutcome {
        let ended = self
            .all_runs()
            .filter(|it| it.1.outcome < RunOutcome::Interrupted);
        if ended.count() < self.planned_runs() {
            RunOutcome::Interrupted
        } else if self.all_runs().any(|(_, run)| !run.counts()) {
            RunOutcome::Invalid
        } else if self.passing(0..self.runs.len()).next().is_none() {
            RunOutcome::Failed
        } else {
            RunOutcome::Passed
        }
    }

    pub(crate) fn planned_runs(&self) -> usize {
        self.runs.len() * self.repeats
    }

    /// Each run that has ended, with its setting.
    pub(crate) fn all_runs(&self) -> impl Iterator<Item = (usize, &SweepRun)> {
        let settings = self.runs.iter().enumerate();
        settings.flat_map(|(setting, runs)| runs.iter().map(move |run| (setting, run)))
    }

    /// Those of `settings` that have a run which passed, and none that failed.
    pub(crate) fn passing(
        &self,
        settings: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = usize> {
        settings.filter(|&setting| {
            let runs = self.runs[setting].iter().filter(|run| run.counts());
            runs.map(|run| run.outcome).max() == Some(RunOutcome::Passed)
        })
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.figures.iter().position(|figure| figure.name == name)
    }

    pub(super) fn has_data(&self, figure: usize) -> bool {
        self.all_runs().any(|(_, run)| run.value(figure).is_some())
    }

    /// The figures to show, each with its index.
    pub(crate) fn shown(&self) -> Vec<(usize, &SweepFigure)> {
        let is_wanted = |index| self.has_chosen_figures || self.has_data(index);
        let figures = self.figures.iter().enumerate();
        Vec::from_iter(figures.filter(|&(index, figure)| figure.is_shown && is_wanted(index)))
    }

    pub(crate) fn estimate(&self, setting: usize, figure: usize) -> Option<MeanEstimate> {
        MeanEstimate::of(self.runs[setting].iter().filter_map(|it| it.value(figure)))
    }
}

/// A figure's name for one network, or for all.
pub(super) fn scoped(name: &str, profile: Option<&str>) -> String {
    profile.map_or(name.into(), |it| format!("{name}{{profile={it}}}"))
}

/// As in a threshold, an answer that never came is slower than any other. A server that drops its
/// slowest requests would otherwise look the best.
fn read(report: &Report, name: &str) -> Option<f64> {
    let quantity = ScopedQuantity::parse_total(name, &report.info).ok()?;
    match quantity.is_unanswered(&report.totals) {
        true => Some(f64::INFINITY),
        false => exact_value(quantity.total(&report.totals)?),
    }
}

fn distinct(names: impl Iterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for name in names {
        if !kept.iter().any(|other| other == name.as_ref()) {
            kept.push(name.as_ref().into());
        }
    }
    kept
}
