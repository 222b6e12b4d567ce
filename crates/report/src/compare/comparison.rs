//! What changed from one run to another, and whether that counts as a regression.

use lagswarm_metrics::names::{GENERATOR_LAG, REWIND, TICK, TICK_LATE};

use super::regression::Regression;
use crate::error::ThresholdError;
use crate::report::Report;
use crate::store::settings::scenario_differences;
use crate::verdict::finding::Finding;
use crate::verdict::outcome::RunOutcome;

pub(crate) const SIDES: [&str; 2] = ["before", "after"];
const MAX_SETTINGS_NAMED: usize = 6;

/// What changed from one run to another.
#[derive(Clone, Debug)]
pub struct RunComparison {
    /// Before and after.
    pub(crate) runs: [Report; 2],
    pub(crate) regressions: Vec<Regression>,
    /// Each setting that differs, with its two values.
    pub(crate) differences: Vec<(String, String, String)>,
}

impl RunComparison {
    /// `fail_on` states the changes that count as regressions, such as `tick.p99 +10%`.
    ///
    /// # Errors
    /// One of those is malformed, or names what neither run has.
    pub fn new(before: Report, after: Report, fail_on: &[String]) -> Result<Self, ThresholdError> {
        let mut differences = scenario_differences(&before.info.scenario, &after.info.scenario);
        let [was, is] = [&before, &after].map(|run| run.info.is_virtual);
        if was != is && differences.iter().all(|(key, ..)| key != "virtual") {
            differences.push(("virtual".into(), was.to_string(), is.to_string()));
        }
        // The transport may follow from a target alone, and it comes first since it changes the most.
        let name = |run: &Report| run.info.transport().to_lowercase();
        if name(&before) != name(&after) {
            differences.retain(|(key, ..)| key != "transport");
            differences.insert(0, ("transport".into(), name(&before), name(&after)));
        }
        let runs = [before, after];
        let regressions = fail_on.iter().map(|text| Regression::judge(text, &runs));
        Ok(Self {
            regressions: regressions.collect::<Result<_, _>>()?,
            runs,
            differences,
        })
    }

    /// 1 on a stated regression; 3 when one was stated and a run is invalid or interrupted.
    pub fn exit_code(&self) -> u8 {
        self.outcome().map_or(0, RunOutcome::exit_code)
    }

    /// Returns `None` when the user named no change to fail on.
    pub(crate) fn outcome(&self) -> Option<RunOutcome> {
        if self.regressions.is_empty() {
            None
        } else if self
            .runs
            .iter()
            .any(|run| run.verdict() > RunOutcome::Failed)
        {
            Some(RunOutcome::Invalid)
        } else if self.regressions.iter().all(|regression| regression.passed) {
            Some(RunOutcome::Passed)
        } else {
            Some(RunOutcome::Failed)
        }
    }

    pub(crate) fn reasons(&self) -> Vec<String> {
        let failed = self.regressions.iter().filter(|check| !check.passed);
        let reason = |Regression {
                          text,
                          unit,
                          values,
                          went_unanswered,
                          ..
                      }: &Regression| match *values {
            _ if *went_unanswered => format!("regression `{text}`: requests went unanswered after"),
            [Some(before), Some(after)] => {
                let change = unit.show_change(before, after);
                let [before, after] = [before, after].map(|value| unit.show(value));
                format!("regression `{text}`: from {before} to {after}, {change}")
            }
            [None, _] => format!("`{text}` has no data before"),
            [_, None] => format!("`{text}` has no data after"),
        };
        failed.map(reason).collect()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut keys = self.differences.iter().map(|(key, ..)| key.as_str());
        let named: Vec<_> = keys.by_ref().take(MAX_SETTINGS_NAMED).collect();
        if !named.is_empty() {
            let (named, more) = (named.join(", "), keys.next().map_or("", |_| " and more"));
            warnings.push(format!("the scenarios differ in {named}{more}"));
        }
        for (side, run) in SIDES.iter().zip(&self.runs) {
            if let Some(Finding { text, .. }) = run.reasons().first() {
                let verdict = run.verdict().name();
                warnings.push(format!("the run {side} has the verdict {verdict}: {text}"));
            }
        }
        warnings
    }

    /// The metrics worth setting side by side, which at least one run measured.
    pub(crate) fn metrics(&self) -> Vec<&str> {
        let latencies = self.runs.iter().flat_map(Report::latencies);
        let mut names = Vec::new();
        let candidates = [TICK, REWIND].into_iter().chain(latencies);
        for name in candidates.chain([TICK_LATE, GENERATOR_LAG]) {
            let has = |run: &Report| run.is_worth_showing(name);
            if self.runs.iter().any(has) && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}
