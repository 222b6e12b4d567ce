//! What changed from one run to another, and whether that counts as a regression.

use lagswarm_metrics::names::{GENERATOR_LAG, REWIND, TICK, TICK_LATE};

use super::regression::Regression;
use crate::error::{ReportError, ThresholdError};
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

    /// Reads the runs' folders again, to see how much each stated figure wavers within them.
    ///
    /// # Errors
    /// A folder cannot be read.
    pub fn measure_noise(&mut self) -> Result<(), ReportError> {
        let mut regressions = self.regressions.iter_mut();
        regressions.try_for_each(|regression| regression.measure_noise(&self.runs))
    }

    /// 1 on a stated regression; 3 when one was stated and the runs cannot tell.
    pub fn exit_code(&self) -> u8 {
        self.outcome().map_or(0, RunOutcome::exit_code)
    }

    /// Returns `None` when the user named no change to fail on.
    pub(crate) fn outcome(&self) -> Option<RunOutcome> {
        let has = |passed| self.regressions.iter().any(|it| it.passed() == passed);
        let is_spoilt = (self.runs.iter()).any(|run| run.verdict() > RunOutcome::Failed);
        match (has(Some(false)), has(None)) {
            _ if self.regressions.is_empty() => None,
            _ if is_spoilt => Some(RunOutcome::Invalid),
            (true, _) => Some(RunOutcome::Failed),
            (false, true) => Some(RunOutcome::Invalid),
            (false, false) => Some(RunOutcome::Passed),
        }
    }

    pub(crate) fn reasons(&self) -> Vec<String> {
        (self.regressions.iter().filter_map(Regression::reason)).collect()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut keys = self.differences.iter().map(|(key, ..)| key.as_str());
        let named: Vec<_> = keys.by_ref().take(MAX_SETTINGS_NAMED).collect();
        if !named.is_empty() {
            let (named, more) = (named.join(", "), keys.next().map_or("", |_| " and more"));
            warnings.push(format!("the scenarios differ in {named}{more}"));
        }
        let decided = (self.regressions.iter()).filter(|it| it.is_noisy && it.passed().is_some());
        if let Some(regression) = decided.min_by_key(|it| it.margin.is_some()) {
            let blind = match regression.margin {
                Some(_) => {
                    "two single runs do not show how the machine's speed changed between them"
                }
                None => "these runs are too short to show their noise",
            };
            let text = &regression.limit.text;
            warnings.push(format!(
                "{blind}; `lagswarm gate` judges `{text}` more surely"
            ));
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
