//! Results and comparisons formatted for a terminal, a pull request and github-action-benchmark.

use std::fmt::{Display, Write};

use serde_json::json;

use crate::gate::{GateComparison, growth_percent};
use crate::results::{BenchResults, COUNTERS};

const UNIT_NOTE: &str = "Figures are for one shot; under record, for one player in one frame.";

/// A heading and rows. The first column is aligned left, and the others right.
struct BenchTable(Vec<Vec<String>>);

impl BenchTable {
    fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let heading = heading.iter().map(|&cell| cell.to_owned()).collect();
        Self([heading].into_iter().chain(rows).collect())
    }

    fn text(&self) -> String {
        let width = |column: usize| {
            self.0
                .iter()
                .map(|row| row[column].len())
                .fold(0, usize::max)
        };
        let mut text = String::new();
        for row in &self.0 {
            let _ = write!(text, "{:<1$}", row[0], width(0));
            for (column, cell) in row.iter().enumerate().skip(1) {
                let _ = write!(text, "  {cell:>0$}", width(column));
            }
            text.push('\n');
        }
        text
    }

    fn markdown(&self) -> String {
        let line = |row: &Vec<String>| format!("| {} |\n", row.join(" | "));
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.insert(1, format!("|:--{}|\n", "|--:".repeat(self.0[0].len() - 1)));
        lines.concat()
    }
}

fn or_dash(value: Option<impl Display>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

impl BenchResults {
    fn table(&self) -> BenchTable {
        let heading = [
            &["workload", "ns", "instructions"][..],
            &COUNTERS,
            &["allocations", "verdicts"],
        ]
        .concat();
        let rows = self.workloads.iter().map(|(name, measured)| {
            let costs = [
                name.clone(),
                format!("{:.0}", measured.ns_per_shot),
                or_dash(measured.instructions_per_shot, 0),
            ];
            let work =
                COUNTERS.map(|counter| or_dash(measured.work_per_shot.get(counter).copied(), 2));
            [
                &costs[..],
                &work,
                &[
                    or_dash(measured.allocations, 0),
                    measured.verdict_hash.clone(),
                ],
            ]
            .concat()
        });
        BenchTable::new(&heading, rows)
    }

    /// For a terminal.
    pub fn to_text(&self) -> String {
        format!(
            "{}{UNIT_NOTE}\nPath {}, {}\n",
            self.table().text(),
            self.code_path,
            self.compiler
        )
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        format!(
            "### Rewind benchmark\n\n{}\n{UNIT_NOTE}\n",
            self.table().markdown()
        )
    }

    /// For github-action-benchmark's `customSmallerIsBetter`. Without instruction counts it gives
    /// times, under other names, so that the two never share a chart.
    pub fn to_github_json(&self) -> String {
        let entries = self.workloads.iter().map(|(name, measured)| {
            let (name, unit, value) = match measured.instructions_per_shot {
                Some(count) => (name.clone(), "instructions", count),
                None => (format!("{name} (time)"), "ns", measured.ns_per_shot),
            };
            let extra = format!(
                "{} ns, verdicts {}",
                measured.ns_per_shot, measured.verdict_hash
            );
            json!({"name": name, "unit": unit, "value": value, "extra": extra})
        });
        format!("{:#}\n", entries.collect::<serde_json::Value>())
    }
}

impl GateComparison<'_> {
    fn table(&self) -> BenchTable {
        let heading = [
            "workload",
            "baseline",
            "instructions",
            "change",
            "work",
            "allocations",
            "verdicts",
            "gate",
        ];
        let rows = self.current.workloads.iter().map(|(name, now)| {
            let then = self.baseline.workloads.get(name);
            let like = then.filter(|then| then.workload_hash == now.workload_hash);
            let counted = then.and_then(|then| then.instructions_per_shot);
            let growth = counted
                .zip(now.instructions_per_shot)
                .filter(|&(then, _)| then > 0.0 && like.is_some());
            let same =
                |same: Option<bool>| same.map_or("-", |same| if same { "same" } else { "changed" });
            let failed = self
                .failures
                .iter()
                .any(|(about, _)| about.is_none_or(|about| about == name));
            vec![
                name.clone(),
                or_dash(counted, 1),
                or_dash(now.instructions_per_shot, 1),
                growth.map_or("-".into(), |(then, now)| {
                    format!("{:+.2}%", growth_percent(then, now))
                }),
                same(like.map(|then| then.work_per_shot == now.work_per_shot)).into(),
                or_dash(now.allocations, 0),
                same(like.map(|then| then.verdict_hash == now.verdict_hash)).into(),
                match (failed, then) {
                    (true, _) => "FAILED",
                    (false, None) => "new, not compared",
                    (false, Some(_)) => "ok",
                }
                .into(),
            ]
        });
        BenchTable::new(&heading, rows)
    }

    fn headline(&self) -> &'static str {
        let mut measured = self.current.workloads.values();
        match (
            self.passed(),
            measured.all(|measured| measured.instructions_per_shot.is_some()),
        ) {
            (false, _) => "The rewind gate failed",
            (true, true) => "The rewind gate passed",
            (true, false) => {
                "The rewind gate passed on work counters alone: instructions were not counted"
            }
        }
    }

    /// A line for each failure. Names from a baseline are escaped, because they come from a user's
    /// file.
    fn reasons(&self, indent: &str) -> String {
        let lines = self.failures.iter().map(|(about, failure)| match about {
            Some(name) => format!("{indent}{}: {failure}\n", name.escape_debug()),
            None => format!("{indent}{failure}\n"),
        });
        lines.collect()
    }

    /// For a terminal.
    pub fn to_text(&self) -> String {
        let reasons = self.reasons("  ");
        format!("{}\n{}.\n{reasons}", self.table().text(), self.headline())
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        let reasons = self.reasons("    ");
        format!(
            "### {}\n\n{reasons}\n{}\n{UNIT_NOTE}\n",
            self.headline(),
            self.table().markdown()
        )
    }
}
