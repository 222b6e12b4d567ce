//! The search for the most bots that still meet the thresholds.

mod search;
mod step;

use lagswarm_report::format::{count, counted};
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
        !self.is_interrupted && matches!(self.search.limit(), Some((_, StepResult::Server)))
    }

    pub(crate) fn exit(&self) -> CliExit {
        match self.search.passed() {
            0 if self.is_exact() => CliExit::Failed,
            0 => CliExit::Invalid,
            _ => CliExit::Passed,
        }
    }

    fn limiting_step(&self) -> Option<&CapacityStep> {
        let (bots, _) = self.search.limit()?;
        self.steps.iter().rfind(|step| step.bots == bots)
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
        };
        let (bots, reasons) = (count(step.bots.into()), step.reasons.join("; "));
        format!("{answer} At {bots}, {who}: {reasons}")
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
