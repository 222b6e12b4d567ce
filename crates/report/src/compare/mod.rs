//! Two runs side by side.

mod regression;
mod tables;
#[cfg(test)]
mod tests;

use self::regression::Regression;
use crate::folder::scenario_differences;
use crate::html;
use crate::render::format::printable;
use crate::render::table::Tone;
use crate::report::Report;
use crate::threshold::ThresholdError;
use crate::verdict::Verdict;

pub(crate) const SIDES: [&str; 2] = ["before", "after"];
const MAX_SETTINGS_NAMED: usize = 6;

/// What changed from one run to another.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Before and after.
    pub(crate) runs: [Report; 2],
    regressions: Vec<Regression>,
    /// Each setting that differs, with its two values.
    differences: Vec<(String, String, String)>,
}

impl Comparison {
    /// `fail_on` states the changes that count as regressions, such as `tick.p99 +10%`.
    ///
    /// # Errors
    /// One of those is malformed, or names what neither run has.
    pub fn new(before: Report, after: Report, fail_on: &[String]) -> Result<Self, ThresholdError> {
        let mut differences = scenario_differences(&before.info.scenario, &after.info.scenario);
        let [was, is] = [&before, &after].map(|run| run.info.is_virtual);
        if was != is
            && differences
                .iter()
                .all(|difference| difference.0 != "virtual")
        {
            differences.push(("virtual".into(), was.to_string(), is.to_string()));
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
        match self.outcome().1 {
            Tone::Bad => 1,
            Tone::Warning => 3,
            _ => 0,
        }
    }

    pub(crate) fn outcome(&self) -> (&'static str, Tone) {
        if self.regressions.is_empty() {
            ("compared", Tone::Plain)
        } else if self.runs.iter().any(|run| run.verdict() > Verdict::Failed) {
            ("invalid", Tone::Warning)
        } else if self.regressions.iter().all(|regression| regression.passed) {
            ("passed", Tone::Good)
        } else {
            ("failed", Tone::Bad)
        }
    }

    pub(crate) fn reasons(&self) -> Vec<String> {
        let failed = self
            .regressions
            .iter()
            .filter(|regression| !regression.passed);
        let reasons = failed.map(
            |Regression {
                 text, unit, values, ..
             }| match *values {
                [Some(before), Some(after)] => {
                    let change = tables::change(*unit, before, after);
                    format!(
                        "regression `{text}`: from {} to {}, {change}",
                        unit.show(before),
                        unit.show(after)
                    )
                }
                [before, _] => format!(
                    "`{text}` has no data {}",
                    SIDES[usize::from(before.is_some())]
                ),
            },
        );
        reasons.collect()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.differences.is_empty() {
            let named: Vec<_> = self
                .differences
                .iter()
                .take(MAX_SETTINGS_NAMED)
                .map(|d| d.0.as_str())
                .collect();
            let more = if self.differences.len() > named.len() {
                " and more"
            } else {
                ""
            };
            warnings.push(format!(
                "the scenarios differ in {}{more}",
                named.join(", ")
            ));
        }
        for (side, run) in SIDES.iter().zip(&self.runs) {
            let reason = run.reasons().first().map(|reason| &reason.text);
            warnings.extend(reason.map(|text| {
                format!(
                    "the run {side} has the verdict {}: {text}",
                    run.verdict().name()
                )
            }));
        }
        warnings
    }

    /// The metrics worth setting side by side, which at least one run measured.
    pub(crate) fn metrics(&self) -> Vec<&str> {
        let latencies = self.runs.iter().flat_map(Report::latencies);
        let mut names = Vec::new();
        for name in ["tick", "rewind"]
            .into_iter()
            .chain(latencies)
            .chain(["tick_late", "generator_lag"])
        {
            let has = |run: &Report| run.is_telling(name);
            if self.runs.iter().any(has) && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The comparison for a terminal, ending with its outcome.
    pub fn terminal(&self, colour: bool) -> String {
        let tables = [
            self.run_table(),
            self.difference_table(),
            self.metric_table(),
            self.count_table(),
            self.regression_table(),
        ];
        let tables = tables.iter().filter(|table| !table.rows.is_empty());
        let mut text: String = tables.map(|table| table.text(colour) + "\n").collect();
        let (word, tone) = self.outcome();
        if tone != Tone::Plain {
            text += &(tone.paint(&word.to_uppercase(), colour) + "\n");
        }
        for reason in self.reasons() {
            text += &format!("  - {}\n", printable(&reason));
        }
        for warning in self.warnings() {
            text += &format!(
                "{} {}\n",
                Tone::Warning.paint("warning:", colour),
                printable(&warning)
            );
        }
        text
    }

    /// The comparison as a page, with the two runs' curves overlaid.
    pub fn page(&self) -> String {
        html::comparison_page(self)
    }
}
