//! What a reader must know before trusting a sweep's figures.

use super::results::{SweepResults, SweepRun};
use crate::format::{count, counted};
use crate::verdict::finding::Findings;
use crate::verdict::outcome::{FailureSource, RunOutcome};

impl SweepResults {
    /// `40 settings with 3 runs each`, and how many met the thresholds.
    pub(crate) fn headline(&self) -> String {
        let settings = counted(self.runs.len() as u64, "setting");
        let runs = counted(self.repeats as u64, "run");
        let passing = count(self.passing(0..self.runs.len()).count() as u64);
        let passed = match self.thresholds.as_deref() {
            Some([]) => return format!("{settings} with {runs} each"),
            Some(all) => format!("`{}`", all.join("`, `")),
            None => "their thresholds".into(),
        };
        format!("{settings} with {runs} each, of which {passing} passed {passed}")
    }

    pub(crate) fn findings(&self) -> Findings {
        let mut findings = Findings::default();
        if self.outcome() == RunOutcome::Interrupted {
            let runs = self.all_runs();
            let ended = runs.filter(|it| it.1.outcome != RunOutcome::Interrupted);
            let [ended, all] = [ended.count(), self.planned_runs()].map(|it| count(it as u64));
            let text = format!("the sweep is not complete: {ended} of its {all} runs have ended");
            findings.warn(text, "");
        }
        let is_invalid = |run: &SweepRun| run.outcome == RunOutcome::Invalid;
        let left_out = "ended invalid, which no mean includes";
        self.warn_of_runs(&mut findings, left_out, is_invalid);
        // Breaching a threshold is what some settings are there to do.
        self.warn_of_runs(&mut findings, "failed, which the means include", |run| {
            let source = run.finding.as_ref().and_then(|it| it.source());
            run.outcome == RunOutcome::Failed && source != Some(FailureSource::Threshold)
        });
        let shortened = "stopped early, so the means include shorter runs";
        self.warn_of_runs(&mut findings, shortened, |it| {
            it.counts() && it.is_cut_short
        });
        self.warn_of_runs(&mut findings, "passed with warnings", |run| {
            run.outcome == RunOutcome::Passed && run.finding.is_some()
        });
        let any_counts = self.all_runs().any(|(_, run)| run.counts());
        for (index, figure) in self.shown() {
            if any_counts && !self.has_data(index) {
                let advice = "use more bots or time, or --telemetry for a server's own figures";
                findings.warn(format!("no run has data for `{}`", figure.name), advice);
            }
        }
        if self.repeats == 1 {
            let text = "each setting ran once, so there are no error bars";
            findings.note(text, "add --repeat 3, or more");
        }
        findings
    }

    /// Counts the runs of one kind, and quotes the first.
    fn warn_of_runs(&self, findings: &mut Findings, kind: &str, is: impl Fn(&SweepRun) -> bool) {
        let runs = Vec::from_iter(self.all_runs().filter(|(_, run)| is(run)));
        if let Some((setting, first)) = runs.first()
            && let Some(finding) = &first.finding
        {
            let runs = counted(runs.len() as u64, "run");
            let (setting, why) = (self.grid.describe(*setting), &finding.text);
            findings.warn(format!("{runs} {kind}. At {setting}: {why}"), "");
        }
    }
}
