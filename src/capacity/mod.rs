//! The search for the most bots that still meet the thresholds.

mod search;
mod step;

use lagswarm_report::format::{count, counted, printable};
use lagswarm_report::{Report, Severity};
use serde_json::json;

pub(crate) use search::{CapacitySearch, StepResult};
pub(crate) use step::{CapacityStep, CpuMeter, HEADING};

use crate::exit::CliExit;

const FORMAT: u32 = 1;
const BAR_CELLS: f64 = 30.0;

/// A search as far as it has come.
pub(crate) struct CapacityReport {
    pub(crate) search: CapacitySearch,
    pub(crate) steps: Vec<CapacityStep>,
    pub(crate) is_interrupted: bool,
}

impl CapacityReport {
    /// Whether the server's own limit was found.
    fn is_exact(&self) -> bool {
        let limit = self.limiting_step();
        !self.is_interrupted && limit.is_some_and(|step| step.result == StepResult::Server)
    }

    pub(crate) fn exit(&self) -> CliExit {
        match self.search.passed() {
            _ if self.fault().is_some() => CliExit::Invalid,
            0 if self.is_exact() => CliExit::Failed,
            0 => CliExit::Invalid,
            _ => CliExit::Passed,
        }
    }

    /// The step that ended the search, because the scenario or its surroundings were at fault.
    pub(crate) fn fault(&self) -> Option<&CapacityStep> {
        self.steps
            .last()
            .filter(|step| step.result == StepResult::Setup)
    }

    fn limiting_step(&self) -> Option<&CapacityStep> {
        let (bots, _) = self.search.limit()?;
        let at_limit = self.steps.iter().rfind(|step| step.bots == bots);
        self.fault().or(at_limit)
    }

    pub(crate) fn conclusion(&self) -> String {
        let passed = counted(self.search.passed().into(), "bot");
        let answer = match (self.search.passed(), self.is_exact()) {
            (0, false) => "Capacity: unknown.".into(),
            (_, false) => format!("Capacity: at least {passed}."),
            (_, true) => format!("Capacity: {passed}."),
        };
        let Some(step) = self.limiting_step().filter(|_| !self.is_interrupted) else {
            return match self.is_interrupted {
                true => format!("{answer} The search was interrupted."),
                false => format!("{answer} No limit was met up to --max."),
            };
        };
        let who = match step.result {
            StepResult::Passed | StepResult::Server => "the server met its limit",
            StepResult::Swarm => "the swarm gave out before the server",
            StepResult::Machine => "this machine gave out before the server",
            StepResult::Setup => "the search could not go on",
        };
        let (bots, reasons) = (count(step.bots.into()), printable(&step.reasons.join("; ")));
        format!("{answer} At {bots}, {who}: {reasons}")
    }

    /// The conclusion, and under it what to try.
    pub(crate) fn answer(&self) -> String {
        let step = self.limiting_step().filter(|_| !self.is_interrupted);
        let advice = step.and_then(|step| step.advice.as_ref());
        let mut answer = self.conclusion();
        if let Some(advice) = advice.filter(|advice| !advice.is_empty()) {
            answer += &format!(".\nWhat to try: {}.", printable(advice));
        }
        // A doubt about the best step is a doubt about the answer.
        let best = (self.steps.iter()).rfind(|step| step.bots == self.search.passed());
        let findings = best
            .and_then(|step| step.report.as_ref())
            .map_or(&[][..], Report::findings);
        if let Some(warning) = findings.iter().find(|it| it.severity == Severity::Warning) {
            answer += &format!(
                "\nThe best step had a warning: {}.",
                printable(&warning.text)
            );
        }
        answer
    }

    /// The last step at each size, from the fewest bots up.
    pub(crate) fn curve(&self) -> Vec<&CapacityStep> {
        let mut steps: Vec<_> = self.steps.iter().rev().collect();
        steps.sort_by_key(|step| step.bots);
        steps.dedup_by_key(|step| step.bots);
        steps
    }

    /// The curve as a table, with a bar for the latency.
    pub(crate) fn curve_text(&self) -> String {
        let steps = self.curve();
        let latencies = steps.iter().filter_map(|step| step.latency_p99_ms);
        let longest = latencies.fold(f64::MIN_POSITIVE, f64::max);
        let mut text = format!("{HEADING}  latency p99\n");
        for step in steps {
            let cells = step.latency_p99_ms.unwrap_or(0.0) / longest * BAR_CELLS;
            text += &format!("{}  {}\n", step.row(), "█".repeat(cells.ceil() as usize));
        }
        text
    }

    pub(crate) fn json(&self) -> String {
        let summary = json!({
            "format": FORMAT,
            "bots": self.search.passed(),
            "at_least": !self.is_exact(),
            "interrupted": self.is_interrupted,
            "limit": self.limiting_step(),
            "conclusion": self.conclusion(),
            "steps": self.steps,
        });
        format!("{summary:#}\n")
    }
}
